// The home page's searchable list of past sessions.
import { KeyedList } from "../components/keyed-list.js";
import { createElement, getElement, getField, setText, setVisible } from "../lib/dom.js";
import { formatTimestamp, getBaseName, joinParts, normalizeForSearch } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { bindFieldToRoute, buildRouteUrl, getRouteParameter } from "../lib/route.js";

/**
 * @import {App} from "../state/app.js"
 * @import {LogEntry} from "../wire.js"
 */

const INITIAL_ROW_LIMIT = 30;

/** @param {LogEntry} log */
const getStartTimestamp = (log) => log.startedAt ?? log.modifiedAt;

/** Displays the sessions that match route parameter `q`. */
export class PastSessionList {
    /** @type {KeyedList<LogEntry>} */
    #list;
    #rowLimit = INITIAL_ROW_LIMIT;
    #searchText = "";
    #syncSearchField = bindFieldToRoute(getField("past-search"), "q");

    /** @param {App} app */
    constructor({ scheduleRender }) {
        this.#list = new KeyedList(getElement("past-sessions"), (log) => log.logId, scheduleRender);
        getElement("past-more").onclick = () => {
            this.#rowLimit *= 4;
            scheduleRender();
        };
    }

    /**
     * Display those of `logs` that contain every search term.
     * @param {LogEntry[]} logs latest first
     */
    render(logs) {
        this.#syncSearchField();
        const searchText = normalizeForSearch(getRouteParameter("q").trim());
        if (searchText !== this.#searchText) this.#list.resetOrder();
        this.#searchText = searchText;
        const terms = searchText.split(/\s+/);
        const matchingLogs = searchText ? logs.filter((log) => matchesTerms(log, terms)) : logs;
        const iterationLabels = buildIterationLabels(logs);
        const rowCount = this.#list.render(
            matchingLogs.slice(0, this.#rowLimit),
            (log) => [log, iterationLabels.get(log.logId)],
            (log) => createSessionRow(log, iterationLabels.get(log.logId)),
        );
        setVisible(getElement("past-more"), matchingLogs.length > this.#rowLimit);
        setText(getElement("past-more"), `${matchingLogs.length - this.#rowLimit} more`);
        setVisible(getElement("past-sessions-empty"), !rowCount);
        setText(
            getElement("past-sessions-empty"),
            logs.length ? "No session matches." : "There are none from the last 7 days.",
        );
    }
}

/** @type {(log: LogEntry, terms: string[]) => boolean} */
function matchesTerms(log, terms) {
    const text = normalizeForSearch(
        joinParts(log.title, log.task, log.cwd, log.branch, log.logId, log.hasFailures && "failed"),
    );
    return terms.every((term) => text.includes(term));
}

/**
 * Return labels such as "2 of 5", by log id, for sessions that repeat one prompt in one directory.
 * @param {LogEntry[]} logs
 */
function buildIterationLabels(logs) {
    /** @type {Map<string, LogEntry[]>} */
    const groups = new Map();
    for (const log of logs) {
        if (!log.title) continue;
        const key = `${log.cwd}\n${log.title}`;
        const group = groups.get(key) ?? [];
        group.push(log);
        groups.set(key, group);
    }
    /** @type {Map<string, string>} */
    const labels = new Map();
    for (const group of groups.values()) {
        group.sort((a, b) => (getStartTimestamp(a) < getStartTimestamp(b) ? -1 : 1));
        if (group.length > 1) group.forEach((log, index) => labels.set(log.logId, `${index + 1} of ${group.length}`));
    }
    return labels;
}

/**
 * @param {LogEntry} log
 * @param {string | undefined} iterationLabel
 */
function createSessionRow(log, iterationLabel) {
    const title = log.title ?? "No prompt";
    return [
        createElement(
            "a",
            { class: "past-session", href: buildRouteUrl({ log: log.logId }), "data-focus-key": "open" },
            createElement("strong", {}, title),
            createElement(
                "span",
                { class: "badges" },
                iterationLabel &&
                    createElement(
                        "span",
                        { class: "badge", title: "Of the sessions with this prompt in this directory" },
                        iterationLabel,
                    ),
                log.state === "silent" && createElement("span", { class: "badge" }, "Silent"),
                log.hasFailures &&
                    createElement(
                        "span",
                        { class: "status", "data-status": "failed" },
                        createIcon("failed"),
                        "Failure",
                    ),
            ),
            createElement(
                "span",
                { class: "location", title: log.cwd },
                joinParts(getBaseName(log.cwd), log.branch, log.logId.slice(0, 8)),
            ),
            createElement("time", {}, formatTimestamp(getStartTimestamp(log))),
        ),
        createElement(
            "a",
            {
                class: "secondary-button",
                href: buildRouteUrl({ log: log.logId, replay: "1" }),
                "aria-label": `Replay: ${title}`,
            },
            createIcon("play"),
            createElement("span", {}, "Replay"),
        ),
    ];
}
