// The commands that act on a run or on the main agent's turn.
import { setTimeout as sleep } from "node:timers/promises";

/**
 * @import {Session} from "./relay.mjs"
 * @typedef {{ok?: boolean, error?: string, found?: object}} Outcome The data of a `bridge.reply`. `ok` is
 *     absent if it is unknown whether the command took effect, and `found` is the command's result.
 * @typedef {Awaited<ReturnType<Session["rpc"]["tasks"]["list"]>>["tasks"]} Tasks
 * @typedef {{toolCallId: string, shellIds: string[], notice: string, spawnerToolCallId: string | null}} CancelCommand
 */

const NOT_RUNNING_OUTCOME = { ok: false, error: "the run is not running" };
const RETRACTION_PREFIX = "Disregard the following notice, because the run could not be stopped:";
const QUEUE_POLL_INTERVAL_MS = 250;

/** The token of each session's latest `drainQueue` call. An earlier call returns. @type {WeakMap<Session, symbol>} */
const drainTokens = new WeakMap();

/** The ids of the tasks with a cancel in progress, so that a concurrent one sends no second notice. */
const cancellingTaskIds = new Set();

/**
 * Resolve once the host has answered a call, even with an error.
 * @param {Session} session
 * @returns {Promise<Outcome>}
 */
export async function pingHost(session) {
    await (async () => session.rpc.metadata.activity())().catch(() => {});
    return { ok: true };
}

/**
 * Send `text` to the run that the call `toolCallId` spawned.
 * @param {Session} session
 * @param {{toolCallId: string, text: string}} command
 * @returns {Promise<Outcome>}
 */
export async function steerRun(session, { toolCallId, text }) {
    // A message would reactivate a run that has finished.
    const task = findRunningTask(await listTasks(session), toolCallId);
    if (!task) return NOT_RUNNING_OUTCOME;
    const { sent, error } = await session.rpc.tasks.sendMessage({ id: task.id, message: text });
    return { ok: sent, error };
}

/**
 * Cancel a run, and give `notice` to the main agent and to the run's spawner, if that is another run.
 * @param {Session} session
 * @param {CancelCommand} command
 * @returns {Promise<Outcome>}
 */
export async function cancelRun(session, { toolCallId, shellIds, notice, spawnerToolCallId }) {
    const tasks = await listTasks(session);
    const task = findRunningTask(tasks, toolCallId);
    if (!task) return NOT_RUNNING_OUTCOME;
    if (cancellingTaskIds.has(task.id)) return { ok: false, error: "the run is already being stopped" };
    const spawner = findRunningTask(tasks, spawnerToolCallId);
    const sendNotice = (/** @type {string} */ message) =>
        Promise.allSettled([
            notifyMainAgent(session, message),
            spawner && session.rpc.tasks.sendMessage({ id: spawner.id, message }),
        ]);
    cancellingTaskIds.add(task.id);
    try {
        // The cancel releases a waiting spawner, whose next model request must already contain the notice.
        await sendNotice(notice);
        if (await cancelTask(session, tasks, task.id, shellIds)) return { ok: true };
        await sendNotice(`${RETRACTION_PREFIX} ${notice}`);
        return { ok: false, error: "the run could not be stopped" };
    } finally {
        cancellingTaskIds.delete(task.id);
    }
}

/**
 * Interrupt the main agent's turn and cancel the sync runs that it waits for. Queued prompts run next.
 * @param {Session} session
 * @param {{shellIdsByToolCallId: Record<string, string[]>}} command
 * @returns {Promise<Outcome>} `found` has the spawning calls of the sync runs, by the result of their cancel
 */
export async function interruptTurn(session, { shellIdsByToolCallId }) {
    // Listed first, because a queued prompt may spawn new runs right after the interrupt.
    const tasks = await listTasks(session);
    const { interrupted } = await session.rpc.interruptMainTurn({ flushQueued: true });
    if (!interrupted) return { ok: false, error: "no turn is under way" };
    /** @type {{stopped: string[], notStopped: string[]}} */
    const result = { stopped: [], notStopped: [] };
    for (const task of tasks) {
        // A background run's sync child also has executionMode "sync", but cannot be promoted.
        if (task.type !== "agent" || task.status !== "running" || !task.canPromoteToBackground) continue;
        const shellIds = shellIdsByToolCallId[task.toolCallId] ?? [];
        const isCancelled = await cancelTask(session, tasks, task.id, shellIds).catch(() => false);
        result[isCancelled ? "stopped" : "notStopped"].push(task.toolCallId);
    }
    // Not awaited, because it lasts until the last prompt starts. If it rejects, the prompts stay queued.
    drainQueue(session).catch(() => {});
    return { ok: true, found: result };
}

/**
 * Start the first queued item whenever the main agent is idle, until none is pending.
 *
 * While a background run is active, Copilot 1.0.102 can leave its queue unprocessed after an interrupt, and again
 * after a turn that a steering message or `sendNow` started. No prompt is removed and resent, so none can be lost.
 * @param {Session} session
 */
async function drainQueue(session) {
    const { queue, metadata } = session.rpc;
    const token = Symbol();
    drainTokens.set(session, token);
    let attemptedItemId;
    for (;;) {
        await sleep(QUEUE_POLL_INTERVAL_MS);
        if (drainTokens.get(session) !== token) return;
        // Read before `isProcessing`: if the host starts this item in between, `sendNow` gets a stale id and sends nothing.
        const { items, steeringMessages } = await queue.pendingItems();
        if (!items.length && !steeringMessages.length) return;
        if (!items.length || (await metadata.isProcessing()).processing) continue;
        const [{ id, kind }] = items;
        // Releasing the pause can restart the host's own drain, which also executes slash commands.
        // `sendNow` rejects those, and no prompt may precede an earlier command such as /model.
        if (id !== attemptedItemId) await runWithDrainPaused(session, async () => {});
        else if (kind === "message") await runWithDrainPaused(session, () => queue.sendNow({ id }));
        attemptedItemId = id;
    }
}

/**
 * Acquire the queue's exclusive pause, call `action` and release the pause. Errors are ignored, since the caller polls.
 * The terminal holds the pause while the user edits the queue. Then `action` is not called.
 * @type {(session: Session, action: () => Promise<unknown>) => Promise<void>}
 */
async function runWithDrainPaused({ rpc: { queue } }, action) {
    try {
        await queue.setDrainPaused({ paused: true });
        await action().finally(() => queue.setDrainPaused({ paused: false }));
    } catch {}
}

/** Return the host's tasks, or none if it cannot list them. @type {(session: Session) => Promise<Tasks>} */
const listTasks = (session) => (async () => (await session.rpc.tasks.list()).tasks)().catch(() => []);

/**
 * On 1.0.70 a task's id is not its events' agentId, so the spawning call identifies it.
 * @param {Tasks} tasks
 * @param {string | null} toolCallId
 */
const findRunningTask = (tasks, toolCallId) =>
    tasks.find((task) => task.type === "agent" && task.toolCallId === toolCallId && task.status === "running");

/**
 * Cancel a run's task and its background shells, which Copilot would leave running. Return whether the task was cancelled.
 * @type {(session: Session, tasks: Tasks, taskId: string, shellIds: string[]) => Promise<boolean>}
 */
async function cancelTask({ rpc }, tasks, taskId, shellIds) {
    const { cancelled } = await rpc.tasks.cancel({ id: taskId });
    const shells = tasks.filter(({ type, id }) => type === "shell" && shellIds.includes(id));
    if (cancelled) for (const { id } of shells) await rpc.tasks.cancel({ id }).catch(() => {});
    return cancelled;
}

/**
 * Put `message` into the main agent's next model request, with the source "system".
 * @type {(session: Session, message: string) => Promise<unknown>}
 */
async function notifyMainAgent(session, message) {
    const { connection, sessionId } = /** @type {any} */ (session);
    // A passive notification starts no turn if the main agent is idle, unlike an immediate message.
    // The SDK of 1.0.102 does not expose that method, so another host version may reject it.
    const parameters = { sessionId, message, options: { passive: { type: "wait-for-next-turn" } } };
    return connection
        .sendRequest("session.sendSystemNotification", parameters)
        .catch(() => session.send({ prompt: message, source: "system", mode: "immediate" }));
}
