// The session's events, history first and then live, written to the sidecar no faster than it reads.
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { requiresCheck, checkHost, invalidatesCheck } from "./check.mjs";

const PAGE_SIZE = 1000;
const LONG_POLL_MS = 20_000;
const IDLE_CHECK_DELAY_MS = 6000;
const CALL_TIMEOUT_MS = 60_000; // a busy host can leave a call unanswered
const MAX_INITIAL_CHECK_ATTEMPTS = 5; // a busy session shows its cards even if every check is invalidated
const RETRY_DELAY_STEP_MS = 500;
const WARNING_FAILURE_COUNT = 4; // a read can fail while a session closes
const MAX_RETRY_DELAY_MS = 10_000;
const LARGE_LOG_BYTES = 4 * 2 ** 20;

/** Return `call`, but reject if it does not settle in time. @type {<T>(call: Promise<T>) => Promise<T>} */
function addTimeout(call) {
    const timeoutController = new AbortController();
    const timeout = sleep(CALL_TIMEOUT_MS, undefined, { ref: false, signal: timeoutController.signal });
    const failure = timeout.then(() => Promise.reject(new Error(`no reply within ${CALL_TIMEOUT_MS} ms`)));
    return Promise.race([call, failure]).finally(() => timeoutController.abort());
}

export class EventFeed {
    #session;
    #output;
    #showWarning;
    #pendingRequests;
    /** @type {[string, ...string[]]} */
    #eventTypes = [""];
    #generation = 0; // incrementing it ends the current loop

    /**
     * @param {import("./relay.mjs").Session} session
     * @param {import("node:stream").Writable} output
     * @param {(problem: string) => void} showWarning
     * @param {import("./requests.mjs").PendingRequests} pendingRequests also gets the events of the history
     */
    constructor(session, output, showWarning, pendingRequests) {
        this.#pendingRequests = pendingRequests;
        this.#session = session;
        this.#output = output;
        this.#showWarning = showWarning;
    }

    /**
     * Send the past events of `eventTypes`, and then the live ones.
     * @param {[string, ...string[]]} eventTypes
     */
    startStreaming(eventTypes) {
        this.#eventTypes = eventTypes;
        this.#streamEvents(true);
    }

    /** Start again, with all of the history from the host. */
    resendHistory() {
        this.#writeMessages([{ type: "bridge.reset" }]);
        this.#streamEvents(false);
    }

    stopStreaming() {
        this.#generation++;
    }

    /**
     * Insert a `bridge.*` event into the stream.
     * @param {object} message
     */
    sendControlEvent(message) {
        this.#writeMessages([message]);
    }

    /** @param {boolean} canUseLog whether the sidecar may read the history from the log */
    async #streamEvents(canUseLog) {
        const generation = ++this.#generation;
        const { eventLog } = this.#session.rpc;
        let cursor = canUseLog ? await this.#skipLongHistory(generation).catch(() => undefined) : undefined;
        let isCaughtUp = false;
        let checkAttemptCount = 0;
        let failureCount = 0;
        let isCheckDue = true; // the host's state may have changes that no event reported
        let hasUncheckedEvents = false; // there have been events since the last check
        while (generation === this.#generation) {
            try {
                const check = isCheckDue ? await checkHost(this.#session) : undefined;
                const pollMs = hasUncheckedEvents ? IDLE_CHECK_DELAY_MS : LONG_POLL_MS;
                /** @type {number} */
                const waitMs = check ? 0 : pollMs;
                const page = await addTimeout(
                    eventLog.read({ cursor, types: this.#eventTypes, max: PAGE_SIZE, waitMs }),
                );
                if (generation !== this.#generation) return;
                /** @type {object[]} */
                const messages = [...page.events];
                for (const event of page.events) this.#pendingRequests.applyEvent(event);
                if (page.cursorStatus === "expired") {
                    messages.unshift({ type: "bridge.reset" });
                    isCaughtUp = false;
                    isCheckDue = true;
                } else if (check && !page.hasMore && !page.events.some(invalidatesCheck)) {
                    messages.push(check);
                    isCheckDue = hasUncheckedEvents = false;
                } else {
                    isCheckDue ||= page.events.length ? page.events.some(requiresCheck) : hasUncheckedEvents;
                    hasUncheckedEvents ||= page.events.length > 0;
                }
                if (!isCaughtUp && !page.hasMore && (!isCheckDue || ++checkAttemptCount > MAX_INITIAL_CHECK_ATTEMPTS)) {
                    messages.push({ type: "bridge.caught_up" });
                    isCaughtUp = true;
                    checkAttemptCount = 0;
                }
                cursor = page.cursor;
                await this.#writeMessages(messages);
                failureCount = 0;
            } catch (error) {
                if (++failureCount === WARNING_FAILURE_COUNT)
                    this.#showWarning(`Copilot's events cannot be read: ${error}`);
                const delayMs = Math.min(RETRY_DELAY_STEP_MS * failureCount, MAX_RETRY_DELAY_MS);
                await sleep(delayMs, undefined, { ref: false });
            }
        }
    }

    /**
     * Have the sidecar read a long history from the log, which costs Copilot nothing, and return the cursor to resume
     * from. The log lags, so the newest events come from the host; the sidecar drops those that it gets twice.
     * @param {number} generation
     */
    async #skipLongHistory(generation) {
        const logPath = join(this.#session.workspacePath ?? "", "events.jsonl");
        if ((await stat(logPath)).size < LARGE_LOG_BYTES) return undefined;
        const { eventLog } = this.#session.rpc;
        const { cursor } = await addTimeout(eventLog.tail());
        const { events } = await addTimeout(
            eventLog.read({ direction: "backward", types: this.#eventTypes, max: PAGE_SIZE }),
        );
        // A host that does not know `direction` answers with the beginning.
        if (!events.length || events[0].type === "session.start" || generation !== this.#generation) return undefined;
        for (const event of events) this.#pendingRequests.applyEvent(event);
        await this.#writeMessages([{ type: "bridge.history", data: { firstEventId: events[0].id } }, ...events]);
        return cursor;
    }

    /**
     * Resolves once the output has accepted `messages`, or has closed.
     * @param {object[]} messages
     */
    async #writeMessages(messages) {
        if (!messages.length) return;
        const text = messages.map((message) => `${JSON.stringify(message)}\n`).join("");
        await new Promise((resolve) => this.#output.write(text, resolve));
    }
}
