// The timeline: the activity of every run over time, for the entire session or the range in route parameter `span`.
import {
    createElement,
    filterChildren,
    getElement,
    getField,
    reconcileChildren,
    renderIfChanged,
    setAttribute,
    setText,
    setVisible,
} from "../../lib/dom.js";
import { formatDuration, formatPreciseDuration, formatStatus, formatTime, joinParts } from "../../lib/format.js";
import { bindFieldToRoute, getRouteParameter, navigate } from "../../lib/route.js";
import { StableOrder } from "../../lib/stable-order.js";
import { openRunPanel } from "../../state/panel-route.js";
import { BAR_HEIGHTS, COMPACT_LANE_COUNT, LaneView, assignLanes, formatTrackName } from "./lanes.js";
import { MarkRow, addJumpKeyListener, findAdjacentMark, formatMark } from "./marks.js";
import { TimeScale } from "./scale.js";
import { TimelineData } from "./tracks.js";

/**
 * @import {Child} from "../../lib/dom.js"
 * @import {App} from "../../state/app.js"
 * @import {LaneData} from "./lanes.js"
 * @import {Mark} from "./marks.js"
 * @import {TurnStart} from "./scale.js"
 */

const MIN_RANGE_SECONDS = 10;
const AXIS_LABEL_WIDTH_PX = 96;
// With more live runs, the timeline shrinks to its minimum height, so that their cards remain visible.
const MAX_LIVE_RUN_COUNT_FOR_MEDIUM_HEIGHT = 10;
const HIT_TOLERANCE_PX = 3;
const TURN_RANGE_PREFIX = "turn-";
const RANGE_LABELS = { "": "Whole session", "120s": "Last 2 min", "900s": "Last 15 min", "3600s": "Last hour" };
/** @type {Record<string, string>} */
const SPAN_KIND_LABELS = { waiting: "Waiting for you", working: "Short calls" };

/** @param {string} kind */
const formatSpanKind = (kind) => SPAN_KIND_LABELS[kind] ?? formatStatus(kind);

/** Displays the lanes, marks, axis and tooltip, and opens a run's panel when one of its spans is clicked. */
export class Timeline {
    #model;
    #data;
    /** @type {Map<string, LaneView>} */
    #laneViews = new Map();
    /** @type {StableOrder<LaneData>} */
    #laneOrder;
    #sessionGeneration = -1;
    #markRow = new MarkRow(getElement("timeline-marks"), (mark) => openRunPanel(mark.instanceId));
    #scale = new TimeScale(0, 1, []);
    #syncRangeField = bindFieldToRoute(getField("timeline-range"), "span");
    #widthPx = 0;
    #renderedSignature = "";
    /** The mark that was last selected with the keyboard. @type {Mark | undefined} */
    #selectedMark;

    /** @param {App} app */
    constructor(app) {
        this.#model = app.model;
        this.#data = new TimelineData(app, { includesUnplayed: false });
        getElement("legend").append(
            ...Object.keys(BAR_HEIGHTS).map((kind) => createElement("li", { "data-kind": kind }, formatSpanKind(kind))),
        );
        new ResizeObserver(([{ contentRect }]) => {
            this.#widthPx = contentRect.width;
            app.scheduleRender();
        }).observe(getElement("axis"));
        getElement("timeline-expand").onclick = () => navigate({ rows: getRouteParameter("rows") ? null : "all" });
        const lanes = getElement("lanes");
        this.#laneOrder = new StableOrder(lanes, (lane) => lane.key, app.scheduleRender);
        addEventListener("hashchange", () => this.#laneOrder.reset());
        lanes.onpointermove = (event) => this.#handlePointerMove(event);
        lanes.onpointerleave = lanes.onblur = () => setTooltipVisible(false);
        lanes.onclick = (event) => {
            const hit = this.#findSpanAtPointer(event);
            if (hit) openRunPanel(hit.track.instanceId, hit.note?.[0]);
        };
        lanes.onkeydown = ({ key }) => {
            if (key === "Enter" && this.#selectedMark) openRunPanel(this.#selectedMark.instanceId);
        };
        // In a replay, the playback bar handles these keys.
        addJumpKeyListener((direction) => {
            if (!this.#model.session?.playback && !this.#model.isHomeRoute) this.#jumpToAdjacentMark(direction);
        });
    }

    /** Update the timeline from the model, and hide it until the session has a run or a tool call. */
    render() {
        const model = this.#model;
        const hasActivity = model.cards.size || model.session?.totals.toolCalls;
        setVisible(getElement("timeline"), hasActivity);
        if (!hasActivity) return;
        this.#data.refreshData();
        if (model.sessionGeneration !== this.#sessionGeneration) {
            this.#sessionGeneration = model.sessionGeneration;
            this.#selectedMark = undefined;
            this.#laneOrder.reset();
        }
        const viewState = [
            getRouteParameter("span"),
            getRouteParameter("rows"),
            this.#widthPx,
            this.#laneOrder.isFrozen,
        ];
        const signature = [this.#data.revision, Math.floor(model.now), ...viewState].join();
        if (signature === this.#renderedSignature) return;
        this.#renderedSignature = signature;
        this.#renderRangeOptions();
        this.#scale = new TimeScale(...this.#getTimeRange(), this.#data.gaps);
        this.#renderLanes();
        this.#markRow.render(this.#data.marks, this.#scale, this.#widthPx);
        this.#renderAxis();
    }

    /** @returns {[start: number, end: number]} */
    #getTimeRange() {
        const { turns, tracks } = this.#data;
        const { now } = this.#model;
        const range = getRouteParameter("span");
        const turnIndex = range.startsWith(TURN_RANGE_PREFIX) ? Number(range.slice(TURN_RANGE_PREFIX.length)) - 1 : -1;
        if (turns[turnIndex]) {
            const [turnStart] = turns[turnIndex];
            return [turnStart, Math.max(turns[turnIndex + 1]?.[0] ?? now, turnStart + 1)];
        }
        const sessionStart = tracks.reduce(
            (earliest, track) => Math.min(earliest, track.spans[0]?.[0] ?? now),
            now - MIN_RANGE_SECONDS,
        );
        return [Math.max(sessionStart, now - (parseInt(range) || Infinity)), now];
    }

    #renderRangeOptions() {
        const { turns } = this.#data;
        /** @type {(turn: TurnStart, index: number) => HTMLElement} */
        const createTurnOption = ([time, prompt], index) =>
            createElement(
                "option",
                { value: `${TURN_RANGE_PREFIX}${index + 1}` },
                `${formatTime(time)} ${prompt.slice(0, 60)}`,
            );
        renderIfChanged(getElement("timeline-range"), [turns.length, turns[0]], () => [
            ...Object.entries(RANGE_LABELS).map(([value, label]) => createElement("option", { value }, label)),
            turns.length > 0 &&
                createElement("optgroup", { label: "One turn" }, ...turns.map(createTurnOption).reverse()),
        ]);
        this.#syncRangeField();
    }

    #renderLanes() {
        const lanes = this.#laneOrder.orderItems(assignLanes(this.#data.tracks, this.#scale)).map(({ item }) => item);
        this.#laneViews = new Map(lanes.map(({ key }) => [key, this.#laneViews.get(key) ?? new LaneView()]));
        for (const lane of lanes) this.#laneViews.get(lane.key)?.render(lane, this.#scale);
        const isExpanded = !!getRouteParameter("rows");
        const defaultHeight = this.#model.liveCards.size > MAX_LIVE_RUN_COUNT_FOR_MEDIUM_HEIGHT ? null : "medium";
        getElement("timeline").style.setProperty("--lane-count", String(lanes.length));
        setAttribute(getElement("timeline"), "data-height", isExpanded ? "expanded" : defaultHeight);
        setVisible(getElement("timeline-expand"), lanes.length > COMPACT_LANE_COUNT || isExpanded);
        setText(getElement("timeline-expand"), isExpanded ? "Fewer rows" : `All ${lanes.length} rows`);
        const elements = [...this.#laneViews.values()].map((view) => view.element);
        reconcileChildren(getElement("lanes"), elements);
    }

    #renderAxis() {
        const scale = this.#scale;
        const intervalCount = Math.max(1, Math.floor(this.#widthPx / (1.5 * AXIS_LABEL_WIDTH_PX)));
        const evenlySpacedTimes = Array.from({ length: intervalCount - 1 }, (_, index) =>
            scale.getTime((index + 1) / intervalCount),
        ).filter((time) => !scale.findGap(time));
        /** @type {number[]} */
        const labelTimes = [];
        // The candidates are in order of priority. One that would overlap an accepted label is skipped.
        for (const time of [scale.start, scale.end, ...scale.gaps.map((gap) => gap.to), ...evenlySpacedTimes]) {
            const distancesPx = labelTimes.map(
                (other) => Math.abs(scale.getPosition(other) - scale.getPosition(time)) * this.#widthPx,
            );
            if (distancesPx.every((distancePx) => distancePx > AXIS_LABEL_WIDTH_PX)) labelTimes.push(time);
        }
        /** @type {(time: number, element: HTMLElement) => HTMLElement} */
        const positionElement = (time, element) => {
            element.style.left = `${100 * scale.getPosition(time)}%`;
            element.style.setProperty("--position", String(scale.getPosition(time)));
            return element;
        };
        const rangeSeconds = scale.end - scale.start;
        const timeOptions = { withSeconds: rangeSeconds < 900, withDate: rangeSeconds > 20 * 3600 };
        getElement("axis").replaceChildren(
            ...labelTimes.map((time) =>
                positionElement(time, createElement("span", {}, formatTime(time, timeOptions))),
            ),
        );
        const gapBands = scale.gaps.map(({ from, to }) => {
            const band = positionElement(from, createElement("div"));
            band.style.width = `${100 * (scale.getPosition(to) - scale.getPosition(from))}%`;
            return band;
        });
        getElement("gaps").replaceChildren(...gapBands);
    }

    /** @param {MouseEvent} event */
    #findSpanAtPointer({ target, clientX }) {
        const view = [...this.#laneViews.values()].find(
            ({ barsElement }) => target instanceof Node && barsElement.contains(target),
        );
        if (!view) return undefined;
        const { left, width } = view.barsElement.getBoundingClientRect();
        const startTime = this.#scale.getTime((clientX - HIT_TOLERANCE_PX - left) / width);
        const endTime = this.#scale.getTime((clientX + HIT_TOLERANCE_PX - left) / width);
        return view.findSpan(startTime, endTime);
    }

    /** @param {PointerEvent} event */
    #handlePointerMove(event) {
        const { left, width } = getElement("axis").getBoundingClientRect();
        const time = this.#scale.getTime((event.clientX - left) / width);
        const hit = this.#findSpanAtPointer(event);
        const gap = this.#scale.findGap(time);
        if (event.clientX < left || !(hit || gap)) return setTooltipVisible(false);
        const [from, to, kind] = hit?.span ?? [gap?.from ?? 0, gap?.to ?? 0, "idle"];
        const duration = formatPreciseDuration((to ?? this.#model.now) - from);
        this.#showTooltip(time, event.clientY, [
            hit && createElement("strong", {}, joinParts(formatTrackName(hit.track), hit.track.taskSummary)),
            createElement("span", {}, joinParts(formatSpanKind(kind), hit?.note?.[1])),
            createElement(
                "span",
                { class: "secondary-text" },
                joinParts(formatTime(from, { withSeconds: true }), duration),
            ),
            gap &&
                createElement(
                    "span",
                    { class: "secondary-text" },
                    `${formatDuration(gap.to - gap.from)} are folded here`,
                ),
        ]);
    }

    /** @param {1 | -1} direction */
    #jumpToAdjacentMark(direction) {
        const origin = this.#selectedMark ?? { time: direction > 0 ? -Infinity : Infinity };
        const mark = findAdjacentMark(this.#data.marks, direction, origin);
        if (!mark) return;
        this.#selectedMark = mark;
        if (mark.time < this.#scale.start || mark.time > this.#scale.end) {
            navigate({ span: null });
            this.render();
        }
        getElement("lanes").focus();
        this.#showTooltip(mark.time, getElement("timeline-marks").getBoundingClientRect().top, [formatMark(mark)]);
    }

    /**
     * Show the cursor line at `time`, and a tooltip with `lines` above `clientY`. A `time` of 0 is unknown, and hides
     * both.
     * @param {number} time
     * @param {number} clientY
     * @param {Child[]} lines
     */
    #showTooltip(time, clientY, lines) {
        setTooltipVisible(!!time);
        if (!time) return;
        const tooltip = getElement("tooltip");
        tooltip.replaceChildren(...filterChildren(lines));
        const { left, width } = getElement("axis").getBoundingClientRect();
        const position = this.#scale.getPosition(time);
        getElement("timeline-cursor").style.left = `${100 * position}%`;
        const centeredLeft = left + position * width - tooltip.offsetWidth / 2;
        tooltip.style.left = `${Math.max(4, Math.min(centeredLeft, innerWidth - tooltip.offsetWidth - 4))}px`;
        tooltip.style.top = `${clientY - tooltip.offsetHeight - 12}px`;
    }
}

/** @param {boolean} isVisible */
function setTooltipVisible(isVisible) {
    setVisible(getElement("tooltip"), isVisible);
    setVisible(getElement("timeline-cursor"), isVisible);
}
