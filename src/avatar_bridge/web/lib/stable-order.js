// Freezes the order of a list while the pointer is over it, so that a click cannot hit an item that has just moved.

const POINTER_IDLE_TIMEOUT_MS = 60_000;

/**
 * The display order of one list. While it is frozen, items keep their indexes and new items are appended.
 * @template T
 */
export class StableOrder {
    #getKey;
    #lastPointerMoveTime = -Infinity;
    /** @type {Map<unknown, T>} */
    #displayedItems = new Map();

    /**
     * @param {HTMLElement} element the area in which the pointer freezes the order
     * @param {(item: T) => unknown} getKey
     * @param {() => void} onPointerLeave
     */
    constructor(element, getKey, onPointerLeave) {
        this.#getKey = getKey;
        for (const type of ["pointerenter", "pointermove"])
            element.addEventListener(type, () => (this.#lastPointerMoveTime = performance.now()));
        element.addEventListener("pointerleave", () => {
            this.#lastPointerMoveTime = -Infinity;
            onPointerLeave();
        });
    }

    /** Whether the pointer is over the list and has moved recently. */
    get isFrozen() {
        return performance.now() - this.#lastPointerMoveTime < POINTER_IDLE_TIMEOUT_MS;
    }

    /** Discard the frozen order. Call it when the user selects a different list. */
    reset() {
        this.#displayedItems.clear();
    }

    /**
     * Return the entries to display for `items`. While the order is frozen, a removed item remains, with `isStale` set.
     * @param {T[]} items
     * @returns {{item: T, key: unknown, isStale: boolean}[]}
     */
    orderItems(items) {
        const currentItems = new Map(items.map((item) => [this.#getKey(item), item]));
        this.#displayedItems = this.isFrozen ? new Map([...this.#displayedItems, ...currentItems]) : currentItems;
        return [...this.#displayedItems].map(([key, item]) => ({ item, key, isStale: !currentItems.has(key) }));
    }
}
