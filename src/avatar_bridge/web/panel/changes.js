// The panel's list of a run's changes: edited files with their diffs, commits and work trees.
import { ElementCache, createDisclosure, createLoadError, createNote } from "../components/widgets.js";
import { createButton, createElement, reconcileChildren, renderIfChanged } from "../lib/dom.js";
import { formatCount, formatList, formatNumber, joinParts } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";

/**
 * @import {SendRunRequest} from "../state/app.js"
 * @import {DiffView, FileView, TranscriptView} from "../wire.js"
 */

/**
 * By the first character of a diff line.
 * @type {Record<string, string>}
 */
const DIFF_LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk-header" };

/** Displays one row for each file. A row fetches its diffs when it is expanded. */
export class ChangeList {
    #fileList = createElement("ul", { class: "disclosure-list" });
    #footer = createElement("div");
    element = createElement("div", { class: "changes" }, this.#fileList, this.#footer);
    #rowCache = new ElementCache();
    #sendRequest;

    /** @param {SendRunRequest} sendRequest */
    constructor(sendRequest) {
        this.#sendRequest = sendRequest;
    }

    /**
     * Display the changes of `transcript`.
     * @param {TranscriptView} transcript
     */
    render({ files, commits, workTrees, shellCalls }) {
        const rows = this.#rowCache.getElements(
            files,
            (file) => file.path,
            (file) => this.#createFileRow(file),
        );
        reconcileChildren(this.#fileList, rows);
        const editSummary = files.length
            ? "These are its edits with Copilot's file tools."
            : "It made no edit with Copilot's file tools.";
        renderIfChanged(this.#footer, [editSummary, commits, workTrees, shellCalls], () => [
            createNote(
                `${editSummary} Shell commands may have changed more${shellCalls ? `; it ran ${formatNumber(shellCalls)}` : ""}.`,
            ),
            ...commits.map(({ hash, branch, subject }) =>
                createElement(
                    "p",
                    {},
                    "Committed ",
                    hash && createElement("code", {}, hash),
                    ` ${subject ?? ""} `,
                    createElement(
                        "span",
                        { class: "secondary-text" },
                        hash ? `on ${branch}` : "(its output has no hash)",
                    ),
                ),
            ),
            ...workTrees.map((workTree) => createElement("p", {}, "Worked in ", createElement("code", {}, workTree))),
        ]);
    }

    /** @param {FileView} file */
    #createFileRow(file) {
        const { shortPath, added, removed, edits, alsoEditedBy } = file;
        const summary = [
            createElement("code", { class: "flex-grow" }, shortPath),
            edits > 1 && createElement("span", { class: "secondary-text" }, formatCount(edits, "edit")),
            file.deleted && createElement("span", { class: "removed" }, "deleted or moved"),
            added !== null && createElement("span", { class: "added" }, `+${added.toLocaleString("en")}`),
            removed !== null && createElement("span", { class: "removed" }, `−${removed.toLocaleString("en")}`),
            alsoEditedBy.length > 0 &&
                createElement(
                    "span",
                    { class: "shared-file-warning" },
                    createIcon("warning"),
                    `Also edited by ${formatList(alsoEditedBy)}`,
                ),
        ];
        const disclosure = createDisclosure(summary, () => this.#loadDiffs(file, 0));
        return createElement("li", {}, disclosure);
    }

    /**
     * @param {FileView} file
     * @param {number} startIndex
     * @returns {Promise<HTMLElement[]>}
     */
    async #loadDiffs(file, startIndex) {
        const { diffs, error } = await this.#sendRequest({ type: "diffs", path: file.path, first: startIndex });
        if (!diffs) return [createLoadError(error)];
        const endIndex = startIndex + diffs.length;
        const remainingCount = file.edits - endIndex;
        const moreButton = createButton(
            { class: "secondary-button" },
            async () => moreButton.replaceWith(...(await this.#loadDiffs(file, endIndex))),
            `Show more: ${formatCount(remainingCount, "later edit")}`,
        );
        return [...diffs.flatMap(createDiffElements), ...(remainingCount > 0 && diffs.length ? [moreButton] : [])];
    }
}

/** @param {DiffView} diff */
function createDiffElements({ call, text, rebuilt }) {
    if (!text) return [createNote(`Call ${call}: the events have no diff of it`)];
    const diffElement = createElement("pre", { class: "diff", tabindex: 0 });
    // Consecutive lines with the same prefix share one element, so that a very large diff renders quickly.
    for (const [lines] of `${text}\n`.matchAll(/([-+ ])[^\n]*\n(?:\1[^\n]*\n)*|[^\n]*\n/g))
        diffElement.append(createElement("span", { class: DIFF_LINE_CLASSES[lines[0]] }, lines));
    return [
        createNote(joinParts(`Call ${call}`, rebuilt && "made from its arguments, as the log has no whole diff")),
        diffElement,
    ];
}
