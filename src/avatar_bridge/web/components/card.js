// The card that displays one run.
import { createButton, createElement, createPathSpans, renderIfChanged, setAttribute, setText } from "../lib/dom.js";
import {
    formatCount,
    formatCredits,
    formatElapsedTime,
    formatInactivity,
    formatNumber,
    formatStatus,
    formatTimestamp,
    joinParts,
} from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { findAnswerableRequest } from "../state/attention.js";
import { isLiveRun } from "../state/model.js";
import { openRunPanel } from "../state/panel-route.js";
import { Avatar, getRunAvatarState } from "./avatar/avatar.js";
import { createAnswerButton } from "./request-dialog.js";
import { createStatusLabel } from "./widgets.js";

/**
 * @import {Child} from "../lib/dom.js"
 * @import {App} from "../state/app.js"
 * @import {AttentionItem} from "../state/attention.js"
 * @import {Card} from "../wire.js"
 */

/**
 * @typedef {object} CardBadges
 * @property {boolean} hasSiblingCard whether another run of the same agent has a card
 * @property {boolean} hasCollision
 * @property {number} unreadMessageCount
 */

/**
 * Create the content of the activity row of a run or of the main agent.
 * @param {Pick<Card, "activity" | "activityLabel" | "waitingFor" | "error" | "trouble">} agent
 */
export function createActivityContent({ activity, activityLabel, waitingFor, error, trouble }) {
    if (trouble && !activity && !waitingFor)
        return [createIcon("warning"), createElement("span", { class: "detail-text end-summary" }, trouble)];
    if (waitingFor || error)
        return [createElement("span", { class: "detail-text" }, ...createPathSpans(waitingFor ?? error ?? ""))];
    if (!activity) return [];
    return [
        createIcon(activity),
        createElement(
            "span",
            { class: activityLabel ? "activity-name has-label" : "activity-name" },
            formatStatus(activity),
        ),
        activityLabel &&
            createElement(
                activity === "delegating" ? "span" : "code",
                { class: "detail-text" },
                ...createPathSpans(activityLabel),
            ),
    ];
}

/** The element of one card. A click on it opens the run's details panel. */
export class CardView {
    #app;
    #avatar = new Avatar();
    #nameButton;
    #badges = createElement("span", { class: "badges" });
    #status = createElement("span", { class: "status" });
    #role = createElement("p", { class: "role" });
    #task = createElement("p", { class: "task" });
    #activity = createElement("p", { class: "activity" });
    #modelName = createElement("span", { class: "model" });
    #elapsedTime = createElement("span", { class: "elapsed-time" });
    #usage = createElement("span", { class: "usage" });
    /** @type {Card | undefined} */
    #renderedCard;
    /** @type {string | undefined} */
    #renderedRequestKey;

    /**
     * @param {App} app
     * @param {string} instanceId
     */
    constructor(app, instanceId) {
        this.#app = app;
        this.#nameButton = createButton({ class: "name", "aria-haspopup": "dialog" }, () => openRunPanel(instanceId));
        this.element = createElement(
            "li",
            { class: "card", "data-instance-id": instanceId },
            this.#avatar.element,
            createElement("div", { class: "title" }, this.#nameButton, this.#badges),
            createElement("div", { class: "subtitle" }, this.#role, this.#status),
            this.#task,
            this.#activity,
            createElement("p", { class: "card-metadata" }, this.#modelName, this.#elapsedTime, this.#usage),
        );
    }

    /**
     * Display `card`. If it is the same object as in the previous call, update only the times and badges.
     * @param {Card} card
     * @param {CardBadges} badges
     * @param {number} now in Unix seconds
     */
    render(card, badges, now) {
        const request = card.status === "waiting" ? findAnswerableRequest(this.#app.model, card.instanceId) : undefined;
        if (card !== this.#renderedCard || request?.key !== this.#renderedRequestKey) {
            this.#renderedCard = card;
            this.#renderedRequestKey = request?.key;
            this.#renderFields(card, request);
        }
        const inactivity = formatInactivity(card, now);
        setAttribute(this.element, "data-inactive", inactivity ? "" : null);
        setText(this.#elapsedTime, formatElapsedTime(card, now));
        renderIfChanged(this.#status, inactivity || card.status, () =>
            inactivity ? [createIcon("clock"), createElement("span", {}, inactivity)] : createStatusLabel(card.status),
        );
        renderIfChanged(this.#badges, [badges, card.runNumber, card.runCount, card.foldedFailures], () =>
            createBadges(card, badges),
        );
    }

    /** @type {(card: Card, request: AttentionItem | undefined) => void} */
    #renderFields(card, request) {
        const { status, activity, activityLabel, waitingFor, error, trouble, taskSummary, endedAt } = card;
        const isLive = isLiveRun(card);
        this.#avatar.render(getRunAvatarState(card));
        setAttribute(this.element, "data-status", status);
        setAttribute(this.element, "data-activity", activity);
        setAttribute(this.element, "data-trouble", trouble && (isLive ? "live" : "ended"));
        setText(this.#nameButton, card.displayName);
        const tooltipLines = [card.displayName, taskSummary, trouble, waitingFor ?? error ?? activityLabel];
        setAttribute(this.#nameButton, "title", tooltipLines.filter(Boolean).join("\n"));
        setText(this.#role, joinParts(card.parentName && `↳ for ${card.parentName}`, card.role ?? card.agentType));
        // The trouble of a live run replaces its task, so that the activity row still shows the current activity.
        setText(this.#task, (isLive && trouble) || (taskSummary ?? card.description));
        const dependencies = [activity, activityLabel, waitingFor, error, trouble, status, endedAt, request?.key];
        renderIfChanged(this.#activity, dependencies, () => {
            if (isLive || trouble) return [...createActivityContent(card), createAnswerButton(this.#app, request)];
            const summary = joinParts(`${formatStatus(status)} at ${formatTimestamp(endedAt)}`, error);
            return [createElement("span", { class: "detail-text end-summary" }, summary)];
        });
        setText(this.#modelName, card.model);
        setText(
            this.#usage,
            joinParts(
                formatCount(card.toolCalls, "tool"),
                card.tokens && `${formatNumber(card.tokens)} tok`,
                card.credits && `${formatCredits(card.credits)} cr`,
            ),
        );
    }
}

/** @type {(card: Card, badges: CardBadges) => Child[]} */
function createBadges({ runNumber, runCount, foldedFailures }, { hasSiblingCard, hasCollision, unreadMessageCount }) {
    return [
        hasSiblingCard &&
            createElement("span", { class: "badge", title: `Run ${runNumber} of ${runCount}` }, `#${runNumber}`),
        !hasSiblingCard && runCount > 1 && createElement("span", { class: "badge" }, formatCount(runCount, "run")),
        foldedFailures > 0 &&
            createCountBadge("failed", foldedFailures, `${formatCount(foldedFailures, "earlier run")} failed`),
        unreadMessageCount > 0 &&
            createCountBadge("mail", unreadMessageCount, `${formatCount(unreadMessageCount, "message")} to read`),
        hasCollision &&
            createElement(
                "span",
                { class: "badge collision", role: "img", "aria-label": "Collides with another run" },
                createIcon("warning"),
            ),
    ];
}

/** @type {(iconName: string, count: number, label: string) => HTMLElement} */
const createCountBadge = (iconName, count, label) =>
    createElement("span", { class: "badge", role: "img", "aria-label": label }, createIcon(iconName), String(count));
