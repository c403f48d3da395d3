// Fakes of Copilot, the sidecar and the clock.
import { AsyncLocalStorage } from "node:async_hooks";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { syncBuiltinESMExports } from "node:module";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test as nodeTest } from "node:test";
import timers from "node:timers/promises";

export const SOURCE_DIRECTORY = new URL("../../../src/avatar_bridge/extension/", import.meta.url);
const TIMEOUT_MS = 20_000;
const LINK_KEY = "the link key";

export const hangForever = () => new Promise(() => {});
export const rejectCall = async () => Promise.reject(new Error("simulated failure"));

/** Return the condition's first true value. */
export async function waitUntil(condition) {
    for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await timers.setImmediate()) {
        const value = condition();
        if (value) return value;
    }
    throw new Error(`timed out waiting for ${condition}`);
}

/** A timer fires only when the test calls `fireTimers`. */
class FakeClock {
    pendingTimers = [];

    sleep(ms, value) {
        return new Promise((resolve) => this.pendingTimers.push({ ms, fire: () => resolve(value) }));
    }

    /** Wait for a timer of `ms`, and fire all timers of that duration. */
    async fireTimers(ms) {
        await this.waitForTimer(ms);
        const dueTimers = this.pendingTimers.filter((timer) => timer.ms === ms);
        this.pendingTimers = this.pendingTimers.filter((timer) => timer.ms !== ms);
        for (const timer of dueTimers) timer.fire();
    }

    waitForTimer(ms) {
        return waitUntil(() => this.pendingTimers.some((timer) => timer.ms === ms));
    }
}

// The extension's loops never end, so each stays with the clock of the test that started it.
const clocks = new AsyncLocalStorage();
timers.setTimeout = (ms, value) => clocks.getStore().sleep(ms, value);
syncBuiltinESMExports();
process.setMaxListeners(0);

/** The body gets Node's test context, with a `clock` and a temporary `directory`. */
export function test(name, body) {
    nodeTest(name, { timeout: 2 * TIMEOUT_MS }, async (t) => {
        t.clock = new FakeClock();
        t.directory = await mkdtemp(join(tmpdir(), "extension-"));
        t.after(() => rm(t.directory, { recursive: true, force: true, maxRetries: 5 }));
        await clocks.run(t.clock, body, t);
    });
}

/** Replace a function of one of Node's own modules, also in modules that import it by name. */
export function replaceFunction(t, module, name, replacement) {
    const original = module[name];
    const install = (value) => {
        module[name] = value;
        syncBuiltinESMExports();
    };
    install((...args) => replacement(original, ...args));
    t.after(() => install(original));
}

export const makePage = (cursor, events = [], fields = {}) => ({ cursor, events, hasMore: false, ...fields });

/** Each read takes the next of `pages`: a page, or a function that stands for the call. After the last, it waits. */
export function createFakeSession(pages = []) {
    const session = {
        sessionId: "session",
        capabilities: { ui: { canvases: true } },
        reads: [],
        logLines: [],
        notifications: [],
        connection: { sendRequest: async (_, { message }) => session.notifications.push(message) },
        on() {},
        log: async (text) => session.logLines.push(text),
        rpc: {
            log: async () => {},
            metadata: { activity: async () => ({ hasActiveWork: true }) },
            tasks: { list: async () => ({ tasks: [{ type: "agent", id: "t", toolCallId: "a", status: "running" }] }) },
            permissions: { pendingRequests: async () => ({ items: [{ requestId: "r" }] }) },
            usage: { getMetrics: async () => ({ totalNanoAiu: 1 }) },
            name: { get: async () => ({ name: "Dive" }) },
            ui: {},
            eventLog: {
                async read(parameters) {
                    const next = pages[session.reads.push(parameters) - 1] ?? hangForever;
                    return typeof next === "function" ? next() : next;
                },
            },
        },
    };
    return session;
}

export const computeProof = (role, nonce, key = LINK_KEY) =>
    createHmac("sha256", key).update(`${role} ${nonce}`).digest("hex");
export const buildValidGreeting = (nonce) =>
    `${JSON.stringify({ proof: computeProof("sidecar", nonce), nonce: "sidecar nonce" })}\n`;

/** Listen on a free port. `buildGreeting` returns the reply to a client's nonce. */
export async function startFakeSidecar(t, buildGreeting = buildValidGreeting) {
    const clients = [];
    const server = createServer((socket) => {
        const sendMessage = (message) => socket.write(`${JSON.stringify(message)}\n`);
        const client = { socket, sendMessage, received: [], isClosed: false };
        clients.push(client);
        socket.setNoDelay().on("close", () => (client.isClosed = true));
        socket.on("error", () => {});
        createInterface({ input: socket })
            .on("error", () => {})
            .on("line", (line) => {
                if (client.received.push(JSON.parse(line)) === 1) socket.write(buildGreeting(client.received[0].nonce));
            });
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => {
        server.close();
        for (const { socket } of clients) socket.destroy();
    });
    const address = join(t.directory, "sidecar.json");
    await writeFile(address, JSON.stringify({ link_port: server.address().port, link_key: LINK_KEY }));
    /** Wait until the client at `index` has sent its hello, and return it. */
    const waitForHello = (index) => waitUntil(() => clients[index]?.received.length > 1 && clients[index]);
    return { address, clients, waitForHello };
}
