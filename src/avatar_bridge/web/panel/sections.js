// Builds the list of sections that the details panel displays for each kind of subject.
import { formatCollision } from "../components/alerts.js";
import { createPastRunRow, formatFailureRate, formatOutcomes, formatUsage } from "../components/history-tables.js";
import { createDefinition, createStatusIcon } from "../components/widgets.js";
import { createButton, createElement } from "../lib/dom.js";
import { formatCount, formatDuration, formatElapsedTime, formatTimestamp, joinParts } from "../lib/format.js";
import { openRunPanel } from "../state/panel-route.js";

/**
 * @import {Child} from "../lib/dom.js"
 * @import {HistoryQuery} from "../state/history-query.js"
 * @import {Model} from "../state/model.js"
 * @import {AgentHistory, Card, PastRun, Reply, SessionMessage} from "../wire.js"
 */

/**
 * @typedef {object} Section
 * @property {string} title unique within the panel
 * @property {unknown} dependencies `createContent` is called again when its JSON changes
 * @property {() => Child[]} createContent
 */

/**
 * Return a list with one section, or an empty list if `isVisible` is falsy.
 * @type {(isVisible: unknown, title: string, dependencies: unknown, createContent: () => Child[]) => Section[]}
 */
export const buildOptionalSection = (isVisible, title, dependencies, createContent) =>
    isVisible ? [{ title, dependencies, createContent }] : [];

/** @type {(title: string, text: string | null | undefined, className?: string) => Section[]} */
const buildTextSection = (title, text, className = "") =>
    buildOptionalSection(text, title, text, () => [createElement("p", { class: `text-block ${className}` }, text)]);

/** @type {<T>(title: string, items: T[] | undefined, createRow: (item: T) => Child[]) => Section[]} */
const buildListSection = (title, items = [], createRow) =>
    buildOptionalSection(items.length, title, items, () => [
        createElement("ul", {}, ...items.map((item) => createElement("li", {}, ...createRow(item)))),
    ]);

/**
 * Entries without a value are omitted.
 * @type {(title: string, entries: Record<string, string | null | undefined>) => Section}
 */
const buildTableSection = (title, entries) => ({
    title,
    dependencies: entries,
    createContent: () => [
        createElement(
            "dl",
            {},
            ...Object.entries(entries).map(([term, value]) => value && createDefinition(term, value)),
        ),
    ],
});

/** @type {(title: string, runs: PastRun[] | undefined, model: Model) => Section[]} */
const buildPastRunSection = (title, runs, { session }) =>
    buildListSection(title, runs, (run) => createPastRunRow(run, { withName: false, withLink: !!session?.hasList }));

/** @param {{waitingFor: string | null}} agent */
const buildRequestSection = ({ waitingFor }) => buildTextSection("Waits for you", waitingFor, "pending-request");

/**
 * Return the sections for the run of `card`.
 * @param {Card} card
 * @param {Partial<Reply>} detailsReply empty until the `details` request is answered
 * @param {Section[]} transcriptSections
 * @param {Model} model
 * @returns {Section[]}
 */
export function buildRunSections(card, { details, pastRuns }, transcriptSections, model) {
    const unlistedCount = details ? details.card.runCount - 1 - details.otherRuns.length : 0;
    const collisionLines = model.session?.collisions
        .filter((collision) => collision.instanceIds.includes(card.instanceId))
        .map((collision) => `${formatCollision(collision)}: ${collision.subject}`);
    return [
        ...buildRequestSection(card),
        ...buildTextSection("Trouble", card.trouble, "failure"),
        ...buildTextSection("Collides", collisionLines?.join("\n"), "failure"),
        buildTableSection("This run", {
            Run: card.runCount > 1 ? `#${card.runNumber} of ${card.runCount}` : null,
            Task: card.taskSummary,
            "Started by": card.parentName,
            Started: formatTimestamp(card.startedAt),
            Model: card.model,
            Time: formatElapsedTime(card, model.now),
            "Tool calls": card.toolCalls.toLocaleString(),
            Tokens: card.tokens?.toLocaleString(),
            Credits: card.credits?.toLocaleString(),
        }),
        ...buildTextSection("Error", details?.error, "failure"),
        ...transcriptSections,
        ...buildTextSection("Why this name", card.nameReason),
        ...buildListSection("Other runs in this session", details?.otherRuns, (run) => [
            createStatusIcon(run.status),
            createButton(
                { class: "link flex-grow", "data-focus-key": run.instanceId },
                () => openRunPanel(run.instanceId),
                run.taskSummary ?? "A run",
            ),
            createElement(
                "span",
                { class: "secondary-text" },
                joinParts(run.folded && "folded into this card", formatTimestamp(run.startedAt)),
            ),
        ]),
        ...buildTextSection(
            "More runs",
            unlistedCount > 0 ? `And ${formatCount(unlistedCount, "earlier run")}, under “Every run”.` : null,
        ),
        ...buildPastRunSection("Latest runs in other sessions", pastRuns, model),
    ];
}

/**
 * Return the sections for the main agent of `session`.
 * @param {SessionMessage} session
 * @param {Section[]} transcriptSections
 * @returns {Section[]}
 */
export function buildMainAgentSections(session, transcriptSections) {
    const { contextTokens, contextLimit, totals } = session;
    return [
        ...buildRequestSection(session),
        ...buildTextSection("Error", session.error, "failure"),
        ...buildTextSection("Trouble", session.trouble, "failure"),
        buildTableSection("This session", {
            "Current task": session.task,
            Title: session.title,
            Directory: session.cwd,
            Branch: session.branch,
            Context: contextLimit
                ? `${contextTokens?.toLocaleString()} of ${contextLimit.toLocaleString()} tokens`
                : null,
            Tokens: totals.partial
                ? joinParts(
                      totals.tokens && `at least ${totals.tokens.toLocaleString()}`,
                      "Copilot states all as it exits",
                  )
                : totals.tokens?.toLocaleString(),
            Credits: totals.credits?.toLocaleString(),
            [`Used by ${session.agentName}`]: formatUsage(totals.main),
            "Not attributed": formatUsage(totals.unattributed),
            Id: session.sessionId,
        }),
        ...transcriptSections,
    ];
}

/**
 * Return the sections for a team member that has no run in this session.
 * @param {HistoryQuery} historyQuery
 * @param {Model} model
 * @returns {Section[]}
 */
export function buildMemberSections({ reply: { history }, notice }, model) {
    const [agent] = history?.agents ?? [];
    const historyNotice = notice || (agent ? "" : "None is on record from earlier sessions either.");
    const text = `None in this session yet. ${model.session?.hasHistory ? historyNotice : ""}`;
    return [
        { title: "Runs", dependencies: text, createContent: () => [createElement("p", {}, text)] },
        ...(agent ? [buildHistorySection(agent)] : []),
        ...buildPastRunSection("Latest runs", history?.runs, model),
    ];
}

/** @param {AgentHistory} agent */
const buildHistorySection = (agent) =>
    buildTableSection("History", {
        Runs: formatOutcomes(agent),
        Failed: formatFailureRate(agent),
        "Typical time": agent.typicalSeconds === null ? null : formatDuration(agent.typicalSeconds),
        Cost: formatUsage(agent),
    });
