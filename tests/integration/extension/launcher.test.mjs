// Running the package after it was reinstalled elsewhere.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { SOURCE_DIRECTORY, test, waitUntil } from "./fakes.mjs";

const { runCommand } = await import(new URL("launcher.mjs", SOURCE_DIRECTORY));

/** Define a test whose body also gets an installation, of which no file exists yet. */
function testInstallation(name, body) {
    test(name, (t) => {
        if (process.platform === "win32") return t.skip("needs POSIX scripts");
        const [python, launchFile, program] = ["python", "launch.json", "program"].map((name) =>
            join(t.directory, name),
        );
        return body(t, { python, launchFile, program });
    });
}

const writeScript = (path, body = 'echo "$@" > "$0.args"') => writeFile(path, `#!/bin/sh\n${body}`, { mode: 0o755 });
const readArgs = (path) => existsSync(`${path}.args`) && readFileSync(`${path}.args`, "utf8").trim();

testInstallation("the interpreter that launch.json names now is preferred", async (t, installation) => {
    const python = join(t.directory, "new-python");
    await Promise.all([writeScript(python), writeScript(installation.python)]);
    await writeFile(installation.launchFile, JSON.stringify({ python }));
    assert.equal(await runCommand(installation, "start"), undefined);
    assert.deepEqual([python, installation.python].map(readArgs), ["-P -E -m avatar_bridge start", false]);
});

testInstallation(
    "the program is run if the package is missing, but not after other errors",
    async (_, installation) => {
        await writeScript(installation.program);
        await writeScript(installation.python, "echo 'avatar-bridge: disk full' >&2; exit 1");
        assert.equal(await runCommand(installation, "open"), "disk full");
        assert.equal(readArgs(installation.program), false);
        await writeScript(installation.python, "echo 'No module named avatar_bridge' >&2; exit 1");
        assert.equal(await runCommand(installation, "open"), undefined);
        assert.equal(readArgs(installation.program), "open");
    },
);

testInstallation("start is retried once an installation exists again", async (t, installation) => {
    t.mock.timers.enable({ apis: ["setTimeout"] });
    assert.match(await runCommand(installation, "start"), /python ENOENT/);
    await writeScript(installation.program);
    t.mock.timers.tick(5000);
    assert.equal(await waitUntil(() => readArgs(installation.program)), "start");
});
