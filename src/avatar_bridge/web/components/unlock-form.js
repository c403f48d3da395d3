// The form that unlocks the page: Copilot's terminal displays a code, and the user enters it here.
import { createButton, createElement, setText, setVisible } from "../lib/dom.js";
import { formatReplyError } from "../lib/format.js";

/**
 * @import {App} from "../state/app.js"
 * @import {LogEntry} from "../wire.js"
 */

/** Requests a code and submits it. It is hidden while the page is unlocked. */
export class UnlockForm {
    #app;
    #logId = "";
    #terminalName = "";
    #reason = createElement("span");
    #unlockButton = createButton({ class: "primary-button" }, () => this.#requestCode(), "Unlock");
    #codeInput = createElement("input", {
        "aria-label": "Code",
        autocomplete: "off",
        spellcheck: "false",
        size: 10,
        required: "",
    });
    #form = createElement(
        "form",
        { hidden: "" },
        this.#codeInput,
        createElement("button", { class: "primary-button" }, "Enter the code"),
    );
    #statusMessage = createElement("p", { role: "status" });
    element = createElement(
        "div",
        { class: "unlock-form" },
        this.#reason,
        this.#unlockButton,
        this.#statusMessage,
        this.#form,
    );

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        this.#form.onsubmit = async (event) => {
            event.preventDefault();
            const error = await app.unlockState.submitCode(this.#codeInput.value);
            this.#codeInput.value = "";
            setText(this.#statusMessage, formatReplyError({ error }));
            setVisible(this.#form, error);
        };
    }

    /**
     * Show or hide the form.
     * @param {LogEntry | undefined} log the session whose terminal displays the code
     * @param {string} reason the text that explains why to unlock; "" hides the form
     */
    render(log, reason) {
        this.#logId = log?.logId ?? "";
        this.#terminalName = log?.terminalName ?? "";
        setVisible(this.element, reason && log?.terminal && !this.#app.unlockState.isUnlocked);
        setText(this.#reason, reason);
    }

    async #requestCode() {
        const reply = await this.#app.connection.sendRequest({ type: "showCode", logId: this.#logId });
        setText(
            this.#statusMessage,
            formatReplyError(reply) || `Type the code that Copilot shows in ${this.#terminalName}.`,
        );
        setVisible(this.#form, !reply.error);
        this.#codeInput.focus();
    }
}
