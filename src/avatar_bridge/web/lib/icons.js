// Line icons on a 16 by 16 grid.
import { createSvgElement } from "./dom.js";

const CIRCLE_PATH = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";

/** @type {Record<string, string>} */
const ICON_PATHS = {
    reading: "M8 4.5C6.5 3.2 4.5 3 2 3v9c2.5 0 4.5.2 6 1.5 1.5-1.3 3.5-1.5 6-1.5V3c-2.5 0-4.5.2-6 1.5v9",
    writing: "M2.5 13.5l.8-3.3L11 2.5 13.5 5l-7.7 7.7zM9.5 4 12 6.5",
    running: "M3 4l4 4-4 4M9 12.5h4.5",
    delegating: "M2 8h4l3-4h5M6 8l3 4h5M12 2l2 2-2 2M12 10l2 2-2 2",
    thinking: "M3 8h.2M7.9 8h.2M12.8 8h.2",
    working: "M1.5 8h3l2-5 3 10 2-5h3",
    waiting: `${CIRCLE_PATH}M8 5v3.5M8 11v.1`,
    done: "M3 8.5l3.3 3.3L13 4.5",
    failed: "M4 4l8 8M12 4l-8 8",
    cancelled: "M4 4h8v8H4z",
    interrupted: "M9 2 4 9h4l-1 5 5-7H8z",
    idle: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7",
    ended: "M8 2v6M4.5 4.2a5.5 5.5 0 1 0 7 0",
    clock: `${CIRCLE_PATH}M8 5v3l2 1.5`,
    warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
    mail: "M2 4h12v8.5H2zM2 4.5l6 4.5 6-4.5",
    bell: "M3 11.5h10L12 10V6.5a4 4 0 0 0-8 0V10zM6.8 14h2.4",
    speaker: "M2 6v4h2.5L8 13V3L4.5 6zM10.5 6a3 3 0 0 1 0 4M12.5 4a6 6 0 0 1 0 8",
    light: "M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
    system: `${CIRCLE_PATH}v12M8 5h5M8 8h6M8 11h5`,
    play: "M5 3l8 5-8 5z",
    previous: "M4 3v10M12 3 6.5 8l5.5 5",
    next: "M12 3v10M4 3l5.5 5L4 13",
    pause: "M5.5 3.5v9M10.5 3.5v9",
};
ICON_PATHS.dark = ICON_PATHS.idle;
ICON_PATHS.trouble = ICON_PATHS.warning;
ICON_PATHS.close = ICON_PATHS.failed;

/**
 * Create the decorative icon `name`, or a circle if the name is unknown.
 * @param {string} name
 */
export const createIcon = (name) =>
    createSvgElement(
        "svg",
        { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
        createSvgElement("path", { d: ICON_PATHS[name] ?? CIRCLE_PATH }),
    );
