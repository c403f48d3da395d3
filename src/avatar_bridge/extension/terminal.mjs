// Shows links, unlock codes and warnings in the Copilot terminal that runs this extension.
import { createHash, randomInt } from "node:crypto";
import { appendFile, mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { showOverlay } from "./overlay.mjs";

const CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"; // no two characters look alike
const TYPED_CODE_LENGTH = 8;
const LINK_CODE_LENGTH = 20;
const CODE_OVERLAY_MS = 60_000;
const CONTROL_CHARACTERS = /[\p{Cc}\p{Bidi_Control}]+/gu;

export const COPILOT_PID = Number(process.env.COPILOT_EXTENSION_PARENT_PID) || process.ppid;

export class Terminal {
    #session;
    #logPath;
    #hasScreen;
    /** @type {Set<string>} */
    #reportedProblems = new Set();

    /**
     * @param {import("./relay.mjs").Session} session
     * @param {import("./relay.mjs").Installation} installation
     */
    constructor(session, { log, hasScreen }) {
        this.#hasScreen = hasScreen;
        this.#session = session;
        this.#logPath = log;
    }

    /**
     * Whether a user sees this terminal. With `-p`, or a prompt on stdin, any output would go to stdout, and so into
     * scripts and CI logs. The host reports itself as interactive even then, but it offers no canvases.
     */
    get isInteractive() {
        return !!this.#session.capabilities?.ui?.canvases || (process.platform === "linux" && this.#hasScreen);
    }

    /**
     * Show `link`, with a new unlock code appended.
     * @param {string} link contains the token
     * @param {import("./feed.mjs").EventFeed} feed
     */
    showLink(link, feed) {
        const code = this.#generateCode(LINK_CODE_LENGTH, feed);
        const tip = link.replace(/&terminal=\d+/, `$&&code=${code}`);
        this.#showSecret("avatar-bridge shows this session on a page. /avatar opens it.", tip);
    }

    /**
     * Show a new unlock code, for the user to type on the page.
     * @param {import("./feed.mjs").EventFeed} feed
     */
    showCode(feed) {
        const tip = `Code: ${this.#generateCode(TYPED_CODE_LENGTH, feed).replace(/.{4}/, "$&-")}`;
        this.#showSecret("avatar-bridge: a page asks to be unlocked. If it is yours, type this code there.", tip);
        showOverlay(` ${tip} `, CODE_OVERLAY_MS);
    }

    /**
     * Return a new code, and send its digest to the sidecar.
     * @type {(length: number, feed: import("./feed.mjs").EventFeed) => string}
     */
    #generateCode(length, feed) {
        const code = Array.from({ length }, () => CODE_ALPHABET[randomInt(CODE_ALPHABET.length)]).join("");
        const digest = createHash("sha256").update(code).digest("hex");
        feed.sendControlEvent({ type: "bridge.code", data: { digest, typed: length === TYPED_CODE_LENGTH } });
        return code;
    }

    /**
     * `/share` exports every message on screen, also an ephemeral one, but leaves out its tip.
     * @type {(message: string, tip: string) => void}
     */
    #showSecret(message, tip) {
        this.#session.rpc.log({ message, tip, ephemeral: true }).catch(() => {});
    }

    /**
     * Write `problem` to the log, and show it if the terminal is interactive. A repeated `problem` is ignored.
     * @param {string} problem may quote the host, or a path
     */
    async showWarning(problem) {
        const text = problem.replace(CONTROL_CHARACTERS, " ");
        if (this.#reportedProblems.has(text)) return;
        this.#reportedProblems.add(text);
        await mkdir(dirname(this.#logPath), { recursive: true, mode: 0o700 })
            .then(() => appendFile(this.#logPath, `${new Date().toISOString()} ${process.pid} EXTENSION ${text}\n`))
            .catch(() => {});
        if (!this.isInteractive) return;
        const line = `avatar-bridge: ${text}. Its log is ${this.#logPath}`;
        await this.#session.log(line, { ephemeral: true, level: "warning" }).catch(() => {});
    }

    /** Allow the problems that were already reported to be reported again. */
    clearWarnings() {
        this.#reportedProblems.clear();
    }
}
