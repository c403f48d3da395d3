// The details panel for the subject in route parameter `panel`: a run, the main agent, or a team member.
import { Avatar, getMainAgentAvatarState, getRunAvatarState } from "../components/avatar/avatar.js";
import { createAnswerButton } from "../components/request-dialog.js";
import { createStatusLabel } from "../components/widgets.js";
import {
    createButton,
    createElement,
    getElement,
    reconcileChildren,
    renderIfChanged,
    setAttribute,
    setText,
} from "../lib/dom.js";
import { joinParts } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { getRouteParameter } from "../lib/route.js";
import { ThrottledFetch } from "../lib/throttled-fetch.js";
import { findAnswerableRequest } from "../state/attention.js";
import { isPlaceholderSession } from "../state/empty-states.js";
import { HistoryQuery } from "../state/history-query.js";
import { isLiveRun } from "../state/model.js";
import { closePanel, getMemberPanelId } from "../state/panel-route.js";
import { MessageForm } from "./message-form.js";
import { SessionOverview } from "./overview.js";
import { PromptForm } from "./prompt-form.js";
import { buildMainAgentSections, buildMemberSections, buildRunSections } from "./sections.js";
import { Transcript } from "./transcript.js";

/**
 * @import {AvatarState} from "../components/avatar/avatar.js"
 * @import {App} from "../state/app.js"
 * @import {MemberView, Reply, SessionMessage} from "../wire.js"
 * @import {Recipient} from "./message-form.js"
 * @import {Section} from "./sections.js"
 */

const NAVIGABLE_SECTION_TITLES = ["Todos", "Plan", "Turns", "Decisions", "Conversation", "Changes", "Tool calls"];
const FETCH_INTERVAL_MS = 250;

/** Opens and closes with the route, and displays its subject's header, sections and forms. */
export class DetailsPanel {
    #app;
    #dialog = /** @type {HTMLDialogElement} */ (getElement("details-panel"));
    #avatar = new Avatar();
    #name = createElement("h2", { id: "details-name" });
    #role = createElement("p", { class: "role" });
    #status = createElement("span", { class: "status" });
    #body = createElement("div", { class: "panel-body", tabindex: 0, role: "group", "aria-label": "Details" });
    #requestActions = createElement("div", { class: "request" });
    #navigation = createElement("nav", { "aria-label": "Sections" });
    /** @type {Transcript | undefined} */
    #transcript;
    /** @type {SessionOverview | undefined} */
    #overview;
    #historyQuery;
    #messageForm;
    #promptForm;
    /** @type {Map<string, HTMLElement>} */
    #sectionsByTitle = new Map();
    #panelId = "";
    /**
     * The displayed run: "" for the main agent, and undefined for a member without a run.
     * @type {string | undefined}
     */
    #instanceId;
    #scrolledCallKey = "";
    /** @type {Partial<Reply>} */
    #detailsReply = {};
    /** @type {Element | null} */
    #previousFocus = null;
    #throttledFetch = new ThrottledFetch(FETCH_INTERVAL_MS, () => this.#fetchDetails());

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        this.#historyQuery = new HistoryQuery(app);
        this.#messageForm = new MessageForm(app);
        this.#promptForm = new PromptForm(app);
        const closeButton = createButton(
            { class: "icon-button", "aria-label": "Close" },
            () => closePanel("push"),
            createIcon("close"),
        );
        const summary = createElement("div", {}, this.#name, this.#role, this.#status);
        this.#dialog.append(
            createElement("header", {}, this.#avatar.element, summary, closeButton),
            this.#requestActions,
            this.#navigation,
            this.#body,
            this.#messageForm.element,
            this.#promptForm.element,
        );
        addEventListener("keydown", (event) => event.key === "Escape" && closePanel("push"));
    }

    /** Update the panel from the route and the model, and request the data that it lacks. */
    render() {
        const { model } = this.#app;
        const { session } = model;
        const panelId =
            session && !isPlaceholderSession(session) && !model.isHomeRoute ? getRouteParameter("panel") : "";
        const hasPanelChanged = panelId !== this.#panelId;
        this.#panelId = panelId;
        if (!session || !panelId) {
            if (hasPanelChanged) this.#closeDialog();
            return;
        }
        const member = session.members.find((member) => panelId === getMemberPanelId(member));
        let instanceId;
        if (panelId === "main") instanceId = "";
        else if (panelId.startsWith("run:")) instanceId = panelId.slice("run:".length);
        else if (member) instanceId = this.#findMemberRun(member)?.instanceId;
        else if (session.loading === null) return closePanel("replace");
        if (instanceId !== this.#instanceId || hasPanelChanged) this.#selectRun(instanceId);
        if (model.connectionStatus === "open" && session.loading === null) {
            const version = String(model.revision);
            this.#throttledFetch.requestVersion(version);
            this.#transcript?.refreshData(version, Number(getRouteParameter("call")) || 0);
            this.#overview?.refreshData(version);
        }
        this.#renderSubject(session, member);
        this.#promptForm.render(instanceId === "");
        const request = instanceId === undefined ? undefined : findAnswerableRequest(model, instanceId);
        renderIfChanged(this.#requestActions, request?.key, () => [createAnswerButton(this.#app, request)]);
        if (hasPanelChanged) this.#openDialog();
        this.#highlightCall();
    }

    /**
     * Return the displayed run of `member` while it is live, else the latest live run, else the latest run.
     * @param {MemberView} member
     */
    #findMemberRun({ stableIdentityKey }) {
        const cards = this.#app.model.sortedCards.filter((card) => card.stableIdentityKey === stableIdentityKey);
        const displayedCard = cards.find((card) => card.instanceId === this.#instanceId && isLiveRun(card));
        return displayedCard ?? cards.findLast(isLiveRun) ?? cards.at(-1);
    }

    /** @param {string | undefined} instanceId */
    #selectRun(instanceId) {
        this.#instanceId = instanceId;
        this.#detailsReply = {};
        this.#transcript = instanceId === undefined ? undefined : new Transcript(this.#app, instanceId);
        this.#overview = instanceId === "" ? new SessionOverview(this.#app) : undefined;
        this.#historyQuery = new HistoryQuery(this.#app);
        this.#sectionsByTitle.clear();
        this.#fetchDetails();
    }

    /**
     * @param {SessionMessage} session
     * @param {MemberView | undefined} member
     */
    #renderSubject(session, member) {
        const { model } = this.#app;
        const instanceId = this.#instanceId;
        const card = (instanceId && model.cards.get(instanceId)) || this.#detailsReply.details?.card;
        const transcriptSections = [...(this.#overview?.sections ?? []), ...(this.#transcript?.sections ?? [])];
        /** @type {Recipient | undefined} */
        let recipient;
        if (card) {
            const { displayName: name, agentUuid } = card;
            this.#renderHeader(name, joinParts(card.role, card.description), card.status, getRunAvatarState(card));
            this.#renderSections(buildRunSections(card, this.#detailsReply, transcriptSections, model));
            recipient = { name, agentUuid, instanceId, isLive: isLiveRun(card), isNested: !!card.parentInstanceId };
        } else if (member) {
            const { displayName: name, agentUuid, role } = member;
            this.#renderHeader(name, role, "idle", { key: member.stableIdentityKey, role, pose: "idle" });
            if (session.hasHistory && agentUuid) this.#historyQuery.fetchIfDue({ agentUuid });
            this.#renderSections(buildMemberSections(this.#historyQuery, model));
            recipient = { name, agentUuid, isLive: member.live };
        } else if (instanceId === "") {
            this.#renderHeader(session.agentName, session.model, session.state, getMainAgentAvatarState(session));
            this.#renderSections(buildMainAgentSections(session, transcriptSections));
        } else {
            this.#renderHeader("Loading…", null, "idle", { key: instanceId ?? "", role: null, pose: "idle" });
            this.#renderSections([]);
        }
        this.#messageForm.render(this.#panelId, recipient);
    }

    /** Highlight the tool call in route parameter `call`, and scroll to it once. */
    #highlightCall() {
        const callNumber = getRouteParameter("call");
        const requestedRow = this.#body.querySelector(`[data-call="${Number(callNumber)}"]`);
        for (const row of this.#body.querySelectorAll("[aria-current]"))
            if (row !== requestedRow) row.removeAttribute("aria-current");
        if (!requestedRow) return;
        setAttribute(requestedRow, "aria-current", true);
        const callKey = `${this.#panelId} ${callNumber}`;
        if (callKey !== this.#scrolledCallKey) requestedRow.scrollIntoView({ block: "center" });
        this.#scrolledCallKey = callKey;
    }

    /** @type {(name: string, role: string | null, status: string, avatarState: AvatarState) => void} */
    #renderHeader(name, role, status, avatarState) {
        this.#avatar.render(avatarState);
        setText(this.#name, name);
        setText(this.#role, role);
        setAttribute(this.#dialog, "data-status", status);
        renderIfChanged(this.#status, status, () => createStatusLabel(status));
    }

    /** @param {Section[]} sections */
    #renderSections(sections) {
        const elements = sections.map(({ title, dependencies, createContent }) => {
            const element = this.#sectionsByTitle.get(title) ?? createElement("div");
            this.#sectionsByTitle.set(title, element);
            renderIfChanged(element, dependencies, () => [createElement("h3", {}, title), ...createContent()]);
            return element;
        });
        reconcileChildren(this.#body, elements);
        const titles = sections.map(({ title }) => title).filter((title) => NAVIGABLE_SECTION_TITLES.includes(title));
        /** @param {string} title */
        const createJumpButton = (title) =>
            createButton({ "data-focus-key": title }, () => this.#sectionsByTitle.get(title)?.scrollIntoView(), title);
        renderIfChanged(this.#navigation, titles, () => (titles.length > 1 ? titles.map(createJumpButton) : []));
    }

    async #fetchDetails() {
        const { model, connection, scheduleRender } = this.#app;
        const instanceId = this.#instanceId;
        if (!instanceId || !this.#panelId) return;
        const reply = await connection.sendRequest({ type: "details", instanceId });
        if (instanceId !== this.#instanceId) return;
        if (!reply.error) this.#detailsReply = reply;
        else if (reply.type === "reply" && model.session?.loading === null) closePanel("replace"); // no such run
        scheduleRender();
    }

    #openDialog() {
        if (!this.#dialog.contains(document.activeElement)) this.#previousFocus = document.activeElement;
        // Without `focusVisible`, WebKit draws a focus ring around the panel even after a click.
        const focusVisible = !!document.querySelector(":focus-visible");
        this.#dialog.show();
        this.#body.scrollTop = 0;
        this.#body.focus(/** @type {FocusOptions} */ ({ focusVisible }));
    }

    #closeDialog() {
        this.#scrolledCallKey = "";
        this.#transcript = this.#overview = undefined;
        this.#dialog.close();
        if (this.#previousFocus instanceof HTMLElement) this.#previousFocus.focus();
    }
}
