// Helpers that create and update DOM elements. Strings always become text nodes, so markup in them is never parsed.

/**
 * @typedef {Node | string | null | undefined | false} Child a falsy child is skipped
 * @typedef {Record<string, string | number | null | undefined>} Attributes
 */

const MAX_FILE_NAME_LENGTH = 48;

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function populateElement(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) setAttribute(element, name, value);
    element.append(...filterChildren(children));
    return element;
}

/**
 * Return `children` without the falsy ones.
 * @param {Child[]} children
 */
export const filterChildren = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * Create an HTML element. Attributes that are null or undefined are omitted.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const createElement = (tag, attributes = {}, ...children) =>
    populateElement(document.createElement(tag), attributes, children);

/**
 * Create an SVG element. Attributes that are null or undefined are omitted.
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const createSvgElement = (tag, attributes = {}, ...children) =>
    populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Create a button that calls `onClick` and does not submit its form.
 * @param {Attributes} attributes
 * @param {() => void} onClick
 * @param {Child[]} children
 */
export function createButton(attributes, onClick, ...children) {
    const element = createElement("button", { type: "button", ...attributes }, ...children);
    element.addEventListener("click", onClick);
    return element;
}

/**
 * Return the element with `id`, which must exist in index.html.
 * @param {string} id
 */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Return the input or select element with `id`, which must exist in index.html.
 * @param {string} id
 */
export const getField = (id) => /** @type {HTMLInputElement} */ (getElement(id));

/**
 * Set the text of `element`. Equal text is not written again, which preserves the user's selection.
 * @param {Element} element
 * @param {string | null | undefined} text
 */
export function setText(element, text) {
    if (element.textContent !== (text ?? "")) element.textContent = text ?? "";
}

/**
 * Set attribute `name` if its value differs, or remove it if `value` is null or undefined.
 * @param {Element} element
 * @param {string} name
 * @param {string | number | boolean | null | undefined} value
 */
export function setAttribute(element, name, value) {
    if (value === null || value === undefined) element.removeAttribute(name);
    else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, String(value));
}

/**
 * Show `element` if `isVisible` is truthy, and hide it otherwise.
 * @param {HTMLElement} element
 * @param {unknown} isVisible
 */
export const setVisible = (element, isVisible) => element.toggleAttribute("hidden", !isVisible);

/** @type {WeakMap<Element, string>} */
const renderedSignatures = new WeakMap();

/**
 * Replace the children of `element` with the result of `createChildren`, unless `dependencies` has the same JSON as in
 * the previous call. This preserves focus, selection and scroll position. After a replacement, focus returns to the
 * child with the same `data-focus-key`.
 * @param {Element} element
 * @param {unknown} dependencies
 * @param {() => Child[]} createChildren
 */
export function renderIfChanged(element, dependencies, createChildren) {
    const signature = JSON.stringify(dependencies) ?? "";
    if (renderedSignatures.get(element) === signature) return;
    renderedSignatures.set(element, signature);
    const focusKey = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-focus-key");
    element.replaceChildren(...filterChildren(createChildren()));
    const focusTarget = focusKey && element.querySelector(`[data-focus-key="${CSS.escape(focusKey)}"]`);
    if (focusTarget instanceof HTMLElement) focusTarget.focus({ preventScroll: true });
}

/**
 * Make `children` the children of `parent`. A child that is already in position is not moved, because a move drops
 * focus and restarts animations.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function reconcileChildren(parent, children) {
    const retainedChildren = new Set(children);
    for (const child of [...parent.children]) if (!retainedChildren.has(child)) child.remove();
    let nextChild = parent.firstElementChild;
    for (const child of children) {
        if (child === nextChild) nextChild = child.nextElementSibling;
        else parent.insertBefore(child, nextChild);
    }
}

/**
 * Split `text` into spans before its trailing file name, so that overflow truncates the middle and not the name.
 * @param {string} text
 * @returns {Child[]}
 */
export function createPathSpans(text) {
    const separatorIndex = Math.max(text.lastIndexOf("/"), text.lastIndexOf("\\"));
    const fileName = text.slice(separatorIndex);
    if (separatorIndex < 1 || fileName.length > MAX_FILE_NAME_LENGTH || fileName.includes(" "))
        return [createElement("span", { class: "path-prefix" }, text)];
    return [
        createElement("span", { class: "path-prefix" }, text.slice(0, separatorIndex)),
        createElement("span", { class: "path-suffix" }, fileName),
    ];
}

/**
 * Make the buttons in `group` a single tab stop, within which the arrow keys move the focus. Return the function to
 * call after each render of `group`.
 * @param {HTMLElement} group
 */
export function enableRovingTabIndex(group) {
    const getButtons = () => [...group.querySelectorAll("button")].filter((button) => !button.hidden);
    const updateTabIndexes = () => {
        const buttons = getButtons();
        const tabStop = buttons.find((button) => button === document.activeElement) ?? buttons[0];
        for (const button of buttons) setAttribute(button, "tabindex", button === tabStop ? 0 : -1);
    };
    group.addEventListener("focusin", updateTabIndexes);
    group.addEventListener("keydown", (event) => {
        const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
        if (!step) return;
        event.preventDefault();
        const buttons = getButtons();
        buttons[buttons.findIndex((button) => button === event.target) + step]?.focus();
    });
    return updateTabIndexes;
}

/**
 * Call `onSubmit` instead of navigating when `form` is submitted. Enter in `textArea` submits; Shift+Enter does not.
 * @type {(form: HTMLFormElement, textArea: HTMLTextAreaElement, onSubmit: () => void) => void}
 */
export function submitOnEnter(form, textArea, onSubmit) {
    form.onsubmit = (event) => {
        event.preventDefault();
        onSubmit();
    };
    textArea.onkeydown = (event) => {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
        event.preventDefault();
        form.requestSubmit();
    };
}
