// Small elements that several components share.
import { createElement, filterChildren } from "../lib/dom.js";
import { formatStatus } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";

/** @import {Child} from "../lib/dom.js" */

/**
 * Create the icon of `status`, with an accessible label.
 * @param {string} status
 */
export const createStatusIcon = (status) =>
    createElement(
        "span",
        { class: "status-icon", "data-status": status, role: "img", "aria-label": formatStatus(status) },
        createIcon(status),
    );

/**
 * Create the icon and the visible label of `status`.
 * @param {string} status
 */
export const createStatusLabel = (status) => [createIcon(status), createElement("span", {}, formatStatus(status))];

/**
 * Create a paragraph of secondary text.
 * @param {Child} text
 */
export const createNote = (text) => createElement("p", { class: "secondary-text" }, text);

/**
 * Create a block of preformatted text, which can be scrolled with the keyboard.
 * @param {string} text
 */
export const createCodeBlock = (text) => createElement("pre", { tabindex: 0 }, text);

/**
 * Create the paragraph that replaces content whose request failed.
 * @param {string | undefined} error
 */
export const createLoadError = (error) =>
    createElement("p", { class: "error-message" }, `It cannot be shown: ${error}.`);

/**
 * Create one entry of a `dl` element.
 * @type {(term: string, ...value: Child[]) => HTMLElement}
 */
export const createDefinition = (term, ...value) =>
    createElement("div", {}, createElement("dt", {}, term), createElement("dd", {}, ...value));

/**
 * Create a `details` element that calls `createContent` each time that it is opened.
 * @param {Child[]} summary
 * @param {() => Child[] | Promise<Child[]>} createContent
 */
export function createDisclosure(summary, createContent) {
    const content = createElement("div", { class: "disclosure-content" });
    const element = createElement("details", {}, createElement("summary", {}, ...summary), content);
    element.addEventListener("toggle", async () =>
        content.replaceChildren(...filterChildren(element.open ? await createContent() : [])),
    );
    return element;
}

/** Reuses the element of each list item until the item's JSON changes, so that an open disclosure stays open. */
export class ElementCache {
    /** @type {Map<unknown, {signature: string, element: HTMLElement}>} */
    #entries = new Map();

    /**
     * Return one element for each of `items`, and evict all others.
     * @type {<T>(items: T[], getKey: (item: T) => unknown, createRow: (item: T) => HTMLElement) => HTMLElement[]}
     */
    getElements(items, getKey, createRow) {
        const previousEntries = this.#entries;
        this.#entries = new Map();
        return items.map((item) => {
            const previous = previousEntries.get(getKey(item));
            const signature = JSON.stringify(item);
            const element = previous?.signature === signature ? previous.element : createRow(item);
            if (previous && element !== previous.element) copyDisclosureState(previous.element, element);
            this.#entries.set(getKey(item), { signature, element });
            return element;
        });
    }
}

/**
 * Copy the open state and the focus.
 * @type {(source: HTMLElement, target: HTMLElement) => void}
 */
function copyDisclosureState(source, target) {
    target.querySelector("details")?.toggleAttribute("open", !!source.querySelector("details")?.open);
    if (source.contains(document.activeElement))
        queueMicrotask(() => target.querySelector("summary")?.focus({ preventScroll: true }));
}
