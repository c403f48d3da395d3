// Approves a plan with the same steps as Copilot's terminal: permissions, then mode and model, then the response.

/**
 * @import {Session} from "./relay.mjs"
 * @typedef {Parameters<Session["rpc"]["ui"]["handlePendingExitPlanMode"]>[0]["response"]} PlanResponse
 */

const CONTINUATION_PROMPT = "The plan is approved. Implement it now.";

/**
 * Return `request`, with the session's `permissionMode` if it is a plan. That decides which approvals are offered.
 * @param {Session} session
 * @param {{type: string, data: any} | undefined} request
 */
export async function addPermissionMode(session, request) {
    if (request?.type !== "exit_plan_mode.requested") return request;
    // If the mode is unknown, the plan is still shown, as under manual approval.
    const currentPermissions = await (async () => session.rpc.permissions.getMode())().catch(() => undefined);
    return { ...request, data: { ...request.data, permissionMode: currentPermissions?.mode } };
}

/**
 * Allow all permissions and approve the plan. If the plan is not approved, the previous permission mode is restored.
 * @param {Session} session must have the user's grant for permissions
 * @param {string} requestId
 * @param {PlanResponse} response
 * @returns {Promise<{success: boolean, error?: string}>}
 */
export async function approvePlanWithAllPermissions(session, requestId, response) {
    const { permissions } = session.rpc;
    const previousPermissions = await permissions.getMode();
    let result;
    try {
        const { mode } = await permissions.setMode({ mode: "allow-all" });
        if (mode !== "allow-all") return { success: false, error: "a policy forbids allowing all permissions" };
        result = await answerPlan(session, requestId, response);
        return result;
    } finally {
        if (!result?.success) await permissions.setMode({ mode: previousPermissions.mode });
    }
}

/**
 * Reject or approve the plan. An approval first leaves plan mode and restores the session's own model.
 * @param {Session} session
 * @param {string} requestId
 * @param {PlanResponse} response
 * @returns {Promise<{success: boolean, error?: string}>}
 */
export async function answerPlan(session, requestId, response) {
    const { ui, mode } = session.rpc;
    if (!response.approved) return ui.handlePendingExitPlanMode({ requestId, response });
    const transition = await mode.set({
        mode: response.selectedAction?.startsWith("autopilot") ? "autopilot" : "interactive",
        expectedMode: "plan", // no effect if the terminal has approved the plan first
        restorePlanModel: true,
        planExitAction: response.selectedAction,
    });
    if (transition?.status === "confirmation_required")
        return { success: false, error: "restoring the model requires a compaction; approve the plan in the terminal" };
    const { deferImplementation, armInteractiveContinuation, modeApplied } = transition ?? {};
    const approval = ui.handlePendingExitPlanMode({ requestId, response: { ...response, deferImplementation } });
    if (armInteractiveContinuation) continueWhenIdle(session, approval);
    const result = await approval;
    if (!result.success && modeApplied) await mode.set({ mode: "plan" }); // the terminal rejected the plan first
    return result;
}

/**
 * Start the implementation in a new turn: a turn keeps its model, so Copilot ends the one that made the plan.
 * @param {Session} session
 * @param {Promise<{success: boolean}>} approval
 */
function continueWhenIdle(session, approval) {
    const unsubscribe = session.on("session.idle", async ({ data }) => {
        unsubscribe();
        try {
            if (data.aborted || !(await approval).success || (await session.rpc.mode.get()) !== "interactive") return;
            await session.send({ prompt: CONTINUATION_PROMPT, displayPrompt: "" });
        } catch (error) {
            const warning = `avatar-bridge: the approved plan was not started: ${error}`;
            session.log(warning, { ephemeral: true, level: "warning" }).catch(() => {});
        }
    });
}
