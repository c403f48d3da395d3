// Opens a socket on which the server has proved that it knows the page's secret. The secret itself is never sent.

/** @import {Authenticate, Authenticated, Challenge} from "../wire.js" */

const HANDSHAKE_TIMEOUT_MS = 10_000;

/**
 * Run the handshake on a new socket. Messages after the server's proof go to the listeners that `onVerified` adds.
 * Resolves, with the close code if there is one, once the socket has closed or the handshake has failed.
 * @param {string} query the socket's options
 * @param {string} secret the token or a ticket
 * @param {AbortSignal} signal closes the socket
 * @param {(socket: WebSocket, confirmation: Authenticated) => void} onVerified
 * @returns {Promise<number | undefined>}
 */
export async function runVerifiedSocket(query, secret, signal, onVerified) {
    // The id must be known before the socket opens: see server/handshake.py.
    const instanceId = await fetchInstanceId();
    if (!instanceId || signal.aborted) return undefined;
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws?${query}&handshake=1`);
    return new Promise((resolve) => {
        const abortHandshake = () => {
            socket.close();
            resolve(undefined);
        };
        const timer = setTimeout(abortHandshake, HANDSHAKE_TIMEOUT_MS);
        signal.addEventListener("abort", abortHandshake);
        socket.onclose = ({ code }) => resolve(code);
        /** @type {string | undefined} */
        let expectedProof;
        socket.onmessage = async ({ data }) => {
            const message = parseMessage(data);
            if (message?.type === "challenge" && !expectedProof) {
                const nonce = crypto.randomUUID();
                const transcript = `${instanceId} ${message.nonce} ${nonce}`;
                const proof = await computeProof(secret, `page ${transcript}`);
                expectedProof = await computeProof(secret, `server ${transcript}`);
                socket.send(JSON.stringify(/** @satisfies {Authenticate} */ ({ type: "authenticate", nonce, proof })));
            } else if (message?.type === "authenticated" && expectedProof && message.proof === expectedProof) {
                clearTimeout(timer);
                socket.onmessage = null;
                onVerified(socket, message);
            } else abortHandshake();
        };
    });
}

/** Return the id of the server that holds the port, or undefined if none responds. */
async function fetchInstanceId() {
    const signal = AbortSignal.timeout(HANDSHAKE_TIMEOUT_MS);
    return fetch("/instance", { cache: "no-store", redirect: "error", signal })
        .then((response) => (response.ok ? response.text() : undefined))
        .catch(() => undefined);
}

/** @type {(data: string) => Challenge | Authenticated | undefined} */
function parseMessage(data) {
    try {
        return JSON.parse(data);
    } catch {
        return undefined;
    }
}

/**
 * Return the HMAC-SHA256 of `text` in hexadecimal.
 * @type {(secret: string, text: string) => Promise<string>}
 */
async function computeProof(secret, text) {
    const encoder = new TextEncoder();
    const algorithm = { name: "HMAC", hash: "SHA-256" };
    const key = await crypto.subtle.importKey("raw", encoder.encode(secret), algorithm, false, ["sign"]);
    const digest = new Uint8Array(await crypto.subtle.sign(algorithm, key, encoder.encode(text)));
    return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
