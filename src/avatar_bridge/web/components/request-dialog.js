// The modal dialog that displays one request and sends the user's answer. Another request never replaces it.
import { createButton, createElement, getElement, renderIfChanged, setText, setVisible } from "../lib/dom.js";
import { formatReplyError, formatTerminal, getBaseName, joinParts } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { getAttentionQueue } from "../state/attention.js";
import { deleteDraft, listDrafts, saveDraft } from "../state/drafts.js";
import { createFieldControl } from "./form-fields.js";
import { createMarkdown } from "./markdown.js";
import { UnlockForm } from "./unlock-form.js";
import { createCodeBlock, createDisclosure } from "./widgets.js";

/**
 * @import {App} from "../state/app.js"
 * @import {AttentionItem} from "../state/attention.js"
 * @import {DialogPart, DialogView} from "../wire.js"
 * @import {FieldControl} from "./form-fields.js"
 */

/**
 * @typedef {object} DialogState
 * @property {AttentionItem} item
 * @property {DialogView} [view] set by the first successful lookup
 * @property {FieldControl[]} controls
 * @property {string} [queueSignature] the session's pending requests when this one was last checked
 * @property {boolean} [isSending]
 * @property {boolean} [hasLookupFailed]
 */

const IME_KEY_CODE = 229; // Safari ends a composition before its last keydown, so `isComposing` is false there

/**
 * Create the button that opens the dialog for `request`. Return undefined if there is no request.
 * @param {App} app
 * @param {AttentionItem | undefined} request
 */
export const createAnswerButton = (app, request) =>
    request &&
    createButton(
        { class: "primary-button answer-button", "aria-haspopup": "dialog", "data-focus-key": `answer ${request.key}` },
        () => app.openRequestDialog(request),
        "Answer",
    );

/** Looks up a request, renders its form, and saves the user's input as a draft until it is sent. */
export class RequestDialog {
    #app;
    #dialog = /** @type {HTMLDialogElement} */ (getElement("request-dialog"));
    #title = createElement("h2", { id: "request-dialog-title", tabindex: -1 });
    #location = createElement("p", { class: "location" });
    #parts = createElement("div", { class: "request-parts" });
    #form = createElement("fieldset", { class: "form" });
    #choiceButtons = createElement("fieldset", { class: "choice-buttons" });
    #unsentDrafts = createElement("div", { class: "unsent-drafts" });
    #statusMessage = createElement("p", { class: "status-message", role: "alert" });
    #unlockForm;
    /** @type {DialogState | undefined} */
    #state;

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        this.#unlockForm = new UnlockForm(app);
        const closeButton = createButton(
            { class: "icon-button", "aria-label": "Close" },
            () => this.#dialog.close(),
            createIcon("close"),
        );
        const header = createElement("header", {}, createElement("div", {}, this.#title, this.#location), closeButton);
        // The choices come last, so that the user scrolls past the entire request before answering.
        this.#dialog.append(
            header,
            this.#parts,
            this.#unsentDrafts,
            this.#unlockForm.element,
            this.#form,
            this.#statusMessage,
        );
        this.#dialog.onkeydown = (event) => event.stopPropagation();
        this.#form.oninput = this.#form.onclick = () => this.#saveDraft();
        this.#form.onkeydown = (event) => this.#sendOnEnter(event);
    }

    /**
     * Show the dialog for the request `item`.
     * @param {AttentionItem} item
     */
    openRequest(item) {
        this.#state = { item, controls: [] };
        const { who: agent, log } = item;
        setText(this.#title, `${agent.name} needs you`);
        setText(this.#location, joinParts(getBaseName(log?.cwd), log?.branch, `terminal ${formatTerminal(log)}`));
        for (const element of [this.#parts, this.#form, this.#statusMessage]) element.replaceChildren();
        setVisible(this.#form, false);
        this.#dialog.showModal();
        this.#title.focus();
        this.render();
    }

    /** Update the dialog if it is open, and look up the request again if it may have been closed. */
    render() {
        const state = this.#state;
        if (!state || !this.#dialog.open) return;
        const { model, unlockState } = this.#app;
        const { item, view, isSending, hasLookupFailed } = state;
        const logId = item.log?.logId;
        const pendingIds = getAttentionQueue(model)
            .filter(({ log, requestId }) => log?.logId === logId && requestId)
            .map(({ requestId }) => requestId);
        const terminal = model.logs?.find((log) => log.logId === logId)?.terminal;
        const queueSignature = JSON.stringify([model.connectionStatus, terminal, pendingIds]);
        const isPending = pendingIds.some((id) => id === item.requestId || id === view?.requestId);
        if (view && isPending && !hasLookupFailed) state.queueSignature = queueSignature;
        else if (!isSending && state.queueSignature !== queueSignature) this.#lookUpRequest(state, queueSignature);
        const canAnswer = !!view?.choices.length && !hasLookupFailed;
        this.#unlockForm.render(item.log, canAnswer ? "Unlock this page to answer here." : "");
        // The fields are never hidden again or disabled: they would lose the focus, and with it the next keystrokes.
        if (view?.choices.length && (unlockState.isUnlocked || hasLookupFailed)) setVisible(this.#form, true);
        this.#choiceButtons.disabled = !canAnswer || !!isSending || !unlockState.isUnlocked;
        this.#renderUnsentDrafts(logId, [...pendingIds, view?.requestId ?? item.requestId]);
    }

    /**
     * Query Copilot for the request. The queue is not authoritative: it is empty just after a restart of the sidecar.
     * @type {(state: DialogState, queueSignature: string) => Promise<void>}
     */
    async #lookUpRequest(state, queueSignature) {
        state.queueSignature = queueSignature;
        const logId = state.item.log?.logId;
        const requestId = state.view?.requestId ?? state.item.requestId;
        const { dialog, error } = await this.#app.connection.sendRequest({ type: "look", logId, requestId });
        if (state !== this.#state || state.queueSignature !== queueSignature) return;
        if (!dialog) setText(this.#statusMessage, `It cannot be ${state.view ? "answered" : "shown"}: ${error}.`);
        else if (state.hasLookupFailed || !state.view) setText(this.#statusMessage, dialog.barred);
        state.hasLookupFailed = !dialog;
        if (dialog && !state.view) this.#renderRequest(state, dialog);
        this.render();
    }

    /** @type {(state: DialogState, view: DialogView) => void} */
    #renderRequest(state, view) {
        state.view = view;
        const { title, parts, fields, choices, note, requestId, defaultChoice } = view;
        setText(this.#title, `${state.item.who.name} ${title}`);
        this.#parts.replaceChildren(...parts.map(createPartSection));
        const draft = listDrafts(state.item.log?.logId).find(({ requestIds }) => requestIds[0] === requestId);
        state.controls = fields.map((field, index) => createFieldControl(field, index, draft?.fields[field.name]));
        this.#choiceButtons.replaceChildren(
            ...choices.map(({ value, label }, index) =>
                createButton(
                    { class: index === choices.length - 1 ? "primary-button" : "secondary-button" },
                    () => this.#sendAnswer(value),
                    label,
                ),
            ),
        );
        this.#form.replaceChildren(...state.controls.map(({ element }) => element));
        const defaultLabel = choices.find(({ value }) => value === defaultChoice)?.label;
        if (defaultLabel && this.#form.querySelector("textarea"))
            this.#form.append(createElement("p", { class: "help" }, `Enter: ${defaultLabel}. Shift+Enter: new line.`));
        if (note) this.#form.append(createElement("p", { class: "note" }, note));
        this.#form.append(this.#choiceButtons);
    }

    /**
     * Display the text that was typed for requests which have since closed, so that the user can copy it.
     * @type {(logId: string | undefined, pendingIds: (string | null)[]) => void}
     */
    #renderUnsentDrafts(logId, pendingIds) {
        const drafts = listDrafts(logId).filter(({ requestIds }) => !requestIds.some((id) => pendingIds.includes(id)));
        const texts = drafts.flatMap(({ fields }) => Object.values(fields).map(({ text }) => text)).filter(Boolean);
        const discardDrafts = () => {
            for (const { requestIds } of drafts) deleteDraft(logId, requestIds[0]);
            this.render();
        };
        const createContent = () => [
            ...texts.map(createCodeBlock),
            createButton({ class: "secondary-button" }, discardDrafts, "Discard"),
        ];
        setVisible(this.#unsentDrafts, texts.length);
        renderIfChanged(this.#unsentDrafts, [logId, texts], () => [
            createDisclosure(["Unsent text for an earlier request"], createContent),
        ]);
    }

    #saveDraft() {
        const state = this.#state;
        if (!state?.view?.fields.length) return;
        const { item, view, controls } = state;
        const fields = Object.fromEntries(view.fields.map(({ name }, index) => [name, controls[index].getState()]));
        saveDraft({ logId: item.log?.logId, requestIds: [view.requestId, item.requestId], fields });
    }

    /** @param {KeyboardEvent} event */
    #sendOnEnter(event) {
        const { target, key, shiftKey, repeat, isComposing, keyCode } = event;
        const choice = this.#state?.view?.defaultChoice;
        if (!choice || key !== "Enter" || shiftKey || isComposing || keyCode === IME_KEY_CODE) return;
        if (!(target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement)) return;
        event.preventDefault();
        const hasValue = target.matches("[type=radio], [type=checkbox]")
            ? target.matches(":checked")
            : target.value.trim();
        if (!hasValue || repeat || this.#choiceButtons.disabled) return;
        target.oninput?.(new InputEvent("input")); // a custom answer then deselects the options
        this.#sendAnswer(choice);
    }

    /** @param {string} choice */
    async #sendAnswer(choice) {
        const state = this.#state;
        if (!state?.view || state.isSending) return;
        state.isSending = true;
        this.render();
        const { fields, requestId } = state.view;
        const logId = state.item.log?.logId;
        const values = Object.fromEntries(fields.map(({ name }, index) => [name, state.controls[index].getValue()]));
        const reply = await this.#app.connection.sendRequest({ type: "answer", logId, requestId, choice, values });
        state.isSending = false;
        if (!reply.error) deleteDraft(logId, requestId);
        if (state !== this.#state) return;
        if (reply.error) setText(this.#statusMessage, formatReplyError(reply));
        else this.#dialog.close();
        this.render();
    }
}

/** @param {DialogPart} part */
function createPartSection({ label, text, look: format, markdown }) {
    if (markdown) {
        // Markdown can contain text that is not rendered, such as a link's title.
        const source = createDisclosure([`${label} as plain text`], () => [createCodeBlock(text)]);
        return createElement("section", {}, createElement("h3", {}, label), createMarkdown(markdown), source);
    }
    const lines = text.split("\n");
    const heading = format === "code" && lines.length > 1 ? `${label}, ${lines.length} lines` : label;
    const rows = lines.map((line) =>
        createElement("span", { "data-diff-marker": format === "diff" ? line[0] : null }, line),
    );
    return createElement(
        "section",
        { "data-format": format },
        createElement("h3", {}, heading),
        createElement("p", {}, ...rows),
    );
}
