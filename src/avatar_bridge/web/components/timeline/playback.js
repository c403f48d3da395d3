// The playback bar of a replay: pause, speed and the scrubber. The scrubber collapses the same gaps as the timeline.
import {
    createElement,
    getElement,
    getField,
    renderIfChanged,
    setAttribute,
    setText,
    setVisible,
} from "../../lib/dom.js";
import { formatDuration, formatTime } from "../../lib/format.js";
import { createIcon } from "../../lib/icons.js";
import { MarkRow, addJumpKeyListener, findAdjacentMark, formatMark } from "./marks.js";
import { TimeScale } from "./scale.js";
import { TimelineData } from "./tracks.js";

/**
 * @import {App} from "../../state/app.js"
 * @import {Mark} from "./marks.js"
 */

const SPEEDS = [0.5, 1, 2, 4, 16, 64];
const SCRUBBER_STEP_COUNT = 1000;

/** Displays the playback state, and sends the user's changes as `play` requests. */
export class PlaybackBar {
    #app;
    #data;
    #scrubber = getField("scrubber");
    #markRow = new MarkRow(getElement("playback-marks"), (mark) => this.#seekToMark(mark));
    #scale = new TimeScale(0, 1, []);
    #scaleSignature = "";
    #isDragging = false;
    /** The origin of the next jump, because the server's position lags behind the last one. @type {Mark | undefined} */
    #lastJumpTarget;

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        this.#data = new TimelineData(app, { includesUnplayed: true });
        getElement("play").onclick = () => this.#changePlayback({ paused: !app.model.session?.playback?.paused });
        getElement("speed").oninput = () => this.#changePlayback({ speed: Number(getField("speed").value) });
        getElement("previous-mark").onclick = () => this.#jumpToAdjacentMark(-1);
        getElement("next-mark").onclick = () => this.#jumpToAdjacentMark(1);
        getElement("previous-mark").append(createIcon("previous"));
        getElement("next-mark").append(createIcon("next"));
        addJumpKeyListener((direction) => app.model.session?.playback && this.#jumpToAdjacentMark(direction));
        this.#scrubber.max = String(SCRUBBER_STEP_COUNT);
        this.#scrubber.oninput = () =>
            this.#changePlayback({ position: this.#scale.getTime(Number(this.#scrubber.value) / SCRUBBER_STEP_COUNT) });
        this.#scrubber.onpointerdown = () => (this.#isDragging = true);
        for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (this.#isDragging = false));
    }

    /** Update the bar from the model, and hide it if the session is not a replay. */
    render() {
        const { session, now } = this.#app.model;
        setVisible(getElement("playback"), session?.playback);
        if (!session?.playback) return;
        const { start, end, paused, speed } = session.playback;
        this.#data.refreshData();
        const scaleSignature = [this.#data.revision, start, end, innerWidth].join();
        if (scaleSignature !== this.#scaleSignature) {
            this.#scaleSignature = scaleSignature;
            this.#scale = new TimeScale(start, end, this.#data.gaps);
            this.#markRow.render(this.#data.marks, this.#scale, getElement("playback-marks").clientWidth);
        }
        setAttribute(getElement("play"), "aria-label", paused ? "Play" : "Pause");
        renderIfChanged(getElement("play"), paused, () => [createIcon(paused ? "play" : "pause")]);
        const currentTime = formatTime(now, { withSeconds: true });
        setAttribute(this.#scrubber, "aria-valuetext", currentTime);
        if (!this.#isDragging) this.#scrubber.value = String(SCRUBBER_STEP_COUNT * this.#scale.getPosition(now));
        setText(
            getElement("playback-time"),
            `${currentTime} · ${formatDuration(now - start)} of ${formatDuration(end - start)}`,
        );
        const speeds = [...new Set([...SPEEDS, speed])].sort((a, b) => a - b);
        renderIfChanged(getElement("speed"), speed, () =>
            speeds.map((value) =>
                createElement("option", { value, selected: value === speed ? "" : null }, `${value}×`),
            ),
        );
    }

    /** @param {{paused?: boolean, speed?: number, position?: number}} change */
    #changePlayback(change) {
        this.#lastJumpTarget = undefined;
        this.#app.connection.sendRequest({ type: "play", ...change });
    }

    /** @param {1 | -1} direction */
    #jumpToAdjacentMark(direction) {
        const mark = findAdjacentMark(
            this.#data.marks,
            direction,
            this.#lastJumpTarget ?? { time: this.#app.model.now },
        );
        if (mark) this.#seekToMark(mark);
    }

    /** @param {Mark} mark */
    #seekToMark(mark) {
        this.#changePlayback({ position: mark.time, paused: true });
        this.#lastJumpTarget = mark;
        setText(getElement("announcer"), formatMark(mark));
    }
}
