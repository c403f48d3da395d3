// The grid of cards. A large grid is virtualized: only the rows near the viewport are in the document.
import {
    createButton,
    createElement,
    enableRovingTabIndex,
    getElement,
    reconcileChildren,
    renderIfChanged,
    setAttribute,
    setVisible,
} from "../lib/dom.js";
import { formatCount, formatStatus, joinParts } from "../lib/format.js";
import { getRouteParameter, navigate } from "../lib/route.js";
import { StableOrder } from "../lib/stable-order.js";
import { CardFilter, SMALL_GRID_CARD_COUNT, sortByUrgency } from "../state/card-filter.js";
import { getEmptyState } from "../state/empty-states.js";
import { openRunPanel } from "../state/panel-route.js";
import { Avatar, getIdentityKey } from "./avatar/avatar.js";
import { CardView } from "./card.js";

/**
 * @import {App} from "../state/app.js"
 * @import {FilterResult} from "../state/card-filter.js"
 * @import {Card} from "../wire.js"
 */

const MAX_UNVIRTUALIZED_CARD_COUNT = 120;
const MAX_COMPACT_CARD_COUNT = 12;
const OVERSCAN_ROW_COUNT = 3;
const MAX_CHIP_COUNT = 12;
const NARROW_LAYOUT_WIDTH_PX = 900;
const UNREAD_MESSAGE_STATES = ["waiting", "sending", "sent"];

/** @param {number} cardCount */
function getDensity(cardCount) {
    if (cardCount <= SMALL_GRID_CARD_COUNT) return "spacious";
    return cardCount <= MAX_COMPACT_CARD_COUNT ? "compact" : "dense";
}

/** Displays the filtered cards, the row of collapsed runs, or the empty state. */
export class CardGrid {
    #app;
    #model;
    #filter;
    #list = getElement("cards");
    /** @type {StableOrder<Card>} */
    #stableOrder;
    /** By instance id. @type {Map<string, CardView>} */
    #cardViews = new Map();
    /** In display order. @type {{item: Card, isStale: boolean}[]} */
    #entries = [];
    /** @type {Map<string | null, number>} */
    #cardCountsByIdentityKey = new Map();
    /** @type {FilterResult | undefined} */
    #filterResult;
    #wasFrozen = false;
    #wasSorted = false;
    #wasExpanded = false;
    #updateTabIndexes = enableRovingTabIndex(getElement("collapsed-runs"));

    /** @param {App} app */
    constructor(app) {
        this.#app = app;
        this.#model = app.model;
        this.#filter = new CardFilter(app);
        // The key is the sort index, so that an agent's next run replaces its previous one.
        this.#stableOrder = new StableOrder(getElement("card-area"), (card) => card.place, app.scheduleRender);
        const handleScroll = () => this.#entries.length > MAX_UNVIRTUALIZED_CARD_COUNT && app.scheduleRender();
        document.addEventListener("scroll", handleScroll, { capture: true, passive: true });
    }

    /** Update the grid from the model and the filters. */
    render() {
        const result = this.#filter.getResult();
        const collidingIds = new Set(this.#model.session?.collisions.flatMap((collision) => collision.instanceIds));
        const emptyState =
            result.cards.length || result.collapsibleCards.length ? undefined : getEmptyState(this.#model);
        // This changes the layout of the card area, so it must precede any measurement.
        setVisible(getElement("empty-state"), emptyState);
        renderIfChanged(getElement("empty-state"), emptyState, () =>
            emptyState
                ? [
                      new Avatar().render({ key: "avatar-bridge", role: "Coordinator", pose: emptyState.pose }),
                      createElement("h2", {}, emptyState.title),
                      createElement("p", {}, emptyState.advice),
                  ]
                : [],
        );
        this.#updateOrder(result, collidingIds);
        this.#renderCards(collidingIds);
        this.#renderCollapsedRuns(result.collapsibleCards);
    }

    /**
     * @param {FilterResult} result
     * @param {Set<string>} collidingIds
     */
    #updateOrder(result, collidingIds) {
        const { cards, filterKey } = result;
        const isNewList = filterKey !== this.#filterResult?.filterKey || !cards.length || !this.#entries.length;
        if (isNewList) this.#stableOrder.reset();
        const { isFrozen } = this.#stableOrder;
        if (isNewList || !isFrozen) {
            const isFiltered = getRouteParameter("q") || getRouteParameter("status");
            setAttribute(this.#list, "data-density", getDensity(isFiltered ? this.#model.cards.size : cards.length));
        }
        // Cards that all fit in the viewport are not sorted, so that they never move.
        const isSorted = cards.length > (innerWidth < NARROW_LAYOUT_WIDTH_PX ? 1 : SMALL_GRID_CARD_COUNT);
        if (result === this.#filterResult && isFrozen === this.#wasFrozen && isSorted === this.#wasSorted) return;
        this.#filterResult = result;
        this.#wasFrozen = isFrozen;
        this.#wasSorted = isSorted;
        this.#entries = this.#stableOrder.orderItems(isSorted ? sortByUrgency(cards, collidingIds) : cards);
        const counts = new Map();
        for (const { stableIdentityKey: key } of this.#model.sortedCards) counts.set(key, (counts.get(key) ?? 0) + 1);
        this.#cardCountsByIdentityKey = counts;
    }

    /** @param {Set<string>} collidingIds */
    #renderCards(collidingIds) {
        const { cards, messages, now } = this.#model;
        const unreadMessages = messages.filter(({ state }) => UNREAD_MESSAGE_STATES.includes(state));
        const [startIndex, endIndex] = this.#updateVirtualRange(this.#entries.length);
        const previousViews = this.#cardViews;
        this.#cardViews = new Map();
        const elements = this.#entries.slice(startIndex, endIndex).map(({ item, isStale }, index) => {
            const card = cards.get(item.instanceId) ?? item;
            const { instanceId, stableIdentityKey: key } = card;
            // A run whose sort index changed while the order is frozen leaves an empty cell.
            if (isStale && this.#entries.some((entry) => !entry.isStale && entry.item.instanceId === instanceId))
                return createElement("li");
            const view = previousViews.get(instanceId) ?? new CardView(this.#app, instanceId);
            const badges = {
                hasSiblingCard: !!key && (this.#cardCountsByIdentityKey.get(key) ?? 0) > 1,
                hasCollision: collidingIds.has(instanceId),
                unreadMessageCount: unreadMessages.filter((message) => message.toAgentUuid === card.agentUuid).length,
            };
            view.render(card, badges, now);
            view.element.classList.toggle("stale", !cards.has(instanceId));
            setAttribute(view.element, "aria-posinset", startIndex + index + 1);
            setAttribute(view.element, "aria-setsize", this.#entries.length);
            this.#cardViews.set(instanceId, view);
            return view.element;
        });
        reconcileChildren(this.#list, elements);
    }

    /** @param {Card[]} cards */
    #renderCollapsedRuns(cards) {
        const row = getElement("collapsed-runs");
        const isExpanded = !!getRouteParameter("finished");
        const isHovered = this.#stableOrder.isFrozen && !row.hidden && row.matches(":hover");
        if (isHovered && isExpanded === this.#wasExpanded) return;
        this.#wasExpanded = isExpanded;
        const label = formatCount(cards.length, "finished one-off run");
        const latestCards = isExpanded ? [] : cards.slice(-MAX_CHIP_COUNT).reverse();
        setVisible(row, cards.length);
        renderIfChanged(row, [label, isExpanded, latestCards.map((card) => card.instanceId)], () => [
            createButton(
                { class: "secondary-button", "aria-expanded": String(isExpanded), "data-focus-key": "toggle" },
                () => navigate({ finished: isExpanded ? null : 1 }),
                isExpanded ? `Fold ${label}` : label,
            ),
            ...latestCards.map(createChip),
        ]);
        this.#updateTabIndexes();
    }

    /**
     * Return the index range of the cards to render, and reserve the space of the others.
     * @param {number} cardCount
     */
    #updateVirtualRange(cardCount) {
        const list = this.#list;
        if (cardCount <= MAX_UNVIRTUALIZED_CARD_COUNT) {
            list.removeAttribute("style");
            return [0, cardCount];
        }
        const style = getComputedStyle(list);
        const rowHeightPx = parseFloat(style.gridAutoRows) + parseFloat(style.rowGap);
        const columnCount = style.gridTemplateColumns.split(" ").length;
        const rowCount = Math.ceil(cardCount / columnCount);
        list.style.height = `${rowCount * rowHeightPx}px`;
        const firstVisibleRow = Math.min(Math.floor(-list.getBoundingClientRect().top / rowHeightPx), rowCount);
        const startRow = Math.max(0, firstVisibleRow - OVERSCAN_ROW_COUNT);
        const endRow = startRow + Math.ceil(innerHeight / rowHeightPx) + 2 * OVERSCAN_ROW_COUNT;
        list.style.paddingTop = `${startRow * rowHeightPx}px`;
        return [startRow * columnCount, endRow * columnCount];
    }
}

/** @param {Card} card */
function createChip(card) {
    return createButton(
        {
            class: "chip",
            "data-focus-key": card.instanceId,
            title: joinParts(card.taskSummary, formatStatus(card.status)),
        },
        () => openRunPanel(card.instanceId),
        new Avatar().render({ key: getIdentityKey(card), role: card.role, pose: card.status }),
        createElement("span", {}, card.displayName),
    );
}
