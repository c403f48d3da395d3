// The history page's stacked bar chart of cost by day.
import { createElement } from "../lib/dom.js";
import { formatCredits, formatNumber } from "../lib/format.js";
import { createNote } from "./widgets.js";

/** @import {Day} from "../wire.js" */

/** @typedef {"credits" | "tokens" | "premiumRequests"} Measure */

const COLOR_COUNT = 9; // all further series share the last color
const DAY_MS = 86_400_000;
const MAX_BAR_COUNT = 100;
const SHORT_DATE_FORMAT = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
const FULL_DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });

/**
 * Format `value` in the style of `measure`.
 * @type {(measure: Measure, value: number) => string}
 */
export const formatMeasure = (measure, value) => (measure === "tokens" ? formatNumber(value) : formatCredits(value));

/**
 * Create the chart's caption, bars, axis and legend. Return no element if `days` has no valid date.
 * @param {Day[]} days oldest first
 * @param {Measure} measure
 * @param {number} since the start of the range in Unix seconds, or 0 to start at the first of `days`
 */
export function createCostChart(days, measure, since) {
    const validDays = days.filter(({ day }) => !Number.isNaN(Date.parse(day)));
    if (!validDays.length) return [];
    const formatValue = (/** @type {number} */ value) => formatMeasure(measure, value);
    const seriesTotals = [...sumBySeries(validDays, measure)].filter(([, value]) => value).sort((a, b) => b[1] - a[1]);
    const { bars, daysPerBar } = groupIntoBars(validDays, since);
    const dateFormat = daysPerBar > 1 ? FULL_DATE_FORMAT : SHORT_DATE_FORMAT;
    const stacks = bars.map((bar) => sumBySeries(bar.days, measure));
    const barTotals = stacks.map((stack) => [...stack.values()].reduce((sum, value) => sum + value, 0));
    const maxTotal = Math.max(...barTotals);
    const barElements = bars.map(({ startMs }, index) => {
        const segments = seriesTotals
            .map(([key], rank) => ({ key, rank, value: stacks[index].get(key) ?? 0 }))
            .filter((segment) => segment.value);
        const period = (daysPerBar > 1 ? `${daysPerBar} days from ` : "") + dateFormat.format(startMs);
        const lines = [
            `${period}: ${formatValue(barTotals[index])}`,
            ...segments.map(({ key, value }) => `${key}: ${formatValue(value)}`),
        ];
        const element = createElement("div", { class: "chart-bar", title: lines.join("\n") });
        if (segments.length) Object.assign(element, { role: "img", ariaLabel: lines.join(", ") });
        for (const { rank, value } of segments)
            element.appendChild(createSwatch(rank)).style.height = `${(100 * value) / maxTotal}%`;
        return element;
    });
    const axisLabels = [bars[0], bars[bars.length - 1]].map(({ startMs }) =>
        createElement("span", {}, dateFormat.format(startMs)),
    );
    const legendItems = seriesTotals.map(([key, value], rank) =>
        createElement(
            "li",
            {},
            createSwatch(rank),
            key,
            createElement("span", { class: "secondary-text" }, formatValue(value)),
        ),
    );
    return [
        createNote(`Highest ${daysPerBar > 1 ? `${daysPerBar} days` : "day"}: ${formatValue(maxTotal)}`),
        createElement("div", { class: "chart-bars" }, ...barElements),
        createElement("p", { class: "secondary-text chart-axis" }, ...axisLabels),
        createElement("ul", { class: "chart-legend" }, ...legendItems),
    ];
}

/** @param {number} rank */
const createSwatch = (rank) => createElement("span", { "data-color-index": Math.min(rank, COLOR_COUNT - 1) });

/**
 * A series is an agent or a model.
 * @type {(days: Day[], measure: Measure) => Map<string, number>}
 */
function sumBySeries(days, measure) {
    const totals = new Map();
    for (const { parts } of days)
        for (const part of parts) totals.set(part.key, (totals.get(part.key) ?? 0) + (part[measure] ?? 0));
    return totals;
}

/**
 * Group `days` into consecutive bars up to today, including empty ones. In a long range, a bar covers whole weeks.
 * @param {Day[]} days
 * @param {number} since
 */
function groupIntoBars(days, since) {
    const toUtcMidnight = (/** @type {Date} */ date) => Date.UTC(date.getFullYear(), date.getMonth(), date.getDate());
    const firstDayMs = Math.min(Date.parse(days[0].day), since ? toUtcMidnight(new Date(since * 1000)) : Infinity);
    const lastDayMs = Math.max(Date.parse(days[days.length - 1].day), toUtcMidnight(new Date()));
    const dayCount = (lastDayMs - firstDayMs) / DAY_MS + 1;
    const daysPerBar = dayCount > MAX_BAR_COUNT ? 7 * Math.ceil(dayCount / 7 / MAX_BAR_COUNT) : 1;
    const bars = Array.from({ length: Math.ceil(dayCount / daysPerBar) }, (_, index) => ({
        startMs: firstDayMs + index * daysPerBar * DAY_MS,
        days: /** @type {Day[]} */ ([]),
    }));
    for (const day of days) bars[Math.floor((Date.parse(day.day) - firstDayMs) / DAY_MS / daysPerBar)].days.push(day);
    return { bars, daysPerBar };
}
