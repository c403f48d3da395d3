// Authorization to act as the user. A code from Copilot's terminal is exchanged for a key, which all tabs share.
import { getPreference, setPreference } from "../lib/preferences.js";
import { consumeUnlockCode } from "./token.js";

/** @import {Connection} from "./connection.js" */

/** Tracks whether the current socket is unlocked. */
export class UnlockState {
    isUnlocked = false;
    #connection;
    #onChange;

    /**
     * @param {Connection} connection
     * @param {() => void} onChange called after each unlock attempt
     */
    constructor(connection, onChange) {
        this.#connection = connection;
        this.#onChange = onChange;
        addEventListener("storage", ({ key }) => key === "key" && this.restoreUnlock());
    }

    /**
     * Unlock a new socket, which starts locked, with the stored key and the code from the URL. The single-use code is
     * sent even if there is a key, so that no other client can use it.
     */
    async restoreUnlock() {
        const code = consumeUnlockCode();
        const key = getPreference("key");
        this.isUnlocked = false;
        if (key) await this.#sendCredential({ key });
        if (code) await this.#sendCredential({ code });
    }

    /**
     * Unlock with `code`. Resolves with the error message, or with undefined on success.
     * @param {string} code
     */
    submitCode(code) {
        return this.#sendCredential({ code });
    }

    /** @param {{code?: string, key?: string}} credential */
    async #sendCredential(credential) {
        const { key, error } = await this.#connection.sendRequest({ type: "unlock", ...credential });
        if (key) setPreference("key", key);
        this.isUnlocked ||= !error;
        this.#onChange();
        return error;
    }
}
