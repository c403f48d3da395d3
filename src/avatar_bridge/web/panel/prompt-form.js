// The panel's footer for the main agent: sends a prompt, and interrupts the current turn.
import { UnlockForm } from "../components/unlock-form.js";
import { createButton, createElement, setText, setVisible, submitOnEnter } from "../lib/dom.js";
import { formatReplyError } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";

/**
 * @import {App} from "../state/app.js"
 * @import {Reply} from "../wire.js"
 */

/** @param {Partial<Reply>} reply */
function formatInterruptResult({ interrupted }) {
    if (!interrupted?.isQueueKept)
        return "Interrupted. Runs go on, and any queued prompt was deleted: restart this Copilot to update its extension.";
    const { stoppedRuns, unstoppedRuns } = interrupted;
    const sentences = [
        "Interrupted.",
        stoppedRuns.length && `Stopped ${stoppedRuns.join(", ")}.`,
        unstoppedRuns.length && `Could not stop ${unstoppedRuns.join(", ")}.`,
        "Background runs go on. Queued prompts run next, unless a slash command is queued before them.",
    ];
    return sentences.filter(Boolean).join(" ");
}

/** Keeps one draft for each session. Interrupting requires an unlocked page. */
export class PromptForm {
    #app;
    #unlockForm;
    #logId = "";
    /** @type {string | null} */
    #currentTask = null;
    /** @type {Map<string, string>} */
    #draftsByLogId = new Map();
    /** Whether the status message is about a prompt, and so is obsolete once the next turn starts. */
    #isPromptStatus = false;
    #textArea = createElement("textarea", { rows: 2, required: "", "aria-label": "Prompt" });
    #sendButton = createElement("button", { class: "primary-button" }, "Send");
    #statusMessage = createElement("p", { class: "hint", role: "status" });
    #interruptButton = createButton(
        { class: "secondary-button" },
        () => this.#sendRequest({ type: "interrupt" }, formatInterruptResult),
        createIcon("cancelled"),
        "Interrupt this turn",
    );
    element = createElement("footer", { class: "prompt-form" });

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        this.#unlockForm = new UnlockForm(app);
        const form = createElement("form", {}, this.#textArea, this.#sendButton);
        submitOnEnter(form, this.#textArea, () => this.#sendPrompt());
        this.element.append(
            this.#unlockForm.element,
            form,
            this.#statusMessage,
            createElement("div", { class: "stop-controls" }, this.#interruptButton),
        );
    }

    /**
     * Display the form if `isMainAgentPanel` is true and the session accepts commands.
     * @param {boolean} isMainAgentPanel
     */
    render(isMainAgentPanel) {
        const { session, logs, connectionStatus } = this.#app.model;
        setVisible(this.element, isMainAgentPanel && session?.canAct && connectionStatus !== "disconnected");
        if (!isMainAgentPanel || !session?.logId) return;
        if (session.logId !== this.#logId) {
            this.#draftsByLogId.set(this.#logId, this.#textArea.value);
            this.#logId = session.logId;
            this.#textArea.value = this.#draftsByLogId.get(session.logId) ?? "";
            setText(this.#statusMessage, "");
        }
        if (session.task !== this.#currentTask && this.#isPromptStatus) setText(this.#statusMessage, "");
        this.#currentTask = session.task;
        this.#textArea.placeholder = `Prompt ${session.agentName}`;
        const log = logs?.find(({ logId }) => logId === session.logId);
        this.#unlockForm.render(
            log,
            "While this page is locked, it cannot interrupt, and a prompt is marked as sent with avatar-bridge.",
        );
        setVisible(this.#interruptButton, session.state === "working" && this.#app.unlockState.isUnlocked);
    }

    async #sendPrompt() {
        const text = this.#textArea.value;
        if (this.#sendButton.disabled || !text.trim()) return;
        const confirmation =
            this.#app.model.session?.state === "idle" ? "Sent." : "Sent. It is read when this turn ends.";
        this.#sendButton.disabled = true;
        const isSent = await this.#sendRequest({ type: "prompt", text }, () => confirmation);
        this.#sendButton.disabled = false;
        if (isSent && this.#textArea.value === text) this.#textArea.value = "";
    }

    /**
     * Display the result of `request`, and return whether it succeeded.
     * @param {Record<string, unknown>} request
     * @param {(reply: Partial<Reply>) => string} formatSuccess
     */
    async #sendRequest(request, formatSuccess) {
        const reply = await this.#app.connection.sendRequest({ ...request, logId: this.#logId });
        this.#isPromptStatus = request.type === "prompt";
        setText(this.#statusMessage, formatReplyError(reply) || formatSuccess(reply));
        return !reply.error;
    }
}
