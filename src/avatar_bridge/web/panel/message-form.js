// The panel's footer for a run or a member: sends a message to the agent, and stops the run.
import { createMessageRow } from "../components/message-row.js";
import { createButton, createElement, renderIfChanged, setText, setVisible, submitOnEnter } from "../lib/dom.js";
import { formatReplyError } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";

/** @import {App} from "../state/app.js" */

/**
 * @typedef {object} Recipient
 * @property {string} name
 * @property {string | null} agentUuid
 * @property {string} [instanceId] absent for a member without a run
 * @property {boolean} isLive
 * @property {boolean} [isNested] whether another run started this run
 */

/**
 * @typedef {object} MessageDraft
 * @property {string} text
 * @property {Recipient | undefined} recipient the panel's recipient when the user began to type
 */

const MAX_LISTED_MESSAGE_COUNT = 6;
const MAX_MESSAGE_LENGTH = 16_000;

/**
 * Return a hint if `draft` will not reach the live run that the panel displays, and "" otherwise.
 * @param {MessageDraft} draft
 * @param {Recipient} displayed
 */
function getRecipientHint({ text, recipient }, displayed) {
    if (displayed.isNested && displayed.isLive) return "Copilot passes no messages to a run that another run started.";
    if (!text || !recipient) return "";
    if (!recipient.isLive) return `For the next run of ${recipient.name} in this work tree.`;
    return displayed.isLive && displayed.instanceId === recipient.instanceId
        ? ""
        : "The run that this was written for has ended.";
}

/**
 * Return the `aim` field of a `send` request.
 * @param {Recipient} recipient
 */
function getDeliveryTarget({ isLive, instanceId }) {
    if (!isLive) return "nextRun";
    return instanceId ? "run" : "agent";
}

/** Lists the recipient's latest messages, and keeps one draft for each session and panel. */
export class MessageForm {
    #app;
    /** @type {Recipient | undefined} */
    #recipient;
    /** By log id and panel id. @type {Map<string, MessageDraft>} */
    #drafts = new Map();
    /** @type {MessageDraft} */
    #draft = { text: "", recipient: undefined };
    #isConfirmingStop = false;
    #messageList = createElement("div", { class: "messages" });
    #textArea = createElement("textarea", { rows: 2, required: "", "aria-label": "Message" });
    #sendButton = createElement("button", { class: "primary-button" }, "Send");
    #form = createElement("form", {}, this.#textArea, this.#sendButton);
    #hint = createElement("p", { class: "hint" });
    #errorMessage = createElement("p", { class: "error-message", role: "alert" });
    #stopControls = createElement("div", { class: "stop-controls" });
    element = createElement(
        "footer",
        { class: "message-form" },
        this.#messageList,
        this.#hint,
        this.#form,
        this.#errorMessage,
        this.#stopControls,
    );

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        submitOnEnter(this.#form, this.#textArea, () => this.#sendMessage());
        this.#textArea.oninput = () => {
            this.#draft.text = this.#textArea.value;
            app.scheduleRender();
        };
    }

    /**
     * Display the form for `recipient`. Hide it if there is none, or if the session accepts no commands.
     * @param {string} panelId
     * @param {Recipient | undefined} recipient
     */
    render(panelId, recipient) {
        const { session, connectionStatus, messages } = this.#app.model;
        const draftKey = `${session?.logId} ${panelId}`;
        const draft = this.#drafts.get(draftKey) ?? { text: "", recipient };
        if (draft !== this.#draft) {
            this.#draft = draft;
            this.#drafts.set(draftKey, draft);
            this.#textArea.value = draft.text;
            setText(this.#errorMessage, "");
        }
        if (recipient?.instanceId !== this.#recipient?.instanceId) this.#isConfirmingStop = false;
        if (!draft.text) draft.recipient = recipient;
        this.#recipient = recipient;
        const canStop = !!recipient?.instanceId && recipient.isLive;
        setVisible(
            this.element,
            session?.canAct && connectionStatus !== "disconnected" && (recipient?.agentUuid || canStop),
        );
        if (!recipient) return;
        const { name, agentUuid, isLive, isNested } = recipient;
        setVisible(this.#form, agentUuid && !(isNested && isLive));
        setText(this.#hint, agentUuid && getRecipientHint(draft, recipient));
        this.#textArea.placeholder = isLive ? `Message ${name}` : `Leave a message for the next run of ${name}`;
        const listedMessages = messages
            .filter((message) => message.toAgentUuid === agentUuid)
            .slice(-MAX_LISTED_MESSAGE_COUNT);
        renderIfChanged(this.#messageList, listedMessages, () =>
            listedMessages.map((message) => createMessageRow(message, this.#app)),
        );
        renderIfChanged(this.#stopControls, [canStop, this.#isConfirmingStop, name], () =>
            canStop ? this.#createStopControls(name) : [],
        );
    }

    /** @param {string} agentName */
    #createStopControls(agentName) {
        const setConfirming = (/** @type {boolean} */ isConfirming) => {
            this.#isConfirmingStop = isConfirming;
            this.#app.scheduleRender();
        };
        const attributes = { class: "secondary-button", "data-focus-key": "stop" };
        if (!this.#isConfirmingStop)
            return [createButton(attributes, () => setConfirming(true), createIcon("cancelled"), "Stop this run")];
        const stopRun = () => {
            setConfirming(false);
            this.#sendRequest({ type: "stop", instanceId: this.#recipient?.instanceId });
        };
        return [
            createButton(attributes, () => setConfirming(false), "Keep going"),
            createElement("span", {}, `Stop ${agentName} in mid-task?`),
            createButton({ class: "danger-button" }, stopRun, "Yes, stop"),
        ];
    }

    async #sendMessage() {
        const draft = this.#draft;
        const { recipient, text } = draft;
        if (!recipient || this.#sendButton.disabled || !text.trim()) return;
        if (text.length > MAX_MESSAGE_LENGTH)
            return setText(
                this.#errorMessage,
                `A message can have ${MAX_MESSAGE_LENGTH} characters; this one has ${text.length}.`,
            );
        this.#sendButton.disabled = true;
        const isSent = await this.#sendRequest({
            type: "send",
            text,
            ...(recipient.instanceId ? { instanceId: recipient.instanceId } : { to: recipient.agentUuid }),
            aim: getDeliveryTarget(recipient),
        });
        this.#sendButton.disabled = false;
        if (isSent && draft.text === text) draft.text = "";
        if (draft === this.#draft) {
            this.#textArea.value = draft.text;
            draft.recipient = this.#recipient;
        }
        this.#app.scheduleRender();
    }

    /**
     * Display the error of the reply, and return whether `request` succeeded.
     * @param {Record<string, unknown>} request
     */
    async #sendRequest(request) {
        const reply = await this.#app.connection.sendRequest(request);
        setText(this.#errorMessage, formatReplyError(reply));
        return !reply.error;
    }
}
