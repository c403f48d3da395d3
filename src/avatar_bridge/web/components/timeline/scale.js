// Maps times, in Unix seconds, to horizontal positions from 0 to 1. A long idle period is collapsed to a narrow band.

/** @typedef {[from: number, to: number | null, kind: string]} Span `to` is null while the span is open */

/**
 * The spans of one run or of the main agent. `notes` has one entry for each span.
 * @typedef {Omit<import("../../wire.js").Track, "spans" | "notes" | "failures"> & TrackTuples} Track
 * @typedef {object} TrackTuples
 * @property {Span[]} spans
 * @property {([callNumber: number | null, label: string | null] | null)[]} notes
 * @property {[time: number, error: string | null][]} failures
 */

/**
 * @typedef {[time: number, prompt: string]} TurnStart
 * @typedef {{from: number, to: number}} Gap
 */

const MIN_GAP_SECONDS = 120;
const MAX_GAP_WIDTH = 0.03;
const MAX_TOTAL_GAP_WIDTH = 0.25;
const TOOL_SPAN_KINDS = ["reading", "writing", "running", "working"];

/** @typedef {{requests: number, tools: number, spawns: number, turns: number}} OpenSpanCounts */

/** @type {(kind: string) => keyof OpenSpanCounts} */
function getSpanCategory(kind) {
    if (kind === "waiting") return "requests";
    if (TOOL_SPAN_KINDS.includes(kind)) return "tools";
    return kind === "delegating" ? "spawns" : "turns";
}

/**
 * An open span does not imply work: a tool call stays open while it waits for approval, and a turn stays open while it
 * waits for another run.
 * @param {OpenSpanCounts} counts
 */
const isTrackBusy = ({ requests, tools, spawns, turns }) => !requests && (tools > 0 || (turns > 0 && !spawns));

/**
 * Return the long periods in which no span is open, or all work is blocked by a request. The last can end at Infinity.
 * @param {Track[]} tracks
 * @returns {Gap[]}
 */
export function findGaps(tracks) {
    const boundaries = tracks.flatMap(({ spans }) => {
        const trackCounts = { requests: 0, tools: 0, spawns: 0, turns: 0 };
        return spans.flatMap(([from, to, kind]) => [
            { time: from, delta: 1, kind, trackCounts },
            { time: to ?? Infinity, delta: -1, kind, trackCounts },
        ]);
    });
    boundaries.sort((a, b) => a.time - b.time || 0);
    const gaps = [];
    let openSpanCount = 0;
    let requestCount = 0;
    let busyTrackCount = 0;
    for (const [index, { time: from, delta, kind, trackCounts }] of boundaries.entries()) {
        if (isTrackBusy(trackCounts)) busyTrackCount--;
        trackCounts[getSpanCategory(kind)] += delta;
        if (isTrackBusy(trackCounts)) busyTrackCount++;
        if (kind === "waiting") requestCount += delta;
        openSpanCount += delta;
        const to = boundaries[index + 1]?.time ?? Infinity;
        if (to - from > MIN_GAP_SECONDS && (!openSpanCount || (requestCount && !busyTrackCount)))
            gaps.push({ from, to });
    }
    return gaps;
}

/** A piecewise linear mapping between times and positions, in which every gap has the same width. */
export class TimeScale {
    /** The start, the start and end of each gap, and the end. @type {number[]} */
    #times;
    /** The position of each of `#times`. */
    #positions = [0];

    /**
     * @param {number} start
     * @param {number} end
     * @param {Gap[]} gaps
     */
    constructor(start, end, gaps) {
        this.start = start;
        this.end = end;
        /** @type {Gap[]} */
        this.gaps = gaps
            .map(({ from, to }) => ({ from: Math.max(from, start), to: Math.min(to, end) }))
            .filter(({ from, to }) => to - from > MIN_GAP_SECONDS);
        let busySeconds = end - start - this.gaps.reduce((sum, { from, to }) => sum + to - from, 0);
        if (busySeconds < 1) {
            this.gaps = [];
            busySeconds = end - start || 1;
        }
        const gapWidth = Math.min(MAX_GAP_WIDTH, MAX_TOTAL_GAP_WIDTH / this.gaps.length);
        const widthPerSecond = (1 - gapWidth * this.gaps.length) / busySeconds;
        this.#times = [start, ...this.gaps.flatMap(({ from, to }) => [from, to]), end];
        this.#times.slice(1).forEach((time, index) => {
            const isGap = index % 2 === 1;
            const width = isGap ? gapWidth : (time - this.#times[index]) * widthPerSecond;
            this.#positions.push(this.#positions[index] + width);
        });
    }

    /**
     * Return the position of `time`, clamped to the scale.
     * @param {number} time
     */
    getPosition(time) {
        return interpolate(time, this.#times, this.#positions);
    }

    /**
     * Return the time at `position`, clamped to the scale.
     * @param {number} position
     */
    getTime(position) {
        return interpolate(position, this.#positions, this.#times);
    }

    /**
     * Return the gap that contains `time`, if any.
     * @param {number} time
     */
    findGap(time) {
        return this.gaps.find(({ from, to }) => time > from && time < to);
    }
}

/** @type {(value: number, inputs: number[], outputs: number[]) => number} */
function interpolate(value, inputs, outputs) {
    if (value <= inputs[0]) return outputs[0];
    const upper = inputs.findIndex((input) => input > value);
    if (upper < 0) return outputs[outputs.length - 1];
    const lower = upper - 1;
    return (
        outputs[lower] + ((outputs[upper] - outputs[lower]) * (value - inputs[lower])) / (inputs[upper] - inputs[lower])
    );
}
