// Creates the SVG shapes of avatars. Coordinates are on a 96 by 96 grid, and colors come from classes in avatar.css.
import { createSvgElement } from "../../lib/dom.js";

/** @typedef {() => SVGElement[]} ShapeFactory */

/**
 * Create a path from the path data `d`.
 * @type {(className: string, d: string) => SVGElement}
 */
export const createPath = (className, d) => createSvgElement("path", { class: className, d });

/**
 * Create an ellipse, or a circle if `ry` is omitted.
 * @type {(className: string, cx: number, cy: number, rx: number, ry?: number) => SVGElement}
 */
export const createEllipse = (className, cx, cy, rx, ry = rx) =>
    createSvgElement("ellipse", { class: className, cx, cy, rx, ry });

/**
 * Create a rectangle with corner radius `rx`.
 * @type {(className: string, x: number, y: number, width: number, height: number, rx: number) => SVGElement}
 */
export const createRect = (className, x, y, width, height, rx) =>
    createSvgElement("rect", { class: className, x, y, width, height, rx });

/**
 * Create a group of `shapes`.
 * @type {(className: string, ...shapes: SVGElement[]) => SVGElement}
 */
export const createGroup = (className, ...shapes) => createSvgElement("g", { class: className }, ...shapes);

/**
 * Return the result of `createShapes`, and a copy that is mirrored horizontally.
 * @param {ShapeFactory} createShapes
 */
export const createMirroredPair = (createShapes) => [
    ...createShapes(),
    createSvgElement("g", { transform: "matrix(-1 0 0 1 96 0)" }, ...createShapes()),
];
