// The section above the cards: the main agent, the session's totals and, if Squad is active, the team's members.
import {
    createButton,
    createElement,
    enableRovingTabIndex,
    getElement,
    renderIfChanged,
    setAttribute,
    setText,
    setVisible,
} from "../lib/dom.js";
import { formatCredits, formatNumber, joinParts } from "../lib/format.js";
import { StableOrder } from "../lib/stable-order.js";
import { findAnswerableRequest } from "../state/attention.js";
import { openMemberPanel, openRunPanel } from "../state/panel-route.js";
import { Avatar, getMainAgentAvatarState } from "./avatar/avatar.js";
import { createActivityContent } from "./card.js";
import { createReportButton } from "./report-button.js";
import { createAnswerButton } from "./request-dialog.js";
import { createDefinition, createStatusLabel } from "./widgets.js";

/**
 * @import {App} from "../state/app.js"
 * @import {MemberView, SessionMessage} from "../wire.js"
 */

// A larger team lists only its idle members. The live ones have cards.
const MAX_FULLY_LISTED_TEAM_SIZE = 8;
const MAX_REPLY_LENGTH = 300;

/** Displays the main agent's section. */
export class MainAgentView {
    #app;
    #element = getElement("main-agent");
    #avatar = new Avatar();
    #nameButton = createButton({ class: "name", "aria-haspopup": "dialog" }, () => openRunPanel(""));
    #status = createElement("span", { class: "status" });
    #modelName = createElement("span", { class: "model" });
    #task = createElement("p", { class: "task" });
    #activity = createElement("p", { class: "activity" });
    #lastReply = createElement("p", { class: "last-reply" });
    #totals = createElement("dl", { class: "totals" });
    #memberList = createElement("ul", { class: "team", "aria-label": "Team" });
    /** @type {StableOrder<MemberView>} */
    #memberOrder;
    #sessionGeneration = -1;
    #updateTabIndexes = enableRovingTabIndex(this.#memberList);

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        this.#memberOrder = new StableOrder(this.#memberList, (member) => member.stableIdentityKey, app.scheduleRender);
        const title = createElement("div", { class: "title" }, this.#nameButton, this.#status, this.#modelName);
        this.#element.append(
            this.#avatar.element,
            createElement("div", { class: "agent-summary" }, title, this.#task, this.#activity, this.#lastReply),
            this.#memberList,
            createElement("div", { class: "session-totals" }, this.#totals, createReportButton(app)),
        );
    }

    /** Update the section from the model, and hide it if there is no session. */
    render() {
        const { session, sessionGeneration } = this.#app.model;
        setVisible(this.#element, session);
        if (!session) return;
        if (sessionGeneration !== this.#sessionGeneration) this.#memberOrder.reset();
        this.#sessionGeneration = sessionGeneration;
        this.#renderAgent(session);
        this.#renderTotals(session);
        this.#renderTeam(session.squad.active ? session.members : []);
    }

    /** @param {SessionMessage} session */
    #renderAgent(session) {
        const { state, activity, activityLabel, waitingFor, error, trouble } = session;
        this.#avatar.render(getMainAgentAvatarState(session));
        setAttribute(this.#element, "data-status", state);
        setAttribute(this.#element, "data-activity", activity);
        setAttribute(this.#element, "data-trouble", trouble && (activity ? "live" : "ended"));
        setText(this.#nameButton, session.agentName);
        setText(this.#task, session.task);
        setText(this.#modelName, session.model);
        setText(this.#lastReply, (activity && trouble) || session.lastReply?.slice(0, MAX_REPLY_LENGTH));
        renderIfChanged(this.#status, state, () => createStatusLabel(state));
        const request = waitingFor ? findAnswerableRequest(this.#app.model, "") : undefined;
        renderIfChanged(this.#activity, [activity, activityLabel, waitingFor, error, trouble, request?.key], () => [
            ...createActivityContent(session),
            createAnswerButton(this.#app, request),
        ]);
    }

    /** @param {SessionMessage} session */
    #renderTotals({ totals, contextTokens, contextLimit }) {
        const contextPercent =
            contextTokens !== null && contextLimit ? Math.round((100 * contextTokens) / contextLimit) : undefined;
        renderIfChanged(this.#totals, [totals, contextPercent], () => [
            contextPercent !== undefined &&
                createDefinition(
                    "Context",
                    createElement("meter", {
                        max: 100,
                        high: 80,
                        optimum: 0,
                        value: contextPercent,
                        "aria-label": "Context used",
                    }),
                    `${contextPercent}%`,
                ),
            createDefinition("Runs", formatNumber(totals.runs)),
            createDefinition("Tools", formatNumber(totals.toolCalls)),
            totals.tokens !== null &&
                createDefinition("Tokens", (totals.partial ? "≥ " : "") + formatNumber(totals.tokens)),
            totals.credits !== null && createDefinition("Credits", formatCredits(totals.credits)),
        ]);
    }

    /** @param {MemberView[]} team */
    #renderTeam(team) {
        const members = this.#memberOrder
            .orderItems(team.length > MAX_FULLY_LISTED_TEAM_SIZE ? team.filter((member) => !member.live) : team)
            .map(({ item, key }) => team.find((member) => member.stableIdentityKey === key) ?? item);
        setVisible(this.#memberList, members.length);
        renderIfChanged(this.#memberList, members, () =>
            members.map((member) => createElement("li", {}, createMemberButton(member))),
        );
        this.#updateTabIndexes();
    }
}

/** @param {MemberView} member */
function createMemberButton(member) {
    const { stableIdentityKey: key, displayName, role, live: isLive } = member;
    const label = joinParts(displayName, role, isLive ? "at work" : "idle");
    return createButton(
        { "data-focus-key": key, "data-live": String(isLive), title: label, "aria-label": label },
        () => openMemberPanel(member),
        new Avatar().render({ key, role, pose: isLive ? "idle" : "ended" }),
        createElement("span", {}, displayName),
    );
}
