// The panel's list of a run's prompts and replies. Messages are immutable, so each is fetched and rendered once.
import { createMarkdown, getPlainText } from "../components/markdown.js";
import { createDisclosure } from "../components/widgets.js";
import { createButton, createElement, reconcileChildren } from "../lib/dom.js";
import { formatCount, formatTimestamp } from "../lib/format.js";

/** @import {MessageView, TranscriptView} from "../wire.js" */

const MAX_PREVIEW_LENGTH = 200;

/** Displays the loaded messages in order, with a button in place of each range that is not loaded. */
export class Conversation {
    element = createElement("div", { class: "conversation" });
    /** A sparse array, by message index. @type {HTMLElement[]} */
    #messageElements = [];
    #loadMessages;

    /** @param {(startIndex: number) => void} loadMessages */
    constructor(loadMessages) {
        this.#loadMessages = loadMessages;
    }

    /** The index after the last loaded message. */
    get endIndex() {
        return this.#messageElements.length;
    }

    /**
     * Add the messages of `transcript` to the displayed ones.
     * @param {TranscriptView} transcript
     */
    addMessages({ messages, messagesAtOnce: pageSize }) {
        if (!messages.length) return;
        for (const message of messages) this.#messageElements[message.index] ??= createMessageElement(message);
        /** @type {HTMLElement[]} */
        const children = [];
        let expectedIndex = 0;
        this.#messageElements.forEach((element, index) => {
            const missingCount = index - expectedIndex;
            const loadMissing = () => this.#loadMessages(index - Math.min(missingCount, pageSize));
            if (missingCount)
                children.push(
                    createButton(
                        { class: "secondary-button" },
                        loadMissing,
                        `Show more: ${formatCount(missingCount, "message")} in between`,
                    ),
                );
            children.push(element);
            expectedIndex = index + 1;
        });
        reconcileChildren(this.element, children);
    }
}

/** @param {MessageView} message */
function createMessageElement({ kind, at: timestamp, text, before, after }) {
    const attributes = { class: "transcript-message", "data-message-kind": kind };
    if (kind === "remark") {
        const preview = createElement("span", { class: "preview" }, getPlainText(text).slice(0, MAX_PREVIEW_LENGTH));
        return createElement(
            "div",
            attributes,
            createDisclosure([preview], () => [createMarkdown(text)]),
        );
    }
    return createElement(
        "div",
        attributes,
        createElement(
            "p",
            { class: "entry-header" },
            createElement("strong", {}, kind === "prompt" ? "Prompt" : "Answer"),
            timestamp && formatTimestamp(timestamp),
        ),
        before.length > 0 && createDisclosure(["Charter and set-up"], () => [createMarkdown(before)]),
        createMarkdown(text),
        after.length > 0 && createDisclosure(["Closing rules"], () => [createMarkdown(after)]),
    );
}
