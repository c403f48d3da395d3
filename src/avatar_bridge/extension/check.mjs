// A check queries the host's own state, which overrides what the sidecar infers from events. No card logic is here.

import { setTimeout as sleep } from "node:timers/promises";

/** @import {SessionEvent} from "@github/copilot-sdk" */

const CALL_TIMEOUT_MS = 2000; // a busy host can leave a call unanswered, which must not block the events

// The state is queried just before a read, so it is valid at the end of that page only if the page has none of these.
const STATE_CHANGING_EVENT_TYPES =
    /^(?:subagent\.|permission\.|user\.message|assistant\.(?:usage|turn_start)|abort|session\.(?:resume|idle|error|compaction))/;

/**
 * Return whether `event` makes an earlier check outdated.
 * @param {SessionEvent} event
 */
export const invalidatesCheck = (event) =>
    STATE_CHANGING_EVENT_TYPES.test(event.type) ||
    (event.type === "tool.execution_complete" && !!event.data.result?.content?.slice(-512).includes("shellId"));

/**
 * Return whether runs may have ended or continued after `event`, with no event of their own.
 * @param {SessionEvent} event
 */
export const requiresCheck = (event) =>
    ["session.resume", "session.idle", "abort"].includes(event.type) ||
    (event.type === "subagent.completed" && !!event.data.cancelled);

/**
 * Return a `bridge.check` event with the host's state. A field is undefined if its call failed or timed out.
 * @param {import("./relay.mjs").Session} session
 */
export async function checkHost({ rpc }) {
    const timeout = sleep(CALL_TIMEOUT_MS, undefined, { ref: false });
    /** @type {<T>(call: () => Promise<T>) => Promise<T | undefined>} */
    const tryCall = (call) => Promise.race([(async () => call())().catch(() => undefined), timeout]);
    const [activity, taskList, pendingRequests, usage, sessionName] = await Promise.all([
        tryCall(() => rpc.metadata.activity()),
        tryCall(() => rpc.tasks.list()),
        tryCall(() => rpc.permissions.pendingRequests()),
        tryCall(() => rpc.usage.getMetrics()),
        tryCall(() => rpc.name.get()),
    ]);
    const agentTasks = taskList?.tasks.filter((task) => task.type === "agent");
    return {
        type: "bridge.check",
        data: {
            mainAtWork: activity?.hasActiveWork,
            tasks: agentTasks?.map(({ toolCallId, status, error }) => ({ toolCallId, status, error })),
            shells: taskList?.tasks
                .filter(({ type, status }) => type === "shell" && status === "running")
                .map(({ id }) => id),
            permissions: pendingRequests?.items.map((item) => item.requestId),
            usage,
            title: sessionName?.name,
        },
    };
}
