// Connects to the sidecar's link port. Only a nonce is sent until the sidecar has proved that it knows the link key.
import { createHmac, randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { createInterface } from "node:readline";

/** @typedef {{socket: import("node:net").Socket, messages: AsyncIterableIterator<any>}} Link */

const HANDSHAKE_TIMEOUT_MS = 3000;

/** @type {(key: string, role: string, nonce: string) => string} */
const computeProof = (key, role, nonce) => createHmac("sha256", key).update(`${role} ${nonce}`).digest("hex");

/**
 * Return a link over which `hello` has been sent, or undefined if the connection or the handshake fails.
 * @param {string} addressPath
 * @param {object} hello
 * @returns {Promise<Link | undefined>}
 */
export async function openLink(addressPath, hello) {
    /** @type {import("node:net").Socket | undefined} */
    let socket;
    try {
        const { link_port: port, link_key: key } = JSON.parse(await readFile(addressPath, "utf8"));
        socket = connect({ host: "127.0.0.1", port, noDelay: true, timeout: HANDSHAKE_TIMEOUT_MS });
        socket.on("error", () => {}).on("timeout", () => socket?.destroy());
        const messages = readMessages(socket);
        const nonce = randomBytes(16).toString("hex");
        socket.write(`${JSON.stringify({ nonce })}\n`);
        const { value: greeting } = await messages.next();
        if (greeting.proof !== computeProof(key, "sidecar", nonce))
            throw new Error("proof does not match the link key");
        socket
            .setTimeout(0)
            .write(`${JSON.stringify({ ...hello, proof: computeProof(key, "caller", greeting.nonce) })}\n`);
        return { socket, messages };
    } catch {
        socket?.destroy();
        return undefined;
    }
}

/**
 * Yield each line of `socket` as a JSON object. An invalid line closes the socket.
 * @param {import("node:net").Socket} socket
 */
async function* readMessages(socket) {
    const lines = createInterface({ input: socket });
    socket.on("close", () => lines.close());
    try {
        for await (const line of lines) {
            const message = JSON.parse(line);
            if (!(message instanceof Object)) throw new Error("the line is not a JSON object");
            yield message;
        }
    } catch {
        socket.destroy();
    }
}
