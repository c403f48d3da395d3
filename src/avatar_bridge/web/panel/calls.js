// The panel's paginated list of tool calls, latest first. Each row expands to the call's arguments and output.
import {
    ElementCache,
    createCodeBlock,
    createDisclosure,
    createLoadError,
    createNote,
    createStatusIcon,
} from "../components/widgets.js";
import { createButton, createElement, reconcileChildren, renderIfChanged } from "../lib/dom.js";
import { formatPreciseDuration } from "../lib/format.js";

/**
 * @import {SendRunRequest} from "../state/app.js"
 * @import {CallView, TranscriptView} from "../wire.js"
 */

/** @typedef {{firstCall?: number, failedOnly?: boolean}} CallPage without `firstCall`, the latest page */

const PRECEDING_CALL_COUNT = 20; // listed before a highlighted call
const OUTCOME_STATUSES = { open: "working", ok: "done", failed: "failed", unfinished: "interrupted" };

/** Displays one page of calls, and holds the selection of the page to request. */
export class ToolCallList {
    /** @type {CallPage} */
    requestedPage = {};
    #pager = createElement("div", { class: "pager" });
    #list = createElement("ul", { class: "disclosure-list" });
    element = createElement("div", {}, this.#pager, this.#list);
    #rowCache = new ElementCache();
    #sendRequest;
    #onPageChange;

    /**
     * @param {SendRunRequest} sendRequest
     * @param {() => void} onPageChange called when the user changes `requestedPage`
     */
    constructor(sendRequest, onPageChange) {
        this.#sendRequest = sendRequest;
        this.#onPageChange = onPageChange;
    }

    /**
     * Set `requestedPage` to a page that contains call `callNumber`.
     * @param {number} callNumber
     */
    selectPageOfCall(callNumber) {
        this.requestedPage = { firstCall: Math.max(0, callNumber - PRECEDING_CALL_COUNT) };
    }

    /**
     * Display the calls of `transcript`.
     * @param {TranscriptView} transcript
     */
    render(transcript) {
        const { calls, callCount, failedCalls, listedCalls, firstCall, origin } = transcript;
        const dependencies = [callCount, failedCalls, listedCalls, firstCall, origin, this.requestedPage];
        renderIfChanged(this.#pager, dependencies, () => this.#createPagerControls(transcript));
        const rows = this.#rowCache.getElements(
            calls.toReversed(),
            (call) => call.number,
            (call) => this.#createRow(call),
        );
        reconcileChildren(this.#list, rows);
    }

    /** @param {TranscriptView} transcript */
    #createPagerControls({ calls, callsAtOnce: pageSize, callCount, failedCalls, listedCalls, firstCall, origin }) {
        const { failedOnly } = this.requestedPage;
        const endIndex = firstCall + calls.length;
        const lastPageIndex = listedCalls - pageSize;
        /** @type {(label: string, page: CallPage, isPressed?: boolean) => HTMLElement} */
        const createControl = (label, page, isPressed) =>
            createButton(
                { class: "secondary-button", "data-focus-key": label, "aria-pressed": isPressed?.toString() },
                () => {
                    this.requestedPage = page;
                    this.#onPageChange();
                },
                label,
            );
        /** @type {(label: string, startIndex: number) => HTMLElement} */
        const createPageButton = (label, startIndex) =>
            createControl(label, {
                failedOnly,
                firstCall: startIndex < lastPageIndex ? Math.max(0, startIndex) : undefined,
            });
        const formatInteger = (/** @type {number} */ value) => value.toLocaleString("en");
        const rangeText =
            calls.length < listedCalls ? `${formatInteger(firstCall + 1)} to ${formatInteger(endIndex)} of ` : "";
        const totalText =
            origin === "notes" && listedCalls < callCount ? ` of ${formatInteger(callCount)} are available` : "";
        const unfilteredSuffix = rangeText || totalText ? "" : " in all";
        return [
            createNote(
                `${rangeText}${formatInteger(listedCalls)}${totalText}${failedOnly ? " that failed" : unfilteredSuffix}`,
            ),
            failedCalls > 0 && createControl("Only failed", { failedOnly: !failedOnly }, !!failedOnly),
            firstCall > 0 && createPageButton("First", 0),
            firstCall > 0 && createPageButton("Earlier", firstCall - pageSize),
            endIndex < listedCalls && createPageButton("Later", endIndex),
            endIndex < listedCalls && createPageButton("Latest", lastPageIndex),
        ];
    }

    /** @param {CallView} call */
    #createRow(call) {
        const summary = [
            createStatusIcon(OUTCOME_STATUSES[call.outcome]),
            createElement("span", { class: "tool-name" }, call.tool),
            createElement("code", { class: "flex-grow" }, call.label === call.tool ? "" : call.label),
            createElement(
                "span",
                { class: "secondary-text" },
                call.seconds === null ? call.outcome : formatPreciseDuration(call.seconds),
            ),
            call.failure && createElement("span", { class: "failure" }, call.failure),
        ];
        const disclosure = createDisclosure(summary, () => this.#loadCallDetails(call.number));
        return createElement("li", { "data-call": call.number }, disclosure);
    }

    /** @param {number} callNumber */
    async #loadCallDetails(callNumber) {
        const { call, error } = await this.#sendRequest({ type: "call", number: callNumber });
        if (!call) return [createLoadError(error)];
        const argumentElements = call.arguments.flatMap(({ name, value }) => [
            createNote(name),
            createCodeBlock(value),
        ]);
        if (call.output) return [...argumentElements, createNote("Output"), createCodeBlock(call.output)];
        return [...argumentElements, createNote(call.output === null ? "It has not answered." : "It gave no output.")];
    }
}
