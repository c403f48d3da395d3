// Filters and sorts the cards by the search text, the status filter and urgency.
import { getField } from "../lib/dom.js";
import { normalizeForSearch } from "../lib/format.js";
import { bindFieldToRoute, getRouteParameter } from "../lib/route.js";
import { ThrottledFetch } from "../lib/throttled-fetch.js";
import { isLiveRun } from "./model.js";

/**
 * @import {Card} from "../wire.js"
 * @import {App} from "./app.js"
 */

/**
 * @typedef {object} FilterResult
 * @property {Card[]} cards the cards to display
 * @property {Card[]} collapsibleCards the finished runs of agents outside the team
 * @property {string} filterKey changes when the user changes the filter or the session
 */

/** Up to this many cards fit on the screen, so they are neither collapsed nor sorted by urgency. */
export const SMALL_GRID_CARD_COUNT = 6;
const NON_MEMBER_NAME_SOURCES = ["label", "placeholder", "instance-id"];
const FILE_SEARCH_INTERVAL_MS = 300;
const MAX_PATH_LENGTH = 1000;

/**
 * A card also matches "failed" if an earlier run of its agent failed.
 * @type {(card: Card, statuses: string) => boolean}
 */
const hasStatus = (card, statuses) =>
    statuses.includes(card.status) || (card.foldedFailures > 0 && statuses.includes("failed"));

/** @param {Card} card */
const isCollapsible = (card) =>
    !isLiveRun(card) &&
    !card.trouble &&
    !hasStatus(card, "failed") &&
    NON_MEMBER_NAME_SOURCES.includes(card.nameSource);

/** Applies the route's filter parameters to the model's cards, and binds the filter fields to them. */
export class CardFilter {
    #app;
    #syncSearchField = bindFieldToRoute(getField("search"), "q");
    #syncStatusField = bindFieldToRoute(getField("status-filter"), "status");
    /** The runs and agents that changed a file that matches `searchText`. Only the server has the file lists. */
    #fileMatches = { searchText: "", revision: 0, instanceIds: new Set(), identityKeys: new Set() };
    #throttledFetch = new ThrottledFetch(FILE_SEARCH_INTERVAL_MS, () => this.#fetchFileMatches());
    #resultVersion = "";
    /** @type {FilterResult} */
    #result = { cards: [], collapsibleCards: [], filterKey: "" };

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
    }

    /** Return the filtered cards. The result is the same object until the model or the filter changes. */
    getResult() {
        const { model } = this.#app;
        this.#syncSearchField();
        this.#syncStatusField();
        const searchText = getRouteParameter("q").trim();
        const statuses = getRouteParameter("status");
        const isExpanded = !!getRouteParameter("finished");
        if (searchText) this.#throttledFetch.requestVersion(`${model.revision} ${searchText}`);
        const filterKey = [searchText, statuses, isExpanded, model.cardPolicy, model.session?.logId].join("\n");
        const version = `${model.revision} ${this.#fileMatches.revision} ${filterKey}`;
        if (version === this.#resultVersion) return this.#result;
        this.#resultVersion = version;
        const normalizedText = normalizeForSearch(searchText);
        const matchingCards = model.sortedCards.filter(
            (card) =>
                (!statuses || hasStatus(card, statuses)) &&
                (!normalizedText || this.#matchesSearch(card, searchText, normalizedText)),
        );
        const canCollapse =
            model.cardPolicy === "identity" && !searchText && !statuses && matchingCards.length > SMALL_GRID_CARD_COUNT;
        this.#result = {
            cards: canCollapse && !isExpanded ? matchingCards.filter((card) => !isCollapsible(card)) : matchingCards,
            collapsibleCards: canCollapse ? matchingCards.filter(isCollapsible) : [],
            filterKey,
        };
        return this.#result;
    }

    /** @type {(card: Card, searchText: string, normalizedText: string) => boolean} */
    #matchesSearch(card, searchText, normalizedText) {
        const { instanceIds, identityKeys } = this.#fileMatches;
        // Under the "identity" policy, a card also represents the other runs of its agent.
        const hasChangedFile =
            instanceIds.has(card.instanceId) ||
            (this.#app.model.cardPolicy === "identity" && identityKeys.has(card.stableIdentityKey));
        if (hasChangedFile && this.#fileMatches.searchText === searchText) return true;
        const cardText = [card.displayName, card.role, card.taskSummary, card.agentType].join("\n");
        return normalizeForSearch(cardText).includes(normalizedText);
    }

    async #fetchFileMatches() {
        const searchText = getRouteParameter("q").trim();
        const { matches } = await this.#app.connection.sendRequest({
            type: "writers",
            path: searchText.slice(0, MAX_PATH_LENGTH),
        });
        this.#fileMatches = {
            searchText,
            revision: this.#fileMatches.revision + 1,
            instanceIds: new Set(matches?.instanceIds),
            identityKeys: new Set(matches?.identityKeys),
        };
        this.#app.scheduleRender();
    }
}

/**
 * Return `cards` in this order: waiting, working with trouble or a collision, working, failed or in trouble, others.
 * @param {Card[]} cards
 * @param {Set<string>} collidingIds
 */
export function sortByUrgency(cards, collidingIds) {
    /** @param {Card} card */
    const getRank = ({ status, instanceId, trouble }) => {
        if (status === "waiting") return 0;
        if (status === "working") return trouble || collidingIds.has(instanceId) ? 1 : 2;
        return status === "failed" || trouble ? 3 : 4;
    };
    return cards.toSorted((a, b) => getRank(a) - getRank(b));
}
