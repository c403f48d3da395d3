// The access token. It is removed from the URL at once, so that no bookmark, screenshot or history entry contains it.
import { getPreference, setPreference } from "../lib/preferences.js";
import { getRoute } from "../lib/route.js";

// The token from the URL is stored only after verification. Otherwise an outdated URL would disconnect every tab.
let unverifiedToken = "";
let unlockCode = "";

/** Return the unlock code from the URL on the first call, and "" afterwards. */
export function consumeUnlockCode() {
    const code = unlockCode;
    unlockCode = "";
    return code;
}

/** Return the token for the next handshake: that from the URL, else the stored one, else "". */
export const getToken = () => unverifiedToken || getPreference("token");

/**
 * Move the token or ticket, and the unlock code, from the URL to memory. Return whether the URL had a token or ticket.
 * The handshake exchanges a ticket for the token.
 */
export function extractTokenFromUrl() {
    const route = getRoute();
    const token = route.get("token") ?? route.get("ticket");
    if (token === null) return false;
    unverifiedToken = token;
    unlockCode = route.get("code") ?? "";
    for (const name of ["token", "ticket", "code"]) route.delete(name);
    history.replaceState(null, "", `#${route}`);
    return true;
}

/**
 * Store `token` for all tabs, after a successful handshake.
 * @param {string} token
 */
export function storeVerifiedToken(token) {
    unverifiedToken = "";
    if (token === getPreference("token")) return;
    setPreference("key", ""); // the unlock key belongs to the previous token, and must not be sent to this server
    setPreference("token", token);
}

/** Discard the token from the URL, after a rejected handshake. Return whether a stored token remains to be tried. */
export function discardUnverifiedToken() {
    const hadUnverifiedToken = !!unverifiedToken;
    unverifiedToken = "";
    return hadUnverifiedToken && !!getToken();
}
