// The row that displays one message to an agent, and its delivery state.
import { createButton, createElement, setText } from "../lib/dom.js";
import { formatReplyError, formatTimestamp, getBaseName, joinParts } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";

/**
 * @import {App} from "../state/app.js"
 * @import {ListedSignal} from "../wire.js"
 */

const STATE_LABELS = {
    waiting: "Waits for the next run",
    sending: "Sending",
    sent: "Sent; read after the current step",
    delivered: "Delivered",
    unknown: "Not confirmed, and not sent again",
    withdrawn: "Withdrawn",
    expired: "Expired",
};

/** @param {ListedSignal} message */
function formatDeliveryState({ state, aim, expiresAt }) {
    if (state !== "waiting") return STATE_LABELS[state];
    return aim === "run" ? STATE_LABELS.sending : `${STATE_LABELS.waiting}, until ${formatTimestamp(expiresAt)}`;
}

/**
 * Create the row of `message`, with the buttons that withdraw it or forward its answer where that is possible.
 * @param {ListedSignal} message
 * @param {App} app
 */
export function createMessageRow(message, { connection }) {
    const { id, fromName, toName, text, state, workTree, task, note, canForwardAnswer } = message;
    const noteElement = createElement("span", { class: "note", role: "status" }, note);
    const withdrawMessage = async () => {
        const { error } = await connection.sendRequest({ type: "withdraw", messageId: id });
        if (error) setText(noteElement, `It was not withdrawn: ${error}.`);
    };
    const forwardAnswer = async () => {
        const reply = await connection.sendRequest({ type: "forwardAnswer", messageId: id });
        if (reply.error) setText(noteElement, formatReplyError(reply));
    };
    const textButton = createButton(
        { class: "message-text", "aria-expanded": "false", "data-focus-key": `text ${id}` },
        () => textButton.setAttribute("aria-expanded", String(textButton.getAttribute("aria-expanded") === "false")),
        text,
    );
    return createElement(
        "p",
        { class: "message", "data-state": state },
        createIcon("mail"),
        createElement("strong", {}, `${fromName} → ${toName}`),
        text && textButton,
        createElement(
            "span",
            { class: "delivery-state" },
            joinParts(formatDeliveryState(message), getBaseName(workTree), task),
        ),
        state === "waiting" &&
            createButton(
                { class: "secondary-button", "data-focus-key": `withdraw ${id}` },
                withdrawMessage,
                "Withdraw",
            ),
        noteElement,
        canForwardAnswer &&
            createButton(
                { class: "secondary-button", "data-focus-key": `forward ${id}` },
                forwardAnswer,
                "Pass the later answer on",
            ),
    );
}
