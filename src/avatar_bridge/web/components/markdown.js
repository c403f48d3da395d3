// Renders Markdown that the server has parsed. It loads no resource, and every link displays its URL.
import { createElement } from "../lib/dom.js";

/**
 * @typedef {import("../wire.js").Element} MarkdownElement
 * @typedef {MarkdownElement | string} MarkdownNode
 */

const ALLOWED_TAG_PATTERN = /^(?:p|ul|ol|li|blockquote|pre|code|em|strong|s|br|hr|table|thead|tbody|tr|th|td)$/;

/**
 * Create the element that displays `nodes`. An unknown tag becomes a `span`.
 * @param {MarkdownNode[]} nodes
 */
export const createMarkdown = (nodes) => createElement("div", { class: "markdown" }, convertNodes(nodes));

/**
 * Return the text of `nodes` without formatting.
 * @type {(nodes: MarkdownNode[]) => string}
 */
export const getPlainText = (nodes) =>
    nodes.map((node) => (typeof node === "string" ? node : `${getPlainText(node.children)} `)).join("");

/** @param {MarkdownNode[]} nodes */
function convertNodes(nodes) {
    const fragment = document.createDocumentFragment();
    for (const node of nodes) fragment.append(typeof node === "string" ? node : convertElement(node));
    return fragment;
}

/** @type {(node: MarkdownElement) => HTMLElement} */
function convertElement({ tag, children, target, start }) {
    if (target !== undefined) return createLink(target, convertNodes(children));
    // A heading element would disturb the panel's own heading outline.
    if (/^h\d$/.test(tag)) return createElement("p", { class: "heading" }, convertNodes(children));
    return createElement(
        ALLOWED_TAG_PATTERN.test(tag) ? /** @type {"p"} */ (tag) : "span",
        { start },
        convertNodes(children),
    );
}

/**
 * Only an HTTP or HTTPS `url` is clickable.
 * @type {(url: string, label: DocumentFragment) => HTMLElement}
 */
function createLink(url, label) {
    const urlElement = /^https?:\/\//i.test(url)
        ? createElement("a", { href: url, target: "_blank", rel: "noreferrer noopener", class: "link" }, url)
        : createElement("code", {}, url);
    return label.textContent === url ? urlElement : createElement("span", {}, label, " (", urlElement, ")");
}
