// The sections of the main agent's panel that summarize the session: todos, plan, turns and the team's decisions.
import { createMarkdown } from "../components/markdown.js";
import { ElementCache, createDisclosure, createNote, createStatusIcon } from "../components/widgets.js";
import { createButton, createElement, reconcileChildren } from "../lib/dom.js";
import { formatCount, formatList, formatStatus, formatTimestamp, joinParts } from "../lib/format.js";
import { ThrottledFetch } from "../lib/throttled-fetch.js";
import { openRunPanel } from "../state/panel-route.js";
import { buildOptionalSection } from "./sections.js";

/**
 * @import {Child} from "../lib/dom.js"
 * @import {App} from "../state/app.js"
 * @import {DecisionView, OverviewView, Todo, TurnView} from "../wire.js"
 * @import {Section} from "./sections.js"
 */

/** @type {Record<string, string>} */
const TODO_STATUS_ICONS = { done: "done", in_progress: "working", blocked: "waiting" };
const FETCH_INTERVAL_MS = 1000;
const INITIAL_ITEM_LIMIT = 10;

/** Fetches the `overview` reply, and provides its sections. */
export class SessionOverview {
    #app;
    /** @type {OverviewView | undefined} */
    #view;
    /** How many of the latest turns and decisions to fetch. */
    #itemLimit = INITIAL_ITEM_LIMIT;
    #throttledFetch = new ThrottledFetch(FETCH_INTERVAL_MS, () => this.#fetchOverview());
    #decisionList = createElement("ul", { class: "disclosure-list" });
    #decisionRowCache = new ElementCache();

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
    }

    /**
     * Fetch the overview again if `version` has changed.
     * @param {string} version
     */
    refreshData(version) {
        this.#throttledFetch.requestVersion(version);
    }

    /**
     * The sections that have content. Empty until the first reply.
     * @returns {Section[]}
     */
    get sections() {
        if (!this.#view) return [];
        const { todos, plan, turns, turnCount, decisions, decisionCount } = this.#view;
        const earlierTurnCount = turnCount - turns.length;
        const earlierDecisionCount = decisionCount - decisions.length;
        const doneCount = todos.filter((todo) => todo.status === "done").length;
        return [
            ...buildOptionalSection(todos.length, "Todos", todos, () => [
                createNote(`${doneCount} of ${todos.length} done`),
                createElement("ul", {}, ...todos.map(createTodoRow)),
            ]),
            ...buildOptionalSection(plan.length, "Plan", plan, () => [createMarkdown(plan)]),
            ...buildOptionalSection(turns.length, "Turns", turns, () => [
                ...turns.toReversed().map(createTurnSummary),
                this.#createMoreButton(earlierTurnCount, "earlier turn"),
            ]),
            ...buildOptionalSection(decisions.length, "Decisions", [earlierDecisionCount, decisions[0]], () => [
                this.#decisionList,
                this.#createMoreButton(earlierDecisionCount, "earlier decision"),
            ]),
        ];
    }

    /** @type {(remainingCount: number, noun: string) => Child} */
    #createMoreButton(remainingCount, noun) {
        const loadMore = () => {
            this.#itemLimit *= 4;
            this.#fetchOverview();
        };
        return (
            remainingCount > 0 &&
            createButton(
                { class: "secondary-button", "data-focus-key": "more" },
                loadMore,
                `Show more: ${formatCount(remainingCount, noun)}`,
            )
        );
    }

    async #fetchOverview() {
        const { overview } = await this.#app.connection.sendRequest({ type: "overview", last: this.#itemLimit });
        if (!overview) return;
        this.#view = overview;
        const getKey = (/** @type {DecisionView} */ decision) => `${decision.at} ${decision.title}`;
        const rows = this.#decisionRowCache.getElements(overview.decisions.toReversed(), getKey, createDecisionRow);
        reconcileChildren(this.#decisionList, rows);
        this.#app.scheduleRender();
    }
}

/** @param {Todo} todo */
function createTodoRow({ title, description, status, waitsFor }) {
    const details = joinParts(description, waitsFor.length && `after ${formatList(waitsFor)}`);
    const statusIcon = createStatusIcon(TODO_STATUS_ICONS[status] ?? "pending");
    statusIcon.ariaHidden = "true";
    return createElement(
        "li",
        {},
        statusIcon,
        createElement(
            "span",
            { class: "flex-grow" },
            title,
            details && createElement("span", { class: "secondary-text" }, ` ${details}`),
        ),
        createElement("span", { class: "secondary-text" }, formatStatus(status.replace("_", " "))),
    );
}

/** @param {TurnView} turn */
function createTurnSummary({ number, at: timestamp, prompt, summary, runs, cutShort, error }) {
    const runRows = runs.map(({ instanceId, name, task, status, inTrouble }) =>
        createElement(
            "li",
            {},
            createStatusIcon(inTrouble ? "trouble" : status),
            createButton(
                { class: "link", "data-focus-key": `${number} ${instanceId}` },
                () => openRunPanel(instanceId),
                name,
            ),
            createElement("span", { class: "flex-grow secondary-text" }, task),
        ),
    );
    return createElement(
        "div",
        { class: "turn-summary" },
        createElement(
            "p",
            { class: "entry-header" },
            createElement("strong", {}, `Turn ${number}`),
            timestamp && formatTimestamp(timestamp),
        ),
        prompt && createElement("p", { class: "text-block" }, prompt),
        createElement("ul", {}, ...runRows),
        cutShort && createElement("p", { class: "error-message" }, joinParts(formatStatus(cutShort), error)),
        summary.length > 0 && createMarkdown(summary),
    );
}

/** @param {DecisionView} decision */
function createDecisionRow({ at: timestamp, name, title, text }) {
    const summary = [
        createElement("span", { class: "flex-grow" }, title),
        createElement("span", { class: "secondary-text" }, joinParts(name, formatTimestamp(timestamp))),
    ];
    const createContent = () => [text.length ? createMarkdown(text) : createNote("The events do not have its text.")];
    return createElement("li", {}, createDisclosure(summary, createContent));
}
