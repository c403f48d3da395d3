// The page's copy of the server's state. The page derives no name and no status itself.
import { parseTimestamp } from "../lib/format.js";
import { getRouteParameter, hasSessionParameter } from "../lib/route.js";

/**
 * @import {Card, LogEntry, SessionMessage, SignalView} from "../wire.js"
 * @import {ConnectionStatus, ServerUpdate} from "./connection.js"
 */

/**
 * Return whether `run` is working or waiting for the user.
 * @param {{status: string}} run
 */
export const isLiveRun = (run) => run.status === "working" || run.status === "waiting";

/** The displayed session, its cards and messages, and the list of all sessions. */
export class Model {
    /** @type {ConnectionStatus} */
    connectionStatus = "connecting";
    /** @type {SessionMessage | undefined} */
    session;
    /** By instance id. @type {Map<string, Card>} */
    cards = new Map();
    /** The subset of `cards` that is working or waiting. @type {Map<string, Card>} */
    liveCards = new Map();
    /** The session list, once the server has sent it. @type {LogEntry[] | undefined} */
    logs;
    /** @type {SignalView[]} */
    messages = [];
    /** "identity" gives one card for each agent, and "instance" one for each run. */
    cardPolicy = "identity";
    /** Incremented by each snapshot and patch. */
    revision = 0;
    /** Incremented whenever the page switches to another session. */
    sessionGeneration = 0;
    /** @type {Card[] | undefined} */
    #sortedCards;
    #playbackReceivedTime = 0;

    /**
     * Apply a message from the server.
     * @param {ServerUpdate} update
     */
    applyUpdate(update) {
        if (update.type === "logs") this.logs = update.logs;
        else if (update.type === "messages") this.messages = update.messages;
        else if (update.type === "patch") this.#applyChanges(update.session, update.upsert, update.remove);
        else {
            this.cardPolicy = update.policy;
            if (this.session && this.session.logId !== update.session.logId) this.clearSession();
            const removedIds = this.#isReloading(update.session) ? [] : [...this.cards.keys()];
            this.#applyChanges(update.session, update.cards, removedIds);
        }
    }

    /** Remove the session's data, so that it is not displayed while another session loads. */
    clearSession() {
        this.#applyChanges(undefined, [], [...this.cards.keys()]);
        this.session = undefined;
        this.messages = [];
        this.sessionGeneration++;
    }

    /** Whether the home page or the history page is displayed instead of a session. */
    get isHomeRoute() {
        return !hasSessionParameter() && (this.session?.hasList ?? !!this.logs);
    }

    /** Whether the history page is displayed. */
    get isHistoryRoute() {
        return this.isHomeRoute && !!getRouteParameter("history");
    }

    /** The cards, sorted by the server's sort index `place`. */
    get sortedCards() {
        return (this.#sortedCards ??= [...this.cards.values()].sort((a, b) => a.place - b.place));
    }

    /** Whether the session's time advances. Animations and timers run only while it does. */
    get isClockRunning() {
        const { session } = this;
        if (this.connectionStatus !== "open" || !session || session.playback?.paused) return false;
        return (
            this.liveCards.size > 0 || session.state === "working" || session.state === "waiting" || !!session.playback
        );
    }

    /** The session's current time in Unix seconds. In a replay, it is the playback position. */
    get now() {
        const playback = this.session?.playback;
        if (playback) {
            const elapsedSeconds = this.isClockRunning ? (performance.now() - this.#playbackReceivedTime) / 1000 : 0;
            return Math.min(playback.position + elapsedSeconds * playback.speed, playback.end);
        }
        const lastEventTime = parseTimestamp(this.session?.lastEventAt ?? null) || 0;
        return this.isClockRunning && !this.session?.silentSince
            ? Math.max(lastEventTime, Date.now() / 1000)
            : lastEventTime;
    }

    /**
     * Return whether the server is rereading the displayed session. The old data then stays, to avoid a blank page.
     * @param {SessionMessage} nextSession
     */
    #isReloading(nextSession) {
        return nextSession.loading !== null && !!this.session && this.session.state !== "ended";
    }

    /**
     * @param {SessionMessage | undefined} session
     * @param {Card[]} upsertedCards
     * @param {string[]} removedIds
     */
    #applyChanges(session, upsertedCards, removedIds) {
        this.revision++;
        if (upsertedCards.length || removedIds.length) this.#sortedCards = undefined;
        if (session) {
            const { loading, playback } = session;
            this.session =
                this.session && this.#isReloading(session) ? { ...this.session, loading, playback } : session;
            this.#playbackReceivedTime = performance.now();
        }
        for (const id of removedIds) {
            this.cards.delete(id);
            this.liveCards.delete(id);
        }
        for (const card of upsertedCards) {
            this.cards.set(card.instanceId, card);
            if (isLiveRun(card)) this.liveCards.set(card.instanceId, card);
            else this.liveCards.delete(card.instanceId);
        }
    }
}
