// avatar-bridge: live, named cards for this session's sub-agents. Written by `avatar-bridge install`.
// This file only joins the session and finds the installed package, so it works with any version of the package.
import { execFile } from "node:child_process";
import { readFile, realpath } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import * as sdk from "@github/copilot-sdk/extension";

const NAME = "avatar-bridge";
const ABOUT = "Live cards of this session's sub-agents";
const COPILOT_HOME = process.env.COPILOT_HOME || join(homedir(), ".copilot");
const USER_FOLDER = join(COPILOT_HOME, "extensions", NAME);

/** Copilot runs both the user's copy and a project's. The project's gives way, unless the other is disabled. */
async function isSpareCopy() {
    const usersCopy = await realpath(join(USER_FOLDER, "extension.mjs")).catch(() => undefined);
    if (!usersCopy || usersCopy === (await realpath(new URL(import.meta.url)))) return false;
    return !(await readFile(join(COPILOT_HOME, "settings.json"), "utf8").catch(() => "")).includes(`"user:${NAME}"`);
}

/** Return the content of launch.json, or an empty object if it is missing or invalid. */
function readSettings() {
    return readFile(join(USER_FOLDER, "launch.json"), "utf8")
        .then((text) => ({ ...JSON.parse(text) }))
        .catch(() => ({}));
}

/**
 * @param {{python: string}} settings
 * @returns {Promise<import("./relay.mjs").Installation>}
 */
async function findInstallation(settings) {
    // Started from the home folder, so that nothing in the project can pass itself off as the package.
    const options = { cwd: homedir(), timeout: 60_000, windowsHide: true };
    /** @type {(program: string, args: string[]) => Promise<{stdout: string}>} */
    const run = async (program, args) => promisify(execFile)(program, [...args, "locate"], options);
    const { stdout } = await run(settings.python, ["-P", "-E", "-m", "avatar_bridge"]).catch(() => run(NAME, []));
    return { ...settings, ...JSON.parse(stdout.slice(stdout.lastIndexOf('{"python"'))) };
}

/** @returns {Promise<import("./relay.mjs").Relay | undefined>} */
async function start() {
    if (await isSpareCopy()) return sdk.joinSession({}).then(() => undefined);
    const open = async () => ({ url: await (await started)?.url(), title: "Agents" });
    const settings = await readSettings();
    // On Linux, opening a canvas can hang Copilot CLI 1.0.102, and the model can open any registered canvas.
    const hasCanvas = settings.canvas ?? process.platform !== "linux";
    const canvas = hasCanvas && sdk.createCanvas?.({ id: NAME, displayName: "Agents", description: ABOUT, open });
    const handler = async () => ((await started) ? (await started)?.show() : complain());
    const session = await sdk.joinSession({
        commands: [{ name: "avatar", description: ABOUT, handler }],
        canvases: canvas ? [canvas] : [],
    });
    const advice = `The ${NAME} extension cannot find its program. Install ${NAME} from its own repository, put it on your PATH, and restart Copilot.`;
    const complain = () => session.log(advice, { ephemeral: true, level: "warning" });
    try {
        const installation = await findInstallation(settings);
        return new (await import(installation.relay)).Relay(session, installation);
    } catch {
        await complain();
        return undefined;
    }
}

// A failure stays here: hosts restart an extension that exits, in a loop.
const started = start().catch(() => undefined);
