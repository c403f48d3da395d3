// avatar-bridge: lets you allow or deny a request on the page. Written by `avatar-bridge install --approvals`.
// It decides nothing. It stands apart so that a No in Copilot's grant dialog costs nothing else.
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { promisify } from "node:util";
import { joinSession } from "@github/copilot-sdk/extension";

/** @returns {Promise<import("./relay.mjs").Installation>} */
async function locate() {
    const options = { cwd: homedir(), timeout: 60_000, windowsHide: true };
    /** @type {(program: string, args: string[]) => Promise<{stdout: string}>} */
    const runLocate = async (program, args) => promisify(execFile)(program, [...args, "locate"], options);
    const { stdout } = await readFile(new URL("../avatar-bridge/launch.json", import.meta.url), "utf8")
        .then((text) => runLocate(JSON.parse(text).python, ["-P", "-E", "-m", "avatar_bridge"]))
        .catch(() => runLocate("avatar-bridge", []));
    return JSON.parse(stdout.slice(stdout.lastIndexOf('{"python"')));
}

async function start() {
    // With `-p` or a prompt on stdin, a handler makes Copilot wait indefinitely for a response. The capabilities are
    // known only after joining, so join without one first. Copilot CLI 1.0.102 offers canvases only when interactive.
    const { capabilities } = await joinSession({});
    const found = await locate();
    if (!capabilities.ui?.canvases && !found.hasScreen) return;
    const session = await joinSession({ onPermissionRequest: () => ({ kind: "no-result" }) });
    return (await import(new URL("approvals.mjs", found.relay).href)).passApprovals(session, found.address);
}

// A failure stays here: hosts restart an extension that exits, in a loop. The other extension reports a broken package.
start().catch(() => {});
