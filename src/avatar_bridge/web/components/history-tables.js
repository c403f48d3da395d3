// Tables and rows of historical agents and runs, for the history page and the details panel.
import { createElement } from "../lib/dom.js";
import {
    formatCount,
    formatCredits,
    formatDuration,
    formatNumber,
    formatStatus,
    formatTimestamp,
    joinParts,
} from "../lib/format.js";
import { buildRouteUrl } from "../lib/route.js";
import { createStatusIcon } from "./widgets.js";

/** @import {AgentHistory, PastRun} from "../wire.js" */

const COLUMN_TITLES = ["Agent", "Runs", "Failed", "Typical time", "Tokens", "Credits"];

/**
 * Return the failed runs as a percentage of the done and failed runs, or null if there are none. Stopped runs do not
 * count.
 * @param {AgentHistory} agent
 */
export function formatFailureRate({ outcomes: { done, failed } }) {
    return done + failed ? `${Math.round((100 * failed) / (done + failed))}%` : null;
}

/**
 * Format the credits and tokens of `usage`, omitting those that are zero or unknown.
 * @param {{tokens: number | null, credits: number | null}} usage
 */
export const formatUsage = ({ credits, tokens }) =>
    joinParts(
        credits && `${formatCredits(credits)} credit${credits === 1 ? "" : "s"}`,
        tokens && formatCount(tokens, "token"),
    );

/**
 * Format the run count of each outcome, as in "3 done · 1 failed".
 * @param {AgentHistory} agent
 */
export const formatOutcomes = (agent) =>
    joinParts(
        ...Object.entries(agent.outcomes).map(
            ([status, runCount]) => runCount && `${formatNumber(runCount)} ${formatStatus(status).toLowerCase()}`,
        ),
    );

/**
 * Create a table with one row of statistics for each of `agents`.
 * @param {AgentHistory[]} agents
 */
export function createAgentTable(agents) {
    const rows = agents.map((agent) => {
        const { displayName, kind, runs, typicalSeconds, tokens, credits } = agent;
        const values = [
            runs ? runs.toLocaleString("en") : null,
            formatFailureRate(agent),
            typicalSeconds === null ? null : formatDuration(typicalSeconds),
            tokens && formatNumber(tokens),
            credits && formatCredits(credits),
        ];
        const suffix = kind === "main" && createElement("span", { class: "secondary-text" }, " main agent");
        const cells = values.map((value) => createElement("td", {}, value || "–"));
        return createElement(
            "tr",
            { title: formatOutcomes(agent) },
            createElement("th", { scope: "row" }, displayName, suffix),
            ...cells,
        );
    });
    const headerRow = createElement(
        "tr",
        {},
        ...COLUMN_TITLES.map((title) => createElement("th", { scope: "col" }, title)),
    );
    return createElement("table", {}, createElement("thead", {}, headerRow), createElement("tbody", {}, ...rows));
}

/**
 * Create the content of the list row of `run`. With `withLink`, it links to the run's panel if the log still has the
 * run.
 * @param {PastRun} run
 * @param {{withName: boolean, withLink: boolean}} options
 */
export function createPastRunRow(run, { withName, withLink }) {
    const text = [withName && run.displayName, run.task].filter(Boolean).join(": ") || "A run";
    const isLinked = withLink && run.hasLog && run.sessionId && !run.rewound;
    const href = buildRouteUrl({ log: run.sessionId ?? "", panel: `run:${run.instanceId}` });
    const metadata = joinParts(
        run.rewound && "rewound",
        !run.hasLog && "no log",
        formatTimestamp(run.startedAt),
        formatDuration(run.seconds),
        formatUsage(run),
    );
    return [
        createStatusIcon(run.status),
        isLinked
            ? createElement("a", { class: "link flex-grow", href }, text)
            : createElement("span", { class: "flex-grow" }, text),
        createElement("span", { class: "secondary-text" }, metadata),
    ];
}
