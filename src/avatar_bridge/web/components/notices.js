// The session's notices and queued messages. They are below the cards, so that they do not move them.
import { createElement, getElement, renderIfChanged, setVisible } from "../lib/dom.js";
import { createIcon } from "../lib/icons.js";
import { createMessageRow } from "./message-row.js";

/** @import {App} from "../state/app.js" */

/**
 * Update the notices from the model, and hide their section if there are none.
 * @param {App} app
 */
export function renderNotices(app) {
    const notices = app.model.session?.notices ?? [];
    const queuedMessages = app.model.messages.filter((message) => message.state === "waiting");
    setVisible(getElement("notices"), notices.length + queuedMessages.length);
    renderIfChanged(getElement("notices"), [notices, queuedMessages], () => [
        ...notices.map((notice) =>
            createElement("p", { class: "notice" }, createIcon("warning"), createElement("span", {}, notice)),
        ),
        ...queuedMessages.map((message) => createMessageRow(message, app)),
    ]);
}
