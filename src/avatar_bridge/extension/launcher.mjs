// Runs the commands of the installed avatar-bridge package, which may be reinstalled elsewhere while Copilot runs.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";

/**
 * The content of launch.json, merged with the output of `avatar-bridge locate`.
 * @typedef {object} Installation
 * @property {string} python
 * @property {string} relay
 * @property {string} log
 * @property {string} address
 * @property {boolean} hasScreen
 * @property {string} [launchFile] the path of launch.json
 * @property {string} [program] the name of the command on the PATH
 * @property {boolean} [autoOpen]
 * @property {boolean} [canvas]
 */

// -P, -E and the working directory keep Python from importing the project's modules.
const PYTHON_ARGS = ["-P", "-E", "-m", "avatar_bridge"];
const RESTART_DELAY_MS = 5000;

/** @type {NodeJS.Timeout | undefined} */
let restartTimer;

/**
 * Run `avatar-bridge` with `args`, from the first installation that exists. Resolves to the cause of its failure, or
 * to undefined if it succeeded. If no installation exists, `start` is retried in the background until one does.
 * @param {Installation} installation
 * @param {string[]} args
 * @returns {Promise<string | undefined>}
 */
export async function runCommand(installation, ...args) {
    const isStart = args[0] === "start";
    if (isStart) clearTimeout(restartTimer);
    let firstCause;
    for (const [program, ...programArgs] of listCommands(installation)) {
        const { cause, isMissing } = await runProgram(program, [...programArgs, ...args]);
        if (!isMissing) return cause;
        firstCause ??= cause;
    }
    // A reinstallation can outlast the relay's own retries, after which it only waits for a sidecar to appear.
    if (isStart) restartTimer = setTimeout(runCommand, RESTART_DELAY_MS, installation, ...args).unref();
    return firstCause;
}

/**
 * Return the command lines that may run the package: the interpreter that launch.json names now, the one that was
 * located when the session started, and the program on the PATH.
 * @param {Installation} installation
 * @returns {string[][]}
 */
function listCommands({ python, launchFile, program }) {
    const interpreters = [...new Set([readRegisteredPython(launchFile), python])].filter(
        (path) => path && typeof path === "string",
    );
    return [...interpreters.map((path) => [path, ...PYTHON_ARGS]), ...(program ? [[program]] : [])];
}

/**
 * Return the interpreter's path in `launchFile`, or undefined if that file is missing or invalid.
 * @param {string} [launchFile]
 */
function readRegisteredPython(launchFile) {
    try {
        return launchFile && JSON.parse(readFileSync(launchFile, "utf8")).python;
    } catch {
        return undefined;
    }
}

/**
 * Run `program` with `args`. `cause` describes a failure; `isMissing` is true if the program or a module is absent.
 * @param {string} program
 * @param {string[]} args
 * @returns {Promise<{cause?: string, isMissing?: boolean}>}
 */
function runProgram(program, args) {
    return new Promise((resolve) =>
        execFile(program, args, { cwd: homedir(), windowsHide: true }, (error, _, stderr) => {
            if (!error) return resolve({});
            const cause = stderr.trim().split("\n").at(-1)?.replace("avatar-bridge: ", "") || error.message.trim();
            resolve({ cause, isMissing: error.code === "ENOENT" || cause.includes("No module named") });
        }),
    );
}
