// Passes the user's answer to a pending request to Copilot.
import { answerPlan, approvePlanWithAllPermissions } from "./plans.mjs";

/**
 * @import {Outcome} from "./actions.mjs"
 * @typedef {"permission" | "form" | "question" | "plan" | "allowAllPlan" | "limit" | "modelSwitch"} AnswerKind
 */

/**
 * Resolve the pending request `id` with `response`, through the host call for `kind`.
 * @param {import("./relay.mjs").Session} session
 * @param {{kind: AnswerKind, id: string, response: any}} command
 * @returns {Promise<Outcome>}
 */
export async function submitAnswer(session, { kind, id: requestId, response }) {
    const { ui, permissions } = session.rpc;
    /** @type {Record<AnswerKind, () => Promise<{success: boolean, error?: string}>>} */
    const answerCalls = {
        permission: () => permissions.handlePendingPermissionRequest({ requestId, result: response }),
        form: () => ui.handlePendingElicitation({ requestId, result: response }),
        question: () => ui.handlePendingUserInput({ requestId, response }),
        plan: () => answerPlan(session, requestId, response),
        allowAllPlan: () => approvePlanWithAllPermissions(session, requestId, response),
        limit: () => ui.handlePendingSessionLimitsExhausted({ requestId, response }),
        modelSwitch: () => ui.handlePendingAutoModeSwitch({ requestId, response }),
    };
    try {
        const { success, error = "it was answered first elsewhere" } = await answerCalls[kind]();
        if (success) session.log("avatar-bridge: you answered that on the page.", { ephemeral: true }).catch(() => {});
        return { ok: success, error };
    } catch (error) {
        return { error: String(error) };
    }
}
