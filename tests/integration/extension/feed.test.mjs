import assert from "node:assert/strict";
import { truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { SOURCE_DIRECTORY, rejectCall, createFakeSession, hangForever, makePage, test, waitUntil } from "./fakes.mjs";

const { EventFeed } = await import(new URL("feed.mjs", SOURCE_DIRECTORY));
const { PendingRequests } = await import(new URL("requests.mjs", SOURCE_DIRECTORY));

const makeEvent = (id, type = "assistant.message") => ({ id, type, data: {} });

/** With `isBlocked`, a write completes only when the test calls its entry in `writeCallbacks`. */
function startFeed(session, { isBlocked = false } = {}) {
    const [lines, warnings, writeCallbacks] = [[], [], []];
    const write = (text, callback) => {
        lines.push(...text.trim().split("\n").map(JSON.parse));
        isBlocked ? writeCallbacks.push(callback) : callback();
    };
    const feed = new EventFeed(session, { write }, (problem) => warnings.push(problem), new PendingRequests());
    feed.startStreaming(["assistant.message"]);
    const getSentIds = () => lines.map((line) => line.id ?? line.type.replace("bridge.", ""));
    return {
        feed,
        lines,
        warnings,
        writeCallbacks,
        getSentIds,
        waitForReads: (count) => waitUntil(() => session.reads.length === count),
    };
}

test("a failed read is retried from the same cursor, and no event is lost or duplicated", async (t) => {
    const session = createFakeSession([makePage("c1", [makeEvent("1")]), rejectCall, makePage("c2", [makeEvent("2")])]);
    const { getSentIds, warnings, waitForReads } = startFeed(session);
    await t.clock.fireTimers(500);
    await waitForReads(4);
    const cursors = session.reads.map(({ cursor }) => cursor);
    assert.deepEqual(cursors, [undefined, "c1", "c1", "c2"]);
    assert.deepEqual([getSentIds(), warnings], [["1", "check", "caught_up", "2"], []]);
});

test("repeated read failures cause one warning, and a bounded backoff until a read succeeds", async (t) => {
    const { warnings, waitForReads } = startFeed(
        createFakeSession([makePage("c1"), ...Array(22).fill(rejectCall), makePage("c2"), rejectCall]),
    );
    await waitForReads(2);
    await t.clock.fireTimers(2000); // the first check's timeout, which has the same duration as the fourth retry delay
    for (let failures = 1; failures <= 22; failures++) {
        const delayMs = Math.min(500 * failures, 10_000);
        await t.clock.waitForTimer(delayMs);
        assert.deepEqual(warnings, failures < 4 ? [] : ["Copilot's events cannot be read: Error: simulated failure"]);
        await t.clock.fireTimers(delayMs);
    }
    await t.clock.waitForTimer(500);
});

test("an expired cursor resets the stream, with a new check", async () => {
    const expired = makePage("c2", [makeEvent("2")], { cursorStatus: "expired" });
    const { getSentIds, waitForReads } = startFeed(
        createFakeSession([makePage("c1", [makeEvent("1")]), expired, makePage("c3")]),
    );
    await waitForReads(4);
    assert.deepEqual(getSentIds(), ["1", "check", "caught_up", "reset", "2", "check", "caught_up"]);
});

test("a call that hangs, fails or does not exist is omitted from the check, and the events continue", async (t) => {
    const session = createFakeSession([makePage("c1", [makeEvent("1")])]);
    Object.assign(session.rpc, { tasks: { list: hangForever }, usage: { getMetrics: rejectCall }, name: undefined });
    const { lines, getSentIds, waitForReads } = startFeed(session);
    await t.clock.fireTimers(2000);
    await waitForReads(2);
    assert.deepEqual(getSentIds(), ["1", "check", "caught_up"]);
    assert.deepEqual(lines[1].data, { mainAtWork: true, permissions: ["r"] });
});

test("a session too busy for any check is shown without one", async () => {
    const ids = [..."123456"];
    const { getSentIds, waitForReads } = startFeed(
        createFakeSession(ids.map((id) => makePage(id, [makeEvent(id, "subagent.started")]))),
    );
    await waitForReads(7);
    assert.deepEqual(getSentIds(), [...ids, "caught_up"]);
});

test("a sidecar that does not read blocks the next page", async () => {
    const session = createFakeSession([makePage("c1", [makeEvent("1")], { hasMore: true })]);
    const { writeCallbacks, waitForReads } = startFeed(session, { isBlocked: true });
    await waitUntil(() => writeCallbacks.length);
    await yieldToEventLoop();
    assert.equal(session.reads.length, 1);
    writeCallbacks.pop()();
    await waitForReads(2);
});

test("a read from before a resend is dropped when it resolves", async () => {
    let resolveRead;
    const session = createFakeSession([
        () => new Promise((resolve) => (resolveRead = resolve)),
        makePage("c1", [makeEvent("1")]),
    ]);
    const { feed, getSentIds, waitForReads } = startFeed(session);
    await waitForReads(1);
    feed.resendHistory();
    await waitForReads(3);
    resolveRead(makePage("old", [makeEvent("old")]));
    await yieldToEventLoop();
    assert.deepEqual(getSentIds(), ["reset", "1", "check", "caught_up"]);
});

for (const [name, tail, pages, expected] of [
    ["is joined to the newest events", () => ({ cursor: "end" }), [makePage("", [makeEvent("9")])], ["history", "9"]],
    ["is read entirely if the host has no tail", rejectCall, [], []],
    [
        "is read entirely if the host cannot read backward",
        () => ({}),
        [makePage("", [makeEvent("1", "session.start")])],
        [],
    ],
]) {
    test(`a long log ${name}`, async (t) => {
        await writeFile(join(t.directory, "events.jsonl"), "");
        await truncate(join(t.directory, "events.jsonl"), 4 * 2 ** 20);
        const session = Object.assign(createFakeSession(pages), { workspacePath: t.directory });
        session.rpc.eventLog.tail = tail;
        const { getSentIds, waitForReads } = startFeed(session);
        await waitForReads(pages.length + 1);
        assert.deepEqual([getSentIds(), session.reads.at(-1).cursor], [expected, expected.length ? "end" : undefined]);
    });
}

test("a read that is never answered is retried", async (t) => {
    const { getSentIds, waitForReads } = startFeed(createFakeSession([hangForever, makePage("c1", [makeEvent("1")])]));
    await waitForReads(1);
    await t.clock.fireTimers(60_000);
    await t.clock.fireTimers(500);
    await waitForReads(3);
    assert.deepEqual(getSentIds(), ["1", "check", "caught_up"]);
});
