// Values in localStorage, which all tabs share: the user's settings, the seen attention items, the token and the key.

/** @typedef {"theme" | "notify" | "speak" | "token" | "key" | "seen"} PreferenceName */

/**
 * Used where a webview denies access to localStorage.
 * @type {Map<string, string>}
 */
const fallbackStorage = new Map();

/**
 * Return the stored value of `name`, or "" if there is none.
 * @param {PreferenceName} name
 */
export function getPreference(name) {
    try {
        return fallbackStorage.get(name) ?? localStorage.getItem(name) ?? "";
    } catch {
        return "";
    }
}

/**
 * Store `value` under `name`, in memory if localStorage fails.
 * @param {PreferenceName} name
 * @param {string} value
 */
export function setPreference(name, value) {
    try {
        localStorage.setItem(name, value);
    } catch {
        fallbackStorage.set(name, value);
    }
}
