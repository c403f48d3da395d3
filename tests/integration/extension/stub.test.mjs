// The file that is installed, run as Copilot runs it.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { SOURCE_DIRECTORY, test } from "./fakes.mjs";

const LOGGING_SDK = `export async function joinSession({ commands }) {
    process.once("beforeExit", commands[0].handler);
    return { log: async (text) => console.log(text) };
}`;

/** Return the stub's output. Rejects unless it exits with status 0: hosts restart one that crashes, in a loop. */
async function runStub(t, sdk, launchJson, { stub = "extension.mjs", platform = process.platform } = {}) {
    const [stubDirectory, sdkDirectory] = ["extensions/avatar-bridge", "node_modules/@github/copilot-sdk"].map((path) =>
        join(t.directory, path),
    );
    for (const directory of [stubDirectory, sdkDirectory]) await mkdir(directory, { recursive: true });
    await writeFile(join(sdkDirectory, "package.json"), JSON.stringify({ exports: { "./extension": "./sdk.mjs" } }));
    await writeFile(
        join(sdkDirectory, "sdk.mjs"),
        `Object.defineProperty(process, "platform", { value: "${platform}" }); ${sdk}`,
    );
    await writeFile(join(stubDirectory, "launch.json"), launchJson);
    await copyFile(new URL(stub, SOURCE_DIRECTORY), join(stubDirectory, "extension.mjs"));
    const options = { env: { COPILOT_HOME: t.directory, PATH: t.directory } };
    return (await promisify(execFile)(process.execPath, [join(stubDirectory, "extension.mjs")], options)).stdout;
}

test("a missing program is reported at the start, and again at /avatar", async (t) => {
    for (const launchJson of [JSON.stringify({ python: join(t.directory, "no-python") }), "{damaged"])
        assert.equal((await runStub(t, LOGGING_SDK, launchJson)).match(/cannot find its program/g)?.length, 2);
});

test("a session that cannot be joined does not crash the stub", async (t) => {
    assert.equal(await runStub(t, "export const joinSession = () => Promise.reject(new Error('no'));", "{}"), "");
});

test("the canvas is opt-in on Linux, and opt-out elsewhere", async (t) => {
    const sdk = `export const createCanvas = (canvas) => canvas;
        export const joinSession = ({ canvases }) => Promise.reject(console.log(canvases.length));`;
    for (const [platform, launchJson, expectedCount] of [
        ["linux", "{}", 0],
        ["linux", '{"canvas": true}', 1],
        ["darwin", "null", 1],
        ["darwin", '{"canvas": false}', 0],
    ])
        assert.equal(
            await runStub(t, sdk, launchJson, { platform }),
            `${expectedCount}\n`,
            `${platform} ${launchJson}`,
        );
});

test("the permission handler is registered only in a session that is known to be interactive", async (t) => {
    if (process.platform === "win32") return t.skip("needs a POSIX script");
    const script = `#!/bin/sh\necho '{"python": "python", "hasScreen": false}'`;
    await writeFile(join(t.directory, "avatar-bridge"), script, { mode: 0o755 });
    const launchJson = JSON.stringify({ python: join(t.directory, "deleted-python") });
    for (const [capabilities, expected] of [
        [{ ui: { canvases: true } }, "registered\n"],
        [{ ui: { canvases: false, elicitation: true } }, ""],
        [{}, ""],
    ]) {
        const sdk = `export async function joinSession({ onPermissionRequest }) {
            if (onPermissionRequest) console.log("registered");
            return ${JSON.stringify({ capabilities })};
        }`;
        assert.equal(await runStub(t, sdk, launchJson, { stub: "approvals-extension.mjs" }), expected);
    }
});
