import assert from "node:assert/strict";
import children from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import net from "node:net";
import { join } from "node:path";
import {
    SOURCE_DIRECTORY,
    rejectCall,
    createFakeSession,
    startFakeSidecar,
    hangForever,
    makePage,
    computeProof,
    replaceFunction,
    test,
    waitUntil,
} from "./fakes.mjs";

const { openLink } = await import(new URL("link.mjs", SOURCE_DIRECTORY));
const { Relay } = await import(new URL("relay.mjs", SOURCE_DIRECTORY));
const { passApprovals } = await import(new URL("approvals.mjs", SOURCE_DIRECTORY));

const RETRY_DELAYS_MS = [100, 400, 1000, 3000, 8000];
const WELCOME = { type: "welcome", types: ["assistant.message"], link: "link&terminal=1" };
const encodeGreeting = (proof) => `${JSON.stringify({ proof, nonce: "sidecar nonce" })}\n`;

/** Return the commands that are run. With `errors`, each fails. */
function mockExecFile(t, errors = "") {
    const commands = [];
    replaceFunction(t, children, "execFile", (_, program, args, options, done) => {
        commands.push(args.at(-1));
        done(errors ? new Error("Command failed") : null, "", errors);
    });
    return commands;
}

function startRelay(t, session, settings = {}) {
    const [python, log, address] = ["no-python", "sidecar.log", "sidecar.json"].map((name) => join(t.directory, name));
    return new Relay(session, { python, log, address, hasScreen: false, ...settings });
}

async function connectRelay(t, session) {
    const sidecar = await startFakeSidecar(t);
    mockExecFile(t);
    startRelay(t, session);
    const client = await sidecar.waitForHello(0);
    client.sendMessage(WELCOME);
    let requestCount = 0;
    async function sendCommand(command) {
        const requestId = String(++requestCount);
        client.sendMessage({ ...command, requestId });
        const { data } = await waitUntil(() => client.received.find(({ data }) => data?.requestId === requestId));
        return [data.ok, data.ok ? undefined : data.error];
    }
    return { sidecar, client, sendCommand };
}

test("a sidecar that knows the key gets the hello, with our proof", async (t) => {
    const sidecar = await startFakeSidecar(t);
    assert.ok(await openLink(sidecar.address, { type: "terminal" }));
    assert.deepEqual((await sidecar.waitForHello(0)).received[1], {
        type: "terminal",
        proof: computeProof("caller", "sidecar nonce"),
    });
});

for (const [name, buildGreeting] of Object.entries({
    "a proof of another key": (nonce) => encodeGreeting(computeProof("sidecar", nonce, "another key")),
    "a proof for another nonce": () => encodeGreeting(computeProof("sidecar", "an earlier nonce")),
    "a client's proof": (nonce) => encodeGreeting(computeProof("caller", nonce)),
    "no proof": () => "{}\n",
    null: () => "null\n",
    "no JSON": () => "HTTP/1.1 400 Bad Request\r\n\r\n",
    nothing: () => "",
})) {
    test(`a listener that answers with ${name} gets no hello`, async (t) => {
        const sidecar = await startFakeSidecar(t, buildGreeting);
        // A socket's timer is Node's own, and cannot be replaced.
        if (!buildGreeting(""))
            replaceFunction(t, net, "connect", (connect, to) => connect({ ...to, timeout: to.timeout / 30 }));
        assert.equal(await openLink(sidecar.address, { type: "terminal" }), undefined);
        await waitUntil(() => sidecar.clients[0]?.isClosed);
        assert.deepEqual(sidecar.clients[0].received.slice(1), []);
    });
}

test("an address file that is missing or damaged gives no link", async (t) => {
    const address = join(t.directory, "sidecar.json");
    assert.equal(await openLink(address, {}), undefined);
    for (const content of ["", '{"link_po', "null", '{"link_port": -1}']) {
        await writeFile(address, content);
        assert.equal(await openLink(address, {}), undefined);
    }
});

for (const invalidLine of ['{"type": "wel', "\u0000\u00ff", "null"]) {
    const body = async (t) => {
        const history = makePage("c1", [{ id: "1", type: "assistant.message" }]);
        const session = createFakeSession([history, hangForever, history]);
        const { sidecar, client } = await connectRelay(t, session);
        await waitUntil(() => session.reads.length === 2);
        client.socket.write(`${invalidLine}\n`);
        await waitUntil(() => client.isClosed || session.logLines.length);
        assert.deepEqual(session.logLines, []);
        await t.clock.fireTimers(100);
        const next = await sidecar.waitForHello(1);
        next.sendMessage(WELCOME);
        await waitUntil(() => next.received.some(({ id }) => id === "1"));
    };
    test(`after ${JSON.stringify(invalidLine)} on the link, the relay reconnects and sends the history`, body);
}

test("a sidecar that does not start is reported once with its cause, and the relay connects to a later one", async (t) => {
    const commands = mockExecFile(t, "Some noise\navatar-bridge: the disk is full\n");
    const session = createFakeSession();
    startRelay(t, session);
    for (const delayMs of [...RETRY_DELAYS_MS, 5000, 5000]) await t.clock.fireTimers(delayMs);
    await t.clock.waitForTimer(5000);
    await waitUntil(() => session.logLines.length);
    const log = join(t.directory, "sidecar.log");
    assert.deepEqual(session.logLines, [`avatar-bridge: the disk is full; /avatar tries again. Its log is ${log}`]);
    assert.match(await readFile(log, "utf8"), /^[^\n]* EXTENSION the disk is full[^\n]*\n$/);
    const sidecar = await startFakeSidecar(t);
    await t.clock.fireTimers(5000);
    await sidecar.waitForHello(0);
    assert.deepEqual(commands, Array(6).fill("start"));
});

test("control characters in a warning are replaced", async (t) => {
    mockExecFile(t, "no \u001b[2Jfolder\u202e");
    const session = createFakeSession();
    startRelay(t, session);
    for (const delayMs of RETRY_DELAYS_MS) await t.clock.fireTimers(delayMs);
    await waitUntil(() => session.logLines.length);
    assert.match(session.logLines[0], /^avatar-bridge: no {2}\[2Jfolder ; /);
});

test("/avatar starts the sidecar after the last retry has failed", async (t) => {
    const commands = mockExecFile(t, "simulated failure");
    const session = createFakeSession();
    const relay = startRelay(t, session);
    for (const delayMs of RETRY_DELAYS_MS) await t.clock.fireTimers(delayMs);
    await waitUntil(() => session.logLines.length);
    const [sidecar, showResult] = [await startFakeSidecar(t), relay.show()];
    (await sidecar.waitForHello(0)).sendMessage(WELCOME);
    await showResult;
    assert.deepEqual([commands.length, commands[6]], [8, "start"]);
});

test("the warning names a missing interpreter", async (t) => {
    const session = createFakeSession();
    startRelay(t, session);
    for (const delayMs of RETRY_DELAYS_MS) await t.clock.fireTimers(delayMs);
    assert.match(await waitUntil(() => session.logLines[0]), /no-python ENOENT/);
});

test("a Copilot with no event log gets a warning to update, and nothing is started", async (t) => {
    const [commands, session] = [mockExecFile(t), createFakeSession()];
    delete session.rpc.eventLog;
    startRelay(t, session);
    assert.match(await waitUntil(() => session.logLines[0]), /copilot update/);
    assert.deepEqual(commands, []);
});

const STEER = { type: "steer", toolCallId: "a", text: "Dive" };
const CANCEL = { type: "cancel", toolCallId: "a", shellIds: ["s1", "s2"], notice: "Stopped." };
const ANSWER = { type: "answer", kind: "question", id: "r", response: {} };
const OK_REPLY = [true, undefined];
const UNKNOWN_REPLY = [undefined, "Error: simulated failure"];

/** Return a session with a run and three shells, and the ids that it is asked to act on. */
function createSessionWithTasks(outcome, status = "running") {
    const [session, targetIds] = [createFakeSession(), []];
    const shells = ["s1", "s2", "unrelated"].map((id) => ({ type: "shell", id }));
    const recordCall = async ({ id }) => targetIds.push(id) && outcome(id);
    const list = async () => ({ tasks: [{ type: "agent", id: "t", toolCallId: "a", status }, ...shells] });
    session.rpc.tasks = { list, sendMessage: recordCall, cancel: recordCall };
    session.rpc.ui.handlePendingUserInput = () => recordCall({ id: "r" });
    session.send = () => recordCall({ id: "main" });
    return [session, targetIds];
}

const failFirstShell = (id) => (id === "s1" ? rejectCall() : { cancelled: true });
for (const [name, command, outcome, reply, ids] of [
    ["a steer that is accepted", STEER, () => ({ sent: true }), OK_REPLY, ["t"]],
    ["a steer that is refused", STEER, () => ({ sent: false, error: "busy" }), [false, "busy"], ["t"]],
    ["a steer that fails", STEER, rejectCall, UNKNOWN_REPLY, ["t"]],
    ["a steer for no run", { ...STEER, toolCallId: "b" }, rejectCall, [false, "the run is not running"], []],
    ["a cancel that is accepted", CANCEL, () => ({ cancelled: true }), OK_REPLY, ["t", "s1", "s2"]],
    ["a cancel that is refused", CANCEL, () => ({ cancelled: false }), [false, "the run could not be stopped"], ["t"]],
    ["a cancel that fails", CANCEL, rejectCall, UNKNOWN_REPLY, ["t"]],
    ["a cancel whose first shell fails", CANCEL, failFirstShell, OK_REPLY, ["t", "s1", "s2"]],
    ["an answer that is late", ANSWER, () => ({ success: false }), [false, "it was answered first elsewhere"], ["r"]],
    ["an answer that fails", ANSWER, rejectCall, UNKNOWN_REPLY, ["r"]],
    ["a prompt that fails", { type: "prompt", text: "Dive" }, rejectCall, UNKNOWN_REPLY, ["main"]],
]) {
    const body = async (t) => {
        const [session, targetIds] = createSessionWithTasks(outcome);
        assert.deepEqual([await (await connectRelay(t, session)).sendCommand(command), targetIds], [reply, ids]);
    };
    test(`the reply to ${name}`, body);
}

test("a run that has finished, or cannot be looked up, is not reactivated", async (t) => {
    const [session, targetIds] = createSessionWithTasks(() => ({ sent: true }), "idle");
    const { sendCommand } = await connectRelay(t, session);
    assert.equal((await sendCommand(STEER))[0], false);
    session.rpc.tasks.list = rejectCall;
    assert.deepEqual([(await sendCommand(STEER))[0], targetIds], [false, []]);
});

test("the notice precedes the cancel, once, also for two concurrent commands", async (t) => {
    const cancelResult = Promise.withResolvers();
    const [session, targetIds] = createSessionWithTasks(() => cancelResult.promise);
    const { sendCommand } = await connectRelay(t, session);
    const firstReply = sendCommand(CANCEL);
    await waitUntil(() => targetIds.length);
    assert.deepEqual(await sendCommand(CANCEL), [false, "the run is already being stopped"]);
    assert.deepEqual(session.notifications, ["Stopped."]);
    cancelResult.resolve({ cancelled: true });
    assert.deepEqual(await firstReply, OK_REPLY);
});

test("the notice of a refused cancel is retracted", async (t) => {
    const [session] = createSessionWithTasks(() => ({ cancelled: false }));
    await (await connectRelay(t, session)).sendCommand(CANCEL);
    assert.match(session.notifications.join("|"), /^Stopped\.\|Disregard .* Stopped\.$/);
});

test("a host without passive notifications gets the notice as an immediate system message", async (t) => {
    const [[session], messages] = [createSessionWithTasks(() => ({ cancelled: true })), []];
    session.connection.sendRequest = rejectCall;
    session.send = async (message) => messages.push(message);
    await (await connectRelay(t, session)).sendCommand(CANCEL);
    assert.deepEqual(messages, [{ prompt: "Stopped.", source: "system", mode: "immediate" }]);
});

const INTERRUPT = { type: "interrupt", shellIdsByToolCallId: {} };
const QUEUE_POLL_INTERVAL_MS = 250;

/** Interrupt a host that starts a queued item only on `sendNow`. An id with the prefix "/" is a slash command. */
async function interruptWithQueue(t, queuedIds) {
    const host = { queuedIds, startedIds: [], isProcessing: false, isPaused: false };
    const session = createFakeSession();
    session.rpc.interruptMainTurn = async ({ flushQueued }) => ({ interrupted: flushQueued });
    session.rpc.metadata.isProcessing = async () => ({ processing: host.isProcessing });
    session.rpc.queue = {
        pendingItems: async () => ({
            items: host.queuedIds.map((id) => ({ id, kind: id.startsWith("/") ? "command" : "message" })),
            steeringMessages: [],
        }),
        async setDrainPaused({ paused }) {
            if (paused && host.isPaused) throw new Error("queue_already_paused");
            host.isPaused = paused;
        },
        async sendNow({ id }) {
            host.queuedIds = host.queuedIds.filter((queuedId) => queuedId !== id);
            host.startedIds.push(id);
            host.isProcessing = true;
        },
    };
    const { sendCommand } = await connectRelay(t, session);
    assert.deepEqual(await sendCommand(INTERRUPT), OK_REPLY);
    async function advancePolls(pollCount) {
        for (let index = 0; index < pollCount; index++) await t.clock.fireTimers(QUEUE_POLL_INTERVAL_MS);
        await t.clock.waitForTimer(QUEUE_POLL_INTERVAL_MS);
    }
    return { host, queue: session.rpc.queue, sendCommand, advancePolls };
}

test("after two interrupts each queued prompt starts once, in order, in its own turn", async (t) => {
    const expectedIds = ["steering", "first", "second"];
    const { host, sendCommand, advancePolls } = await interruptWithQueue(t, expectedIds);
    await sendCommand(INTERRUPT);
    for (const startedCount of [1, 2]) {
        await advancePolls(4);
        assert.deepEqual(host.startedIds, expectedIds.slice(0, startedCount));
        host.isProcessing = false;
    }
    await advancePolls(2);
    assert.deepEqual([host.startedIds, host.isPaused], [expectedIds, false]);
    await t.clock.fireTimers(QUEUE_POLL_INTERVAL_MS);
    await sendCommand({ type: "ping" });
    assert.ok(!t.clock.pendingTimers.some(({ ms }) => ms === QUEUE_POLL_INTERVAL_MS));
});

test("no queued prompt starts while the terminal holds the pause, or before an earlier slash command", async (t) => {
    const { host, advancePolls } = await interruptWithQueue(t, ["first", "/model", "second"]);
    host.isPaused = true;
    await advancePolls(4);
    assert.deepEqual([host.startedIds, host.isPaused], [[], true]);
    host.isPaused = false;
    await advancePolls(2);
    host.isProcessing = false;
    await advancePolls(4);
    assert.deepEqual(host.startedIds, ["first"]);
});

test("a rejected sendNow releases the pause and is retried", async (t) => {
    const { host, queue, advancePolls } = await interruptWithQueue(t, ["first"]);
    const { sendNow } = queue;
    queue.sendNow = rejectCall;
    await advancePolls(3);
    assert.equal(host.isPaused, false);
    queue.sendNow = sendNow;
    await advancePolls(1);
    assert.deepEqual(host.startedIds, ["first"]);
});

test("a ping is answered only after the host has responded", async (t) => {
    const [[session], activity] = [createSessionWithTasks(() => ({ sent: true })), Promise.withResolvers()];
    session.rpc.metadata.activity = () => activity.promise;
    const { client, sendCommand } = await connectRelay(t, session);
    const pingReply = sendCommand({ type: "ping" });
    await sendCommand(STEER);
    assert.ok(!client.received.some(({ data }) => data?.requestId === "1"));
    activity.resolve({});
    assert.deepEqual(await pingReply, OK_REPLY);
});

test("on Linux the canvas is refused unless it was enabled", async (t) => {
    if (process.platform !== "linux") return t.skip();
    const session = createFakeSession();
    delete session.rpc.eventLog;
    await assert.rejects(startRelay(t, session).url(), /avatar-bridge install --canvas/);
    await assert.doesNotReject(startRelay(t, session, { canvas: true }).url());
    await waitUntil(() => session.logLines.length === 2);
});

test("a call that hangs blocks no other", async (t) => {
    const [session] = createSessionWithTasks((id) => (id === "t" ? hangForever() : {}));
    const { client, sendCommand } = await connectRelay(t, session);
    client.sendMessage({ ...STEER, requestId: "hangs" });
    assert.deepEqual(await sendCommand({ type: "prompt", text: "Dive" }), OK_REPLY);
});

test("a non-interactive Copilot shows no code", async (t) => {
    const [session, shownLines] = [Object.assign(createFakeSession(), { capabilities: {} }), []];
    session.rpc.log = async (line) => shownLines.push(line);
    const { sendCommand } = await connectRelay(t, session);
    assert.deepEqual(
        [await sendCommand({ type: "showCode" }), shownLines],
        [[false, "that Copilot process is not interactive"], []],
    );
});

test("the approvals extension survives a failed answer and an invalid line", async (t) => {
    const [session, sidecar] = [createFakeSession(), await startFakeSidecar(t)];
    session.rpc.permissions.handlePendingPermissionRequest = rejectCall;
    passApprovals(session, sidecar.address);
    const client = await sidecar.waitForHello(0);
    client.sendMessage({ ...ANSWER, kind: "permission", requestId: "1" });
    assert.deepEqual((await waitUntil(() => client.received[2])).data, {
        requestId: "1",
        error: "Error: simulated failure",
    });
    client.socket.write("not JSON\n");
    await t.clock.fireTimers(1000);
    await sidecar.waitForHello(1);
});
