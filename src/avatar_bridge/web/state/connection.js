// The WebSocket to the sidecar: connecting, reconnecting, and matching replies to requests.
import { getRouteParameter, getSessionQuery } from "../lib/route.js";
import { runVerifiedSocket } from "./handshake.js";
import { discardUnverifiedToken, extractTokenFromUrl, getToken, storeVerifiedToken } from "./token.js";

/** @import {Logs, Messages, Patch, Reply, Snapshot} from "../wire.js" */

/**
 * "denied" means that there is no valid token, and "full" that the server has too many clients.
 * @typedef {"connecting" | "open" | "reconnecting" | "disconnected" | "denied" | "full" | "notFound"} ConnectionStatus
 */

/**
 * A message from the server that is not a reply.
 * @typedef {Snapshot | Patch | Logs | Messages} ServerUpdate
 */

const DISCONNECTED_AFTER_MS = 3000;
const REPLY_TIMEOUT_MS = 120_000; // the server may have to read a large log
const CLOSE_CODES = { badOption: 4400, wrongToken: 4403, unknownSession: 4404, tooManyViewers: 4503 };

function buildSocketQuery() {
    const policy = getRouteParameter("cards");
    return getSessionQuery() + (policy && `&cards=${encodeURIComponent(policy)}`);
}

/** @param {number} outageMs */
function getRetryDelayMs(outageMs) {
    if (outageMs < 15_000) return 150;
    return outageMs < 300_000 ? 1000 : 5000;
}

/** Keeps one socket open for the current route. Every socket starts with a snapshot, so a reconnect needs no state. */
export class Connection {
    /** Set once the verified server has sent a snapshot. @type {WebSocket | undefined} */
    #socket;
    /** Set while a socket is opening or open. @type {AbortController | undefined} */
    #abortController;
    #maxRequestBytes = 0;
    /** By request id. @type {Map<number, (reply: Partial<Reply>) => void>} */
    #replyResolvers = new Map();
    #lastRequestId = 0;
    #outageStartTime = 0;
    #retryTimer = 0;
    #query = "";
    #listeners;

    /**
     * @param {object} listeners
     * @param {(update: ServerUpdate) => void} listeners.onUpdate
     * @param {(status: ConnectionStatus) => void} listeners.onStatus
     * @param {() => void} listeners.onSocketReady called when a new socket accepts requests
     */
    constructor(listeners) {
        this.#listeners = listeners;
        addEventListener("hashchange", () => this.syncWithRoute());
        addEventListener("storage", ({ key }) => {
            if (key === "token" && !this.#abortController) this.#openSocket();
        });
        document.addEventListener("visibilitychange", () => {
            if (!document.hidden && !this.#abortController) this.#openSocket();
        });
    }

    /** Open a new socket if the URL has a token, or selects another session or card policy. */
    syncWithRoute() {
        if (extractTokenFromUrl() || this.#query !== buildSocketQuery()) this.#openSocket();
    }

    /**
     * Send `request`. Never rejects: resolves with the reply, or with an `error` if no reply can arrive.
     * @param {Record<string, unknown>} request
     * @returns {Promise<Partial<Reply>>}
     */
    async sendRequest(request) {
        if (this.#socket?.readyState !== WebSocket.OPEN) return { error: "the page is not connected" };
        const id = ++this.#lastRequestId;
        const message = JSON.stringify({ ...request, id });
        if (new Blob([message]).size > this.#maxRequestBytes)
            return {
                error: `the text is too long; a prompt or message may have 16,000 characters, and an answer ${this.#maxRequestBytes / 1024} KiB`,
            };
        this.#socket.send(message);
        const timeoutReply = { error: `no reply came within ${REPLY_TIMEOUT_MS / 1000} s`, isOutcomeUnknown: true };
        const timer = setTimeout(() => this.#replyResolvers.get(id)?.(timeoutReply), REPLY_TIMEOUT_MS);
        const reply = await new Promise((resolve) => this.#replyResolvers.set(id, resolve));
        clearTimeout(timer);
        this.#replyResolvers.delete(id);
        return reply;
    }

    async #openSocket() {
        clearTimeout(this.#retryTimer);
        this.#query = buildSocketQuery();
        this.#closeSocket();
        const secret = getToken();
        if (!secret) return this.#listeners.onStatus("denied");
        this.#abortController = new AbortController();
        const { signal } = this.#abortController;
        const closeCode = await runVerifiedSocket(this.#query, secret, signal, (socket, confirmation) => {
            storeVerifiedToken(confirmation.token ?? secret);
            this.#maxRequestBytes = confirmation.maxRequestBytes;
            this.#receiveMessages(socket);
        });
        if (!signal.aborted) this.#handleClose(closeCode);
    }

    /** @param {number | undefined} closeCode */
    #handleClose(closeCode) {
        this.#closeSocket();
        this.#outageStartTime ||= performance.now();
        if (closeCode === CLOSE_CODES.wrongToken) {
            if (discardUnverifiedToken()) this.#openSocket();
            else this.#listeners.onStatus("denied");
        } else if (closeCode === CLOSE_CODES.unknownSession || closeCode === CLOSE_CODES.badOption) {
            this.#listeners.onStatus("notFound");
        } else {
            const outageMs = performance.now() - this.#outageStartTime;
            if (closeCode === CLOSE_CODES.tooManyViewers) this.#listeners.onStatus("full");
            else this.#listeners.onStatus(outageMs < DISCONNECTED_AFTER_MS ? "reconnecting" : "disconnected");
            this.#retryTimer = window.setTimeout(() => this.#openSocket(), getRetryDelayMs(outageMs));
        }
    }

    /** @param {WebSocket} socket */
    #receiveMessages(socket) {
        socket.onmessage = ({ data }) => {
            const message = JSON.parse(data);
            if (message.type === "reply") return this.#replyResolvers.get(message.id)?.(message);
            if (message.type === "snapshot") {
                // Not earlier: the server may still reject a verified socket, and the unlock code would be lost.
                if (!this.#socket) {
                    this.#socket = socket;
                    this.#listeners.onSocketReady();
                }
                this.#outageStartTime = 0;
                this.#listeners.onStatus("open");
            }
            this.#listeners.onUpdate(message);
        };
    }

    #closeSocket() {
        this.#abortController?.abort();
        this.#socket = this.#abortController = undefined;
        for (const resolve of this.#replyResolvers.values())
            resolve({ error: "the connection was lost before the answer came", isOutcomeUnknown: true });
    }
}
