// The timeline's rows, called lanes. An agent has one lane, and more if its runs overlap.
import { createButton, createElement, createSvgElement, setAttribute, setText } from "../../lib/dom.js";
import { formatDuration } from "../../lib/format.js";
import { isLiveRun } from "../../state/model.js";
import { openRunPanel } from "../../state/panel-route.js";
import { getIdentityKey } from "../avatar/avatar.js";

/** @import {TimeScale, Track} from "./scale.js" */

/** @typedef {{key: string, name: string, tracks: Track[]}} LaneData */

const VIEW_BOX_WIDTH = 1000;
const MIN_BAR_WIDTH = 2.5;

/** Above this many lanes, the timeline sorts them and offers to expand. */
export const COMPACT_LANE_COUNT = 8;

/**
 * The bar height of each span kind as a fraction of the lane, so that color is not the only cue. Bottom layer first.
 * @type {Record<string, number>}
 */
export const BAR_HEIGHTS = {
    thinking: 0.24,
    working: 0.5,
    delegating: 0.42,
    reading: 0.62,
    writing: 0.62,
    running: 0.62,
    waiting: 0.96,
};

/**
 * Whether `track` is a finished run of an agent outside the team that did not fail.
 * @param {Track} track
 */
const isPoolable = (track) => !!track.instanceId && !track.isMember && !isLiveRun(track) && track.status !== "failed";

/**
 * The main agent first, then lanes with a live run, then the others.
 * @param {LaneData} lane
 */
function getLaneRank({ tracks }) {
    if (!tracks[0].instanceId) return 0;
    return tracks.some(isLiveRun) ? 1 : 2;
}

/**
 * Assign the tracks within `scale` to lanes. Numerous finished runs outside the team share the "Other runs" lanes.
 * @param {Track[]} allTracks
 * @param {TimeScale} scale
 * @returns {LaneData[]}
 */
export function assignLanes(allTracks, { start, end }) {
    const visibleTracks = allTracks.filter((track) =>
        track.spans.some(([from, to]) => from <= end && (to ?? end) >= start),
    );
    const usesPool = visibleTracks.filter(isPoolable).length > COMPACT_LANE_COUNT;
    /** By identity key; null is the pool. @type {Map<string | null, {tracks: Track[], endTime: number}[]>} */
    const lanesByKey = new Map();
    for (const track of visibleTracks) {
        const key = usesPool && isPoolable(track) ? null : getIdentityKey(track);
        const lanes = lanesByKey.get(key) ?? [];
        lanesByKey.set(key, lanes);
        let lane = lanes.find(({ endTime }) => endTime <= track.spans[0][0]);
        if (!lane) {
            lane = { tracks: [], endTime: 0 };
            lanes.push(lane);
        }
        lane.tracks.push(track);
        lane.endTime = track.spans.reduce((latest, [, to]) => Math.max(latest, to ?? Infinity), 0);
    }
    const pooledLanes = lanesByKey.get(null) ?? [];
    lanesByKey.delete(null);
    const allLanes = [...lanesByKey, /** @type {const} */ ([null, pooledLanes])].flatMap(([key, lanes]) =>
        lanes.map(({ tracks }, index) => ({
            key: `${key} ${index}`,
            name:
                key === null
                    ? "Other runs"
                    : formatTrackName(tracks[tracks.length - 1], { withRunNumber: lanes.length > 1 }),
            tracks,
        })),
    );
    return allLanes.length > COMPACT_LANE_COUNT ? allLanes.sort((a, b) => getLaneRank(a) - getLaneRank(b)) : allLanes;
}

/**
 * Return a name such as "Scribe #2 for Aouda".
 * @param {Track} track
 */
export const formatTrackName = ({ displayName, runNumber, parentName }, { withRunNumber = false } = {}) =>
    `${displayName}${withRunNumber ? ` #${runNumber}` : ""}${parentName ? ` for ${parentName}` : ""}`;

/** The element of one lane: a name, and an SVG with one path for each span kind. */
export class LaneView {
    /** @type {Track[]} */
    #tracks = [];
    #nameButton = createButton({ tabindex: -1 }, () => openRunPanel(this.#tracks[this.#tracks.length - 1].instanceId));
    #paths = Object.keys(BAR_HEIGHTS).map((kind) => createSvgElement("path", { "data-kind": kind }));
    barsElement = createSvgElement(
        "svg",
        { preserveAspectRatio: "none", viewBox: `0 0 ${VIEW_BOX_WIDTH} 1`, role: "img" },
        ...this.#paths,
    );
    element = createElement("div", { class: "lane" }, this.#nameButton, this.barsElement);

    /**
     * Display the spans of `lane` within `scale`. Overlapping bars of one kind are merged.
     * @param {LaneData} lane
     * @param {TimeScale} scale
     */
    render({ name, tracks }, scale) {
        this.#tracks = tracks;
        /** @type {Record<string, [left: number, right: number][]>} */
        const barsByKind = {};
        let waitingSeconds = 0;
        for (const [from, to, kind] of tracks.flatMap((track) => track.spans)) {
            if (from > scale.end || (to ?? scale.end) < scale.start) continue;
            const left = Math.min(VIEW_BOX_WIDTH * scale.getPosition(from), VIEW_BOX_WIDTH - MIN_BAR_WIDTH);
            const right = Math.max(VIEW_BOX_WIDTH * scale.getPosition(to ?? scale.end), left + MIN_BAR_WIDTH);
            const lastBar = (barsByKind[kind] ??= []).at(-1);
            if (lastBar && left >= lastBar[0] && left <= lastBar[1]) lastBar[1] = Math.max(lastBar[1], right);
            else barsByKind[kind].push([left, right]);
            if (kind === "waiting") waitingSeconds += (to ?? scale.end) - from;
        }
        for (const path of this.#paths) {
            const kind = path.dataset.kind ?? "";
            const height = BAR_HEIGHTS[kind];
            const top = (1 - height) / 2;
            const outlines = barsByKind[kind]?.map(
                ([left, right]) => `M${left.toFixed(1)} ${top}H${right.toFixed(1)}v${height}H${left.toFixed(1)}z`,
            );
            setAttribute(path, "d", outlines?.join(""));
        }
        setText(this.#nameButton, name);
        setAttribute(this.#nameButton, "title", name);
        const workKinds = Object.keys(barsByKind).filter((kind) => kind !== "waiting");
        const waitingSuffix = waitingSeconds ? `; waited ${formatDuration(waitingSeconds)} for you` : "";
        setAttribute(this.barsElement, "aria-label", `${name}: ${workKinds.join(", ") || "no work"}${waitingSuffix}`);
    }

    /**
     * Return the topmost span that overlaps the time range, with its track and note, or undefined.
     * @param {number} startTime
     * @param {number} endTime
     */
    findSpan(startTime, endTime) {
        const layers = Object.keys(BAR_HEIGHTS);
        const hits = this.#tracks.flatMap((track) =>
            track.spans.flatMap((span, index) =>
                span[0] <= endTime && (span[1] ?? Infinity) >= startTime
                    ? [{ track, span, note: track.notes[index] }]
                    : [],
            ),
        );
        return hits.sort((a, b) => layers.indexOf(a.span[2]) - layers.indexOf(b.span[2])).at(-1);
    }
}
