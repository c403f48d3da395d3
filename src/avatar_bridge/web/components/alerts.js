// The alert bar of the session page. Its height is fixed, so that a new alert never moves the cards.
import {
    createButton,
    createElement,
    createPathSpans,
    enableRovingTabIndex,
    getElement,
    renderIfChanged,
    setAttribute,
    setText,
    setVisible,
} from "../lib/dom.js";
import { formatCount, formatList, joinParts } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { buildRouteUrl, navigate } from "../lib/route.js";
import { StableOrder } from "../lib/stable-order.js";
import { ATTENTION_ICONS, formatHeadlineWithLocation, getAttentionQueue, isAnswerable } from "../state/attention.js";
import { getUnavailableState } from "../state/empty-states.js";
import { getRunPanelId, openRunPanel } from "../state/panel-route.js";
import { createAnswerButton } from "./request-dialog.js";

/**
 * @import {App} from "../state/app.js"
 * @import {AttentionItem} from "../state/attention.js"
 * @import {EmptyState} from "../state/empty-states.js"
 * @import {Model} from "../state/model.js"
 * @import {Card, CollisionView} from "../wire.js"
 */

/**
 * @typedef {object} Alert
 * @property {string} key
 * @property {string} className
 * @property {string} iconName
 * @property {string} headline
 * @property {string | null} text
 * @property {() => unknown} [onClick]
 * @property {AttentionItem} [request] set if the page can answer it
 */

/** @typedef {{item: Alert, isStale: boolean}} AlertEntry */

const MIN_ALERT_WIDTH_PX = 290;
const OVERFLOW_BUTTON_WIDTH_PX = 90;

/**
 * Return a sentence that names the runs of `collision` and its kind.
 * @param {CollisionView} collision
 */
export function formatCollision({ kind, names }) {
    if (kind === "git") return `${names[0]} stashed or discarded the changes of ${formatList(names.slice(1))}`;
    return `${formatList(names)} edit the same file`;
}

/** Displays as many alerts as fit, and the rest in a dropdown. */
export class AlertBar {
    #app;
    /** @type {StableOrder<Alert>} */
    #stableOrder;
    #isExpanded = false;
    #widthPx = 0;
    #updateTabIndexes = enableRovingTabIndex(getElement("alert-bar"));

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        const element = getElement("alert-bar");
        this.#stableOrder = new StableOrder(element, (alert) => alert.key, app.scheduleRender);
        new ResizeObserver(([{ contentRect }]) => {
            this.#widthPx = contentRect.width;
            app.scheduleRender();
        }).observe(element);
        addEventListener("click", ({ target }) =>
            this.#setExpanded(target === getElement("more-alerts") && !this.#isExpanded),
        );
        addEventListener("keydown", ({ key }) => key === "Escape" && this.#setExpanded(false));
        addEventListener("hashchange", () => this.#stableOrder.reset());
    }

    /** Update the alerts from the model. */
    render() {
        const { model } = this.#app;
        const createAlert = (/** @type {AlertEntry} */ entry) => createAlertElement(entry, this.#app);
        const entries = this.#stableOrder.orderItems(buildAlerts(model));
        const hasOverflow = entries.length > getCapacity(this.#widthPx);
        const inlineCount = hasOverflow ? getCapacity(this.#widthPx - OVERFLOW_BUTTON_WIDTH_PX) : entries.length;
        const inlineEntries = entries.slice(0, inlineCount);
        const overflowEntries = entries.slice(inlineCount);
        const hasNoAlerts = model.connectionStatus === "open" && !entries.length && model.cards.size > 0;
        const summary =
            hasNoAlerts && joinParts("Nobody needs you", model.liveCards.size && `${model.liveCards.size} at work`);
        renderIfChanged(getElement("alerts"), [inlineEntries.map(getDependencies), summary], () => [
            ...inlineEntries.map(createAlert),
            summary &&
                createElement(
                    "p",
                    { class: "alert no-alerts" },
                    createIcon("done"),
                    createElement("span", {}, summary),
                ),
        ]);
        const isOpen = this.#isExpanded && hasOverflow;
        setVisible(getElement("more-alerts"), hasOverflow);
        setText(getElement("more-alerts"), `${overflowEntries.length} more`);
        setAttribute(getElement("more-alerts"), "aria-expanded", isOpen);
        setVisible(getElement("overflow-alerts"), isOpen);
        renderIfChanged(getElement("overflow-alerts"), isOpen && overflowEntries.map(getDependencies), () =>
            isOpen ? overflowEntries.map(createAlert) : [],
        );
        this.#updateTabIndexes();
    }

    /** @param {boolean} isExpanded */
    #setExpanded(isExpanded) {
        if (isExpanded === this.#isExpanded) return;
        this.#isExpanded = isExpanded;
        this.#app.scheduleRender();
    }
}

/** @param {number} widthPx */
const getCapacity = (widthPx) => Math.max(1, Math.floor(widthPx / MIN_ALERT_WIDTH_PX));

/** @param {AlertEntry} entry */
const getDependencies = ({ item, isStale }) => [{ ...item, request: !!item.request }, isStale];

/**
 * Return the alerts, most urgent first. Within each urgency, those of the current session come first.
 * @param {Model} model
 * @returns {Alert[]}
 */
function buildAlerts(model) {
    const queue = getAttentionQueue(model).toSorted(
        (a, b) => Number(b.isInCurrentSession) - Number(a.isInCurrentSession),
    );
    const unavailableState = model.cards.size ? getUnavailableState(model) : undefined;
    const collisions = model.connectionStatus === "disconnected" ? [] : (model.session?.collisions ?? []);
    const failedCards = model.sortedCards.filter((card) => card.status === "failed");
    return [
        ...(unavailableState ? [buildUnavailableAlert(unavailableState)] : []),
        ...queue.filter((item) => item.kind !== "turn").map((item) => buildAttentionAlert(item, model)),
        ...collisions.map(buildCollisionAlert),
        ...(failedCards.length ? [buildFailureAlert(failedCards)] : []),
        ...queue.filter((item) => item.kind === "turn").map((item) => buildAttentionAlert(item, model)),
    ];
}

/** @type {(state: EmptyState) => Alert} */
function buildUnavailableAlert({ title, advice }) {
    return { key: "unavailable", className: "unavailable", iconName: "clock", headline: title, text: advice };
}

/** @type {(item: AttentionItem, model: Model) => Alert} */
function buildAttentionAlert(item, model) {
    const panel = getRunPanelId(item.who.instanceId);
    const log = item.log?.logId ?? "";
    const onClick = item.isInCurrentSession
        ? () => navigate({ panel }, "push")
        : () => location.assign(buildRouteUrl(item.kind === "turn" ? { log } : { log, panel }));
    return {
        key: item.key,
        className: item.kind,
        iconName: ATTENTION_ICONS[item.kind],
        headline: formatHeadlineWithLocation(item, model),
        text: item.text,
        onClick,
        request: isAnswerable(item) ? item : undefined,
    };
}

/** @type {(collision: CollisionView) => Alert} */
function buildCollisionAlert(collision) {
    return {
        key: `${collision.kind} ${collision.subject}`,
        className: "collision",
        iconName: "warning",
        headline: formatCollision(collision),
        text: collision.subject,
        onClick: () => openRunPanel(collision.instanceIds[0]),
    };
}

/** @type {(failedCards: Card[]) => Alert} */
function buildFailureAlert(failedCards) {
    return {
        key: "failed",
        className: "failure",
        iconName: "failed",
        headline: `${formatCount(failedCards.length, "run")} failed`,
        text: [...new Set(failedCards.map((card) => card.displayName))].join(", "),
        onClick: () =>
            failedCards.length > 1 ? navigate({ status: "failed" }, "push") : openRunPanel(failedCards[0].instanceId),
    };
}

/** @type {(entry: AlertEntry, app: App) => HTMLElement} */
function createAlertElement({ item, isStale }, app) {
    const { key, className, iconName, headline, text, onClick, request } = item;
    const attributes = {
        class: `alert ${className} ${isStale ? "stale" : ""}`,
        "data-focus-key": key,
        title: `${headline}\n${text ?? ""}`,
    };
    const children = [
        createIcon(iconName),
        createElement("strong", {}, headline),
        createElement("span", { class: "detail-text" }, ...createPathSpans(text ?? "")),
    ];
    const element = onClick
        ? createButton(attributes, onClick, ...children)
        : createElement("p", attributes, ...children);
    return request
        ? createElement("div", { class: "answerable-alert" }, element, createAnswerButton(app, request))
        : element;
}
