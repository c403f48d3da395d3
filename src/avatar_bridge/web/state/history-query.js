// Polls the server for history data, at a shorter interval while the server is indexing logs.

/**
 * @import {Reply} from "../wire.js"
 * @import {App} from "./app.js"
 */

const INDEXING_POLL_INTERVAL_MS = 400;
const IDLE_POLL_INTERVAL_MS = 20_000;

/** Holds the latest reply to a `history` request. */
export class HistoryQuery {
    /** @type {Partial<Reply>} */
    reply = {};
    #app;
    #lastParametersJson = "";
    #isFetching = false;
    #nextPollTime = 0;
    #timer = 0;

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
    }

    /**
     * Request the history if `parameters` changed or the poll interval has elapsed. Call it on each render, so that
     * polling stops when rendering does.
     * @param {Record<string, unknown>} parameters
     */
    async fetchIfDue(parameters) {
        const { model, connection, scheduleRender } = this.#app;
        const parametersJson = JSON.stringify(parameters);
        const isFresh = parametersJson === this.#lastParametersJson && performance.now() < this.#nextPollTime;
        if (this.#isFetching || model.connectionStatus !== "open" || isFresh) return;
        this.#isFetching = true;
        this.#lastParametersJson = parametersJson;
        const reply = await connection.sendRequest({ type: "history", ...parameters });
        // An error that did not come from the server means that the socket was being replaced.
        this.reply = reply.type === "reply" ? reply : {};
        const intervalMs =
            this.reply.historyIsCurrent || this.reply.error ? IDLE_POLL_INTERVAL_MS : INDEXING_POLL_INTERVAL_MS;
        this.#isFetching = false;
        this.#nextPollTime = performance.now() + intervalMs;
        clearTimeout(this.#timer);
        this.#timer = window.setTimeout(scheduleRender, intervalMs + 1);
        scheduleRender();
    }

    /** The reason why the data is missing or incomplete, or "" if it is complete. */
    get notice() {
        const { error, history, historyProgress, historyProblem, historyIsCurrent } = this.reply;
        if (error) return `The history cannot be shown: ${error}.`;
        if (typeof historyProgress === "number") return `Reading Copilot's logs… ${Math.round(historyProgress * 100)}%`;
        if (historyProblem) return historyProblem;
        return history && (history.agents.length || historyIsCurrent) ? "" : "Reading…";
    }
}
