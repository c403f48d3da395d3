// Draws a short text over Copilot's screen. A tall dialog covers the timeline, and the SDK can draw nowhere else.
import { constants, writeFile } from "node:fs/promises";

const TERMINAL_DEVICE_PATH = process.platform === "win32" ? "\\\\.\\CONOUT$" : "/dev/tty";
const [SAVE_CURSOR, RESTORE_CURSOR] = ["\x1b7", "\x1b8"];
const TOP_RIGHT_CORNER = "\x1b[1;9999H";
const [NORMAL_VIDEO, REVERSE_VIDEO] = ["\x1b[0m", "\x1b[0;7m"];

/** @type {NodeJS.Timeout | undefined} */
let eraseTimer;

/**
 * Show `text` at the right end of the terminal's first row, which Copilot leaves blank. Does nothing without a terminal.
 * @param {string} text printable ASCII
 * @param {number} durationMs the time after which it is erased
 */
export function showOverlay(text, durationMs) {
    clearTimeout(eraseTimer);
    eraseTimer = setTimeout(() => drawText(" ".repeat(text.length), NORMAL_VIDEO), durationMs).unref();
    return drawText(text, REVERSE_VIDEO);
}

/** @type {(text: string, style: string) => Promise<void>} */
function drawText(text, style) {
    const sequence = `${SAVE_CURSOR}${TOP_RIGHT_CORNER}\x1b[${text.length}D${style}${text}${RESTORE_CURSOR}`;
    return writeFile(TERMINAL_DEVICE_PATH, sequence, { flag: constants.O_WRONLY }).catch(() => {});
}
