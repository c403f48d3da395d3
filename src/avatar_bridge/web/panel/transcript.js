// The transcript of one run or of the main agent: its conversation, changes and tool calls.
import { createLoadError, createNote } from "../components/widgets.js";
import { ThrottledFetch } from "../lib/throttled-fetch.js";
import { ToolCallList } from "./calls.js";
import { ChangeList } from "./changes.js";
import { Conversation } from "./conversation.js";
import { buildOptionalSection } from "./sections.js";

/**
 * @import {App, SendRunRequest} from "../state/app.js"
 * @import {TranscriptView} from "../wire.js"
 * @import {Section} from "./sections.js"
 */

const FETCH_INTERVAL_MS = 250;
// By the source from which the server built the transcript.
const ORIGIN_NOTICES = {
    log: "",
    recent: "This session has no log yet, or none at all. This is from its recent events.",
    notes: "This session has no log, and these events are no longer buffered. Only a truncated prompt and answer, and the latest calls, are available.",
};

/** Fetches the `transcript` reply, and provides its sections. */
export class Transcript {
    #app;
    /** @type {SendRunRequest} */
    #sendRequest;
    /** @type {TranscriptView | undefined} */
    #view;
    /** @type {string | undefined} */
    #error;
    #conversation;
    #callList;
    #changeList;
    #throttledFetch = new ThrottledFetch(FETCH_INTERVAL_MS, () => this.#fetchTranscript());
    #highlightedCallNumber = 0;
    /** Incremented to force another fetch while messages remain to be loaded. */
    #refetchCount = 0;

    /**
     * @param {App} app
     * @param {string} instanceId "" for the main agent
     */
    constructor(app, instanceId) {
        this.#app = app;
        this.#sendRequest = (request) => app.connection.sendRequest({ ...request, instanceId });
        this.#conversation = this.#createConversation();
        this.#callList = new ToolCallList(this.#sendRequest, () => this.#fetchTranscript());
        this.#changeList = new ChangeList(this.#sendRequest);
    }

    /**
     * Fetch the transcript again if an argument has changed.
     * @param {string} version must change whenever the run may have changed
     * @param {number} callNumber a tool call that must be on the displayed page, or 0
     */
    refreshData(version, callNumber) {
        const isListed = this.#view?.calls.some((call) => call.number === callNumber);
        if (callNumber && callNumber !== this.#highlightedCallNumber && !isListed)
            this.#callList.selectPageOfCall(callNumber);
        this.#highlightedCallNumber = callNumber;
        this.#throttledFetch.requestVersion(`${version} ${callNumber} ${this.#refetchCount}`);
    }

    /**
     * The sections that have content, or a placeholder until the first reply.
     * @returns {Section[]}
     */
    get sections() {
        const view = this.#view;
        if (!view) {
            const createContent = () => [this.#error ? createLoadError(this.#error) : createNote("Reading…")];
            return [{ title: "Record", dependencies: this.#error, createContent }];
        }
        const notice = ORIGIN_NOTICES[view.origin];
        return [
            ...buildOptionalSection(notice, "No log", notice, () => [createNote(notice)]),
            ...buildElementSection(view.messageCount, "Conversation", this.#conversation.element),
            ...buildElementSection(view.callCount, "Changes", this.#changeList.element),
            ...buildElementSection(view.callCount, "Tool calls", this.#callList.element),
        ];
    }

    #createConversation() {
        return new Conversation((startIndex) => this.#fetchTranscript(startIndex));
    }

    /** @param {number | undefined} firstMessage */
    async #fetchTranscript(firstMessage = this.#conversation.endIndex || undefined) {
        const { requestedPage } = this.#callList;
        const { transcript, error } = await this.#sendRequest({ type: "transcript", firstMessage, ...requestedPage });
        this.#error = error;
        if (transcript) {
            // A new `edition` invalidates the loaded messages.
            if (this.#view && this.#view.edition !== transcript.edition)
                this.#conversation = this.#createConversation();
            else this.#conversation.addMessages(transcript);
            if (this.#conversation.endIndex < transcript.messageCount) this.#refetchCount++;
            this.#view = transcript;
            if (requestedPage === this.#callList.requestedPage) this.#callList.render(transcript);
            this.#changeList.render(transcript);
        }
        this.#app.scheduleRender();
    }
}

/** @type {WeakMap<Element, number>} */
const elementIds = new WeakMap();
let lastElementId = 0;

/**
 * Build a section around an `element` that updates itself. It is rendered again only for a different element.
 * @type {(isVisible: unknown, title: string, element: HTMLElement) => Section[]}
 */
function buildElementSection(isVisible, title, element) {
    if (!elementIds.has(element)) elementIds.set(element, ++lastElementId);
    return buildOptionalSection(isVisible, title, elementIds.get(element), () => [element]);
}
