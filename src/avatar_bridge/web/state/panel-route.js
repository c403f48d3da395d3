// The route parameters that control the details panel: `panel` selects its subject, and `call` highlights a tool call.
import { navigate } from "../lib/route.js";

/** @import {MemberView} from "../wire.js" */

/**
 * Return the `panel` value for a run, or for the main agent if `instanceId` is "".
 * @param {string} instanceId
 */
export const getRunPanelId = (instanceId) => (instanceId ? `run:${instanceId}` : "main");

/**
 * Return the `panel` value for a team member.
 * @param {{stableIdentityKey: string | null}} member
 */
export const getMemberPanelId = (member) => `member:${member.stableIdentityKey}`;

/**
 * Open the panel of a run, or of the main agent if `instanceId` is "", and highlight tool call `callNumber`.
 * @type {(instanceId: string, callNumber?: number | null) => void}
 */
export const openRunPanel = (instanceId, callNumber) =>
    navigate({ panel: getRunPanelId(instanceId), call: callNumber }, "push");

/**
 * Open the panel of `member`.
 * @param {MemberView} member
 */
export const openMemberPanel = (member) => navigate({ panel: getMemberPanelId(member), call: null }, "push");

/**
 * Close the panel. With "push", Back reopens it.
 * @param {"push" | "replace"} historyMode
 */
export const closePanel = (historyMode) => navigate({ panel: null, call: null }, historyMode);
