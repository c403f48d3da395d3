// Fetches the timeline's data. After the first reply, the server sends only the tracks that have changed.
import { ThrottledFetch } from "../../lib/throttled-fetch.js";
import { buildMarks } from "./marks.js";
import { findGaps } from "./scale.js";

/**
 * @import {App} from "../../state/app.js"
 * @import {Mark} from "./marks.js"
 * @import {Gap, Track, TurnStart} from "./scale.js"
 */

const FETCH_INTERVAL_MS = 500;

/** The tracks and turns of the current session, and the gaps and marks that are derived from them. */
export class TimelineData {
    /** @type {Track[]} */
    tracks = [];
    /** @type {TurnStart[]} */
    turns = [];
    /** @type {Gap[]} */
    gaps = [];
    /** @type {Mark[]} */
    marks = [];
    /** Incremented whenever the data is replaced. */
    revision = 0;
    #app;
    #includesUnplayed;
    #serverVersion = "";
    #sessionGeneration = -1;
    #throttledFetch = new ThrottledFetch(FETCH_INTERVAL_MS, () => this.#fetchChanges());

    /**
     * @param {App} app
     * @param {{includesUnplayed: boolean}} options whether to fetch the part of a replay after the playback position
     */
    constructor(app, { includesUnplayed }) {
        this.#app = app;
        this.#includesUnplayed = includesUnplayed;
    }

    /** Start a fetch if the model has changed. Clear the data if the session has. */
    refreshData() {
        const { connectionStatus, session, revision, sessionGeneration } = this.#app.model;
        if (sessionGeneration !== this.#sessionGeneration) this.#setData([], [], "");
        this.#sessionGeneration = sessionGeneration;
        if (connectionStatus !== "open" || session?.loading !== null) return;
        const version = this.#includesUnplayed ? session.playback?.start : revision;
        this.#throttledFetch.requestVersion(`${sessionGeneration} ${version}`);
    }

    async #fetchChanges() {
        const { connection, model } = this.#app;
        const { sessionGeneration } = model;
        const { timeline } = await connection.sendRequest({
            type: "timelineChanges",
            version: this.#serverVersion,
            toTheEnd: this.#includesUnplayed,
        });
        if (!timeline || sessionGeneration !== model.sessionGeneration) return;
        const tracks = /** @type {Track[]} */ ([...(timeline.whole ? [] : this.tracks), ...timeline.tracks]);
        const tracksById = new Map(tracks.map((track) => [track.instanceId, track]));
        this.#setData([...tracksById.values()], /** @type {TurnStart[]} */ (timeline.turns), timeline.version);
        this.#app.scheduleRender();
    }

    /** @type {(tracks: Track[], turns: TurnStart[], serverVersion: string) => void} */
    #setData(tracks, turns, serverVersion) {
        this.tracks = tracks;
        this.turns = turns;
        this.#serverVersion = serverVersion;
        this.gaps = findGaps(tracks);
        this.marks = buildMarks(tracks, turns);
        this.revision++;
    }
}
