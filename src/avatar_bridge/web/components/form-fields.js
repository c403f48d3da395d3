// The input controls of a request's form. The server validates the values.
import { createElement } from "../lib/dom.js";

/**
 * @import {FieldState} from "../state/drafts.js"
 * @import {Field} from "../wire.js"
 */

/**
 * @typedef {object} FieldControl
 * @property {HTMLElement} element
 * @property {() => unknown} getValue returns the value to send, or undefined for no answer
 * @property {() => FieldState} getState returns the input to save in a draft
 */

/** @type {Record<string, string>} */
const INPUT_TYPES = { email: "email", uri: "url", date: "date", "date-time": "datetime-local" };
const BOOLEAN_OPTIONS = [
    { value: "true", label: "Yes" },
    { value: "false", label: "No" },
];

/**
 * Create the control for `field`, initialized from `savedState` or else from the field's default.
 * @param {Field} field
 * @param {number} index of `field` in its form
 * @param {FieldState | undefined} savedState
 */
export function createFieldControl(field, index, savedState) {
    const hasOptions = field.type === "boolean" || field.options.length > 0;
    return hasOptions ? createOptionControl(field, index, savedState) : createInputControl(field, savedState);
}

/** @param {Field} field */
const formatLabel = (field) => field.label + (field.required ? " (required)" : "");

/** @param {Field} field */
const createHelp = (field) => field.help && createElement("span", { class: "help" }, field.help);

/** @type {(field: Field, index: number, savedState: FieldState | undefined) => FieldControl} */
function createOptionControl(field, index, savedState) {
    const options = field.type === "boolean" ? BOOLEAN_OPTIONS : field.options;
    const isMultiple = field.type === "array";
    const initialValues = savedState?.selected ?? [field.default ?? []].flat().map(String);
    const inputs = options.map(({ value }) => {
        const checked = initialValues.includes(value) ? "" : null;
        return createElement("input", {
            type: isMultiple ? "checkbox" : "radio",
            name: `field${index}`,
            value,
            checked,
        });
    });
    const rows = inputs.map((input, optionIndex) => createElement("label", {}, input, options[optionIndex].label));
    const customAnswer = field.open ? createTextArea(savedState?.text ?? "") : undefined;
    if (customAnswer) {
        // A selected option takes precedence, but the text stays, so that the user can return to it.
        customAnswer.oninput = customAnswer.onclick = () => {
            if (customAnswer.value) for (const input of inputs) input.checked = false;
        };
        rows.push(createElement("label", { class: "field custom-answer" }, "Or your own answer", customAnswer));
    }
    const getState = () => ({
        text: customAnswer?.value ?? "",
        selected: inputs.filter((input) => input.checked).map((input) => input.value),
    });
    const getValue = () => {
        const { text, selected } = getState();
        if (!selected.length && text) return text;
        if (!selected.length) return isMultiple && field.required ? [] : undefined;
        if (isMultiple) return selected;
        return field.type === "boolean" ? selected[0] === "true" : selected[0];
    };
    const element = createElement(
        "fieldset",
        {},
        createElement("legend", {}, formatLabel(field)),
        createHelp(field),
        ...rows,
    );
    return { element, getValue, getState };
}

/** @type {(field: Field, savedState: FieldState | undefined) => FieldControl} */
function createInputControl(field, savedState) {
    const type = field.type === "string" ? (INPUT_TYPES[field.format ?? ""] ?? "text") : "number";
    const text = savedState?.text ?? String(field.default ?? "");
    const input = type === "text" ? createTextArea(text) : createElement("input", { type, step: "any", value: text });
    const getState = () => ({ text: input.value, selected: [] });
    const getValue = () => {
        if (!input.value) return undefined;
        if (type === "datetime-local") return new Date(input.value).toISOString();
        return type === "number" ? Number(input.value) : input.value;
    };
    const element = createElement(
        "label",
        { class: "field" },
        createElement("span", {}, formatLabel(field)),
        createHelp(field),
        input,
    );
    return { element, getValue, getState };
}

/** @param {string} text */
function createTextArea(text) {
    const textArea = createElement("textarea", { rows: 1 });
    textArea.value = text;
    return textArea;
}
