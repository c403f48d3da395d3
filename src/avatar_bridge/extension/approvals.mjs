// Passes the user's answers to permission requests to Copilot. It reads no events and decides nothing.
import { setTimeout as sleep } from "node:timers/promises";
import { pingHost } from "./actions.mjs";
import { submitAnswer } from "./answers.mjs";
import { openLink } from "./link.mjs";
import { COPILOT_PID } from "./terminal.mjs";

const RECONNECT_DELAY_MS = 1000;

/**
 * Stay connected to the sidecar and execute its answers. Never resolves. Installed stubs import it by this name.
 * @param {import("./relay.mjs").Session} session
 * @param {string} addressPath
 */
export async function passApprovals(session, addressPath) {
    process.on("SIGTERM", () => process.exit());
    for (;;) {
        const link = await openLink(addressPath, { type: "approvals", pid: COPILOT_PID, sessionId: session.sessionId });
        for await (const command of link?.messages ?? []) {
            // Not awaited: a command that waited behind an unanswered call would run after its timeout.
            (command.type === "ping" ? pingHost(session) : submitAnswer(session, command)).then((outcome) => {
                const data = { requestId: command.requestId, ...outcome };
                link?.socket.write(`${JSON.stringify({ type: "bridge.reply", data })}\n`);
            });
        }
        link?.socket.destroy();
        await sleep(RECONNECT_DELAY_MS, undefined, { ref: false });
    }
}
