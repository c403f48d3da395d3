// A list that reuses its row elements by key.
import { createElement, reconcileChildren, renderIfChanged } from "../lib/dom.js";
import { StableOrder } from "../lib/stable-order.js";

/** @import {Child} from "../lib/dom.js" */

/**
 * Renders items as rows, whose order is frozen while the pointer is over the list.
 * @template T
 */
export class KeyedList {
    #list;
    #stableOrder;
    /** @type {Map<unknown, HTMLElement>} */
    #rowsByKey = new Map();

    /**
     * @param {HTMLElement} list
     * @param {(item: T) => unknown} getKey
     * @param {() => void} scheduleRender
     */
    constructor(list, getKey, scheduleRender) {
        this.#list = list;
        this.#stableOrder = new StableOrder(list.parentElement ?? list, getKey, scheduleRender);
    }

    /** Discard the frozen order. */
    resetOrder() {
        this.#stableOrder.reset();
    }

    /**
     * Render `items`, and return the number of rows, including stale ones.
     * @param {T[]} items
     * @param {(item: T) => unknown} getDependencies returns all values that the row of `item` depends on
     * @param {(item: T) => Child[]} createRow
     */
    render(items, getDependencies, createRow) {
        const previousRows = this.#rowsByKey;
        this.#rowsByKey = new Map();
        for (const { item, key, isStale } of this.#stableOrder.orderItems(items)) {
            const row = previousRows.get(key) ?? createElement("li");
            this.#rowsByKey.set(key, row);
            row.classList.toggle("stale", isStale);
            renderIfChanged(row, getDependencies(item), () => createRow(item));
        }
        reconcileChildren(this.#list, [...this.#rowsByKey.values()]);
        return this.#rowsByKey.size;
    }
}
