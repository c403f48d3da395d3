// The button that copies the session's report to the clipboard.
import { createButton, createElement, setText } from "../lib/dom.js";

/** @import {App} from "../state/app.js" */

const DEFAULT_LABEL = "Copy report";
const FEEDBACK_DURATION_MS = 3000;

/**
 * Create the button. After a click, its label briefly shows the result.
 * @param {App} app
 */
export function createReportButton({ connection }) {
    const label = createElement("span", { "aria-live": "polite" }, DEFAULT_LABEL);
    const fetchReport = async () => {
        const { report, error } = await connection.sendRequest({ type: "report" });
        if (!report) throw new Error(error);
        return new Blob([report], { type: "text/plain" });
    };
    const copyReport = async () => {
        try {
            // Safari permits a clipboard write only in the click handler itself, so the text is a promise.
            await navigator.clipboard.write([new ClipboardItem({ "text/plain": fetchReport() })]);
            setText(label, "Copied");
        } catch {
            setText(label, "Not copied; use avatar-bridge report");
        }
        setTimeout(() => setText(label, DEFAULT_LABEL), FEEDBACK_DURATION_MS);
    };
    return createButton(
        { class: "secondary-button report-button", title: "This session in Markdown, for a pull request" },
        copyReport,
        label,
    );
}
