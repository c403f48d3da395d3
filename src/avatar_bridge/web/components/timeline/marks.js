// Marks: the prompts, requests and failures that the user can jump to, in the timeline and in the playback bar.
import { createButton, reconcileChildren, setAttribute } from "../../lib/dom.js";
import { formatDuration, formatTime, joinParts } from "../../lib/format.js";

/** @import {TimeScale, Track, TurnStart} from "./scale.js" */

/** @typedef {{time: number, kind: "prompt" | "request" | "failure", instanceId: string, text: string}} Mark */

const MARK_PRIORITIES = { request: 1, prompt: 2, failure: 3 };
const SLOT_WIDTH_PX = 6;

/**
 * Return the marks of `tracks` and `turns`, sorted by time.
 * @param {Track[]} tracks
 * @param {TurnStart[]} turns
 */
export function buildMarks(tracks, turns) {
    /** @type {Mark[]} */
    const marks = turns.map(([time, text]) => ({ time, kind: "prompt", instanceId: "", text: `You asked: ${text}` }));
    for (const { instanceId, displayName, spans, failures } of tracks) {
        for (const [from, to, kind] of spans) {
            if (kind !== "waiting") continue;
            const text = to
                ? `${displayName} waited ${formatDuration(to - from)} for you`
                : `${displayName} waits for you`;
            marks.push({ time: from, kind: "request", instanceId, text });
        }
        for (const [time, error] of failures)
            marks.push({ time, kind: "failure", instanceId, text: joinParts(`${displayName} failed`, error) });
    }
    return marks.sort((a, b) => a.time - b.time);
}

/**
 * Return the time and text of `mark`.
 * @param {Mark} mark
 */
export const formatMark = ({ time, text }) => joinParts(formatTime(time, { withSeconds: true }), text);

/**
 * Return the mark after or before `origin`, if any. Marks can share a time, so if `origin` is a mark, the result is its
 * neighbor in `marks`.
 * @param {Mark[]} marks
 * @param {1 | -1} direction
 * @param {Pick<Mark, "time"> & Partial<Mark>} origin
 */
export function findAdjacentMark(marks, direction, origin) {
    const isOrigin = (/** @type {Mark} */ mark) => getMarkKey(mark) === getMarkKey(origin);
    const index = direction > 0 ? marks.findLastIndex(isOrigin) : marks.findIndex(isOrigin);
    if (index >= 0) return marks[index + direction];
    return direction > 0
        ? marks.find(({ time }) => time > origin.time)
        : marks.findLast(({ time }) => time < origin.time);
}

/** @param {Partial<Mark>} mark */
const getMarkKey = ({ kind, instanceId, time }) => `${kind} ${instanceId} ${time}`;

/**
 * Call `onJump` with -1 for "[" and 1 for "]", unless the user is typing in a field.
 * @param {(direction: 1 | -1) => void} onJump
 */
export function addJumpKeyListener(onJump) {
    addEventListener("keydown", ({ key, target, metaKey }) => {
        const isTyping = target instanceof Element && target.matches("textarea, input:not([type=range])");
        if (!isTyping && !metaKey && (key === "[" || key === "]")) onJump(key === "]" ? 1 : -1);
    });
}

/** A row with one button for each mark. */
export class MarkRow {
    #row;
    #onSelect;
    /** @type {Map<string, HTMLElement>} */
    #buttonsByKey = new Map();

    /**
     * @param {HTMLElement} row
     * @param {(mark: Mark) => void} onSelect
     */
    constructor(row, onSelect) {
        this.#row = row;
        this.#onSelect = onSelect;
    }

    /**
     * Display the `marks` within `scale`. Of overlapping marks, only the one with the highest priority is displayed.
     * @param {Mark[]} marks
     * @param {TimeScale} scale
     * @param {number} widthPx
     */
    render(marks, scale, widthPx) {
        /** @type {Map<number, Mark>} */
        const marksBySlot = new Map();
        for (const mark of marks.filter(({ time }) => time >= scale.start && time <= scale.end)) {
            const slot = Math.round((scale.getPosition(mark.time) * widthPx) / SLOT_WIDTH_PX);
            const existingMark = marksBySlot.get(slot);
            if (!existingMark || MARK_PRIORITIES[mark.kind] > MARK_PRIORITIES[existingMark.kind])
                marksBySlot.set(slot, mark);
        }
        const previousButtons = this.#buttonsByKey;
        this.#buttonsByKey = new Map();
        for (const mark of marksBySlot.values()) {
            const key = getMarkKey(mark);
            const element =
                previousButtons.get(key) ??
                createButton({ "data-mark": mark.kind, tabindex: -1 }, () => this.#onSelect(mark));
            for (const name of ["aria-label", "title"]) setAttribute(element, name, formatMark(mark));
            element.style.left = `${100 * scale.getPosition(mark.time)}%`;
            this.#buttonsByKey.set(key, element);
        }
        reconcileChildren(this.#row, [...this.#buttonsByKey.values()]);
    }
}
