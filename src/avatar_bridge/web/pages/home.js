// The home page: the attention queue, the live sessions and the past sessions of all terminals.
import { createStaticAvatar } from "../components/avatar/avatar.js";
import { KeyedList } from "../components/keyed-list.js";
import { createAnswerButton } from "../components/request-dialog.js";
import {
    createButton,
    createElement,
    createPathSpans,
    getElement,
    renderIfChanged,
    setText,
    setVisible,
} from "../lib/dom.js";
import {
    formatAge,
    formatCount,
    formatStatus,
    formatTerminal,
    formatTimestamp,
    getBaseName,
    joinParts,
} from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { buildRouteUrl } from "../lib/route.js";
import { ATTENTION_ICONS, formatHeadline, getAttentionQueue, isAnswerable, markSeen } from "../state/attention.js";
import { getUnavailableState } from "../state/empty-states.js";
import { getRunPanelId } from "../state/panel-route.js";
import { PastSessionList } from "./past-sessions.js";

/**
 * @import {App} from "../state/app.js"
 * @import {AttentionItem} from "../state/attention.js"
 * @import {LogEntry, Progress} from "../wire.js"
 */

/** @param {LogEntry} log */
const isLiveSession = (log) =>
    log.state !== null && log.state !== "ended" && (log.state !== "silent" || !!log.terminal);

/**
 * Sorts by start time, which never changes, so that rows do not move.
 * @param {LogEntry} log
 */
const getSortKey = (log) => `${log.startedAt ?? "~"}${log.logId}`;

/** Displays the three lists of the home page. */
export class HomePage {
    #app;
    /** @type {KeyedList<AttentionItem>} */
    #attentionList;
    /** @type {KeyedList<LogEntry>} */
    #liveSessionList;
    #pastSessionList;

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        this.#attentionList = new KeyedList(getElement("attention-queue"), (item) => item.key, app.scheduleRender);
        this.#liveSessionList = new KeyedList(getElement("live-sessions"), (log) => log.logId, app.scheduleRender);
        this.#pastSessionList = new PastSessionList(app);
        freezeSectionsAbovePointer(getElement("home"));
    }

    /** Update the lists from the model. */
    render() {
        const { model } = this.#app;
        const logs = model.logs ?? [];
        const queue = getAttentionQueue(model);
        const unavailableState = model.connectionStatus === "open" ? undefined : getUnavailableState(model);
        setText(getElement("attention-queue-count"), queue.length ? String(queue.length) : "");
        const queueRowCount = this.#attentionList.render(
            queue,
            (item) => [item.who, item.text, formatAge(item.since), formatTerminal(item.log)],
            (item) => this.#createAttentionRow(item),
        );
        setVisible(getElement("attention-queue-empty"), !queueRowCount);
        renderIfChanged(getElement("attention-queue-empty"), unavailableState, () =>
            unavailableState
                ? [
                      createIcon("clock"),
                      createElement("strong", {}, unavailableState.title),
                      createElement("span", {}, unavailableState.advice),
                  ]
                : [createIcon("done"), createElement("span", {}, "Nobody needs you")],
        );
        const isOffline = model.connectionStatus === "disconnected" || model.connectionStatus === "denied";
        const liveLogs = isOffline ? [] : logs.filter(isLiveSession);
        liveLogs.sort((a, b) => getSortKey(a).localeCompare(getSortKey(b)));
        const liveRowCount = this.#liveSessionList.render(
            liveLogs,
            (log) => ({ ...log, modifiedAt: 0 }),
            createLiveSessionRow,
        );
        setVisible(getElement("live-sessions-empty"), !liveRowCount && !unavailableState);
        this.#pastSessionList.render(logs.filter((log) => !isLiveSession(log)));
    }

    /** @param {AttentionItem} item */
    #createAttentionRow(item) {
        const { kind, who: agent, log, text, since } = item;
        const href = buildRouteUrl({
            log: log?.logId ?? "",
            ...(kind !== "turn" && { panel: getRunPanelId(agent.instanceId) }),
        });
        const dismissItem = () => {
            markSeen(item);
            this.#app.scheduleRender();
        };
        return [
            createElement(
                "a",
                { class: "attention-item", href, "data-attention-kind": kind, "data-focus-key": "open" },
                createStaticAvatar(
                    kind === "trouble" && agent.status === "done" ? { ...agent, status: "interrupted" } : agent,
                ),
                createElement(
                    "strong",
                    {},
                    createIcon(ATTENTION_ICONS[kind]),
                    createElement("span", {}, formatHeadline(item)),
                ),
                createElement(
                    "span",
                    { class: "location" },
                    joinParts(getBaseName(log?.cwd), log?.branch, formatTerminal(log)),
                ),
                createElement("span", { class: "detail-text", title: text }, ...createPathSpans(text ?? "")),
                createElement("time", { title: formatTimestamp(since) }, formatAge(since)),
            ),
            isAnswerable(item) && createAnswerButton(this.#app, item),
            kind !== "request" &&
                createButton(
                    { class: "icon-button", "aria-label": "Mark as seen", title: "Mark as seen" },
                    dismissItem,
                    createIcon("close"),
                ),
        ];
    }
}

/** @param {Progress} todos */
const createTodoProgress = ({ done, total, current }) =>
    createElement(
        "span",
        { class: "progress", title: current },
        createElement("progress", { max: total, value: done, "aria-hidden": "true" }),
        `${done} of ${formatCount(total, "todo")}`,
    );

/** @param {LogEntry} log */
function getSessionStatus(log) {
    if (log.state === "silent") return { status: "interrupted", label: "Not responding" };
    if (log.waiting) return { status: "waiting", label: formatStatus("waiting") };
    if (log.working) return { status: "working", label: `${log.working} at work` };
    const status = log.state ?? "idle";
    return { status, label: formatStatus(status) };
}

/** @param {LogEntry} log */
function createLiveSessionRow(log) {
    const { status, label } = getSessionStatus(log);
    const agents = log.faces;
    const omittedCount = agents.length ? log.waiting + log.working - agents.length : 0;
    const mainAgent = { instanceId: "", stableIdentityKey: null, name: "", role: null, status };
    const avatars = (agents.length ? agents : [mainAgent]).map((agent) =>
        createElement("span", { class: "avatar-item", title: agent.name }, createStaticAvatar(agent)),
    );
    const agentNames = agents.map((agent) => agent.name).join(", ") + (omittedCount > 1 ? ", and more" : "");
    const startTime = formatTimestamp(log.startedAt ?? log.modifiedAt);
    return [
        createElement(
            "a",
            {
                class: "live-session",
                href: buildRouteUrl({ log: log.logId }),
                "data-status": status,
                "data-focus-key": "open",
            },
            createElement("strong", { title: log.cwd }, getBaseName(log.cwd) || "Unknown directory"),
            createElement("span", { class: "status" }, createIcon(status), label),
            createElement(
                "span",
                { class: "location" },
                joinParts(log.branch, formatTerminal(log), `since ${startTime}`),
            ),
            createElement("span", { class: "task" }, log.task ?? log.title ?? "No prompt yet"),
            createElement(
                "span",
                { class: "avatar-list" },
                ...avatars,
                createElement("span", { class: "agent-names" }, agentNames),
                log.todos && createTodoProgress(log.todos),
            ),
        ),
    ];
}

/**
 * Fix the heights of the sections above the pointer. A growing list then scrolls, and does not push down the section
 * under the pointer.
 * @param {HTMLElement} page
 */
function freezeSectionsAbovePointer(page) {
    const sections = [...page.querySelectorAll("section")];
    /** @param {number} frozenCount */
    const freezeSections = (frozenCount) =>
        sections.forEach((section, index) => {
            section.style.height = index < frozenCount ? `${section.getBoundingClientRect().height}px` : "";
        });
    sections.forEach((section, index) => section.addEventListener("pointerenter", () => freezeSections(index)));
    page.addEventListener("pointerleave", () => freezeSections(0));
    for (const type of ["resize", "hashchange"]) addEventListener(type, () => freezeSections(0));
}
