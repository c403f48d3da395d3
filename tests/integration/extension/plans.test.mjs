import assert from "node:assert/strict";
import { SOURCE_DIRECTORY, test } from "./fakes.mjs";

const { submitAnswer } = await import(new URL("answers.mjs", SOURCE_DIRECTORY));

const APPROVAL = { kind: "allowAllPlan", id: "r", response: { approved: true, selectedAction: "autopilot" } };

/** Return a session in plan mode under manual approval. `state` reflects the calls that it receives. */
function createSession({ isPending = true, isAllowAllPermitted = true, needsCompaction = false }) {
    const state = { mode: "plan", permissionMode: "manual", isApproved: false };
    const permissions = {
        getMode: async () => ({ mode: state.permissionMode }),
        setMode: async ({ mode }) => ({ mode: (state.permissionMode = isAllowAllPermitted ? mode : "manual") }),
    };
    async function setMode({ mode }) {
        if (needsCompaction) return { status: "confirmation_required" };
        state.mode = mode;
        return { status: "applied", modeApplied: true };
    }
    const ui = { handlePendingExitPlanMode: async () => ({ success: (state.isApproved = isPending) }) };
    return { state, rpc: { permissions, ui, mode: { set: setMode } }, log: async () => {} };
}

for (const [options, expectedError] of [
    [{ isPending: false }, /answered first/],
    [{ isAllowAllPermitted: false }, /policy/],
    [{ needsCompaction: true }, /compaction/],
])
    test(`a failed approval leaves the permissions and the mode unchanged: ${JSON.stringify(options)}`, async () => {
        const session = createSession(options);
        const { ok, error } = await submitAnswer(session, APPROVAL);
        assert.equal(ok, false);
        assert.match(error, expectedError);
        assert.deepEqual(session.state, { mode: "plan", permissionMode: "manual", isApproved: false });
    });

test("the answer to a model switch reaches Copilot", async () => {
    const calls = [];
    const ui = { handlePendingAutoModeSwitch: async (parameters) => ({ success: calls.push(parameters) > 0 }) };
    const { ok } = await submitAnswer(
        { rpc: { ui }, log: async () => {} },
        { kind: "modelSwitch", id: "r", response: "no" },
    );
    assert.deepEqual([ok, calls], [true, [{ requestId: "r", response: "no" }]]);
});
