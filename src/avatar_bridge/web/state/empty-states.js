// The messages that explain why there are no current cards, and what the user can do.
import { formatTimestamp } from "../lib/format.js";

/**
 * @import {SessionMessage} from "../wire.js"
 * @import {Model} from "./model.js"
 */

/** @typedef {{title: string, advice: string, pose: string}} EmptyState `pose` is that of the avatar beside it */

/** @type {(pose: string, title: string, advice: string) => EmptyState} */
const buildState = (pose, title, advice) => ({ pose, title, advice });

/**
 * Return the reason why live data is unavailable, or undefined if the cards are current.
 * @param {Model} model
 * @returns {EmptyState | undefined}
 */
export function getUnavailableState({ connectionStatus, session }) {
    if (connectionStatus === "denied")
        return buildState(
            "failed",
            "This page has no token that works",
            "Run “avatar-bridge open”, or type /avatar in Copilot. This page then connects too.",
        );
    if (connectionStatus === "notFound")
        return buildState("failed", "There is no such session", "Go to “All sessions”.");
    if (connectionStatus === "full")
        return buildState("waiting", "Too many pages are open", "Close another one, and this one connects by itself.");
    if (session?.state === "ended" && !session.playback)
        return buildState("ended", "The session has ended", "If you resume it, this page follows.");
    if (connectionStatus === "disconnected")
        return buildState("ended", "avatar-bridge is not running", "Start Copilot, or run “avatar-bridge open”.");
    if (connectionStatus === "reconnecting")
        return buildState("thinking", "Reconnecting…", "There is nothing to do: the page comes back by itself.");
    if (!session) return buildState("thinking", "Connecting…", "This takes a moment.");
    if (session.loading !== null)
        return buildState(
            "reading",
            `Reading the session… ${Math.round(session.loading * 100)}%`,
            "The cards follow in a moment.",
        );
    if (session.silentSince && session.canAct)
        return buildState(
            "interrupted",
            "Copilot is not responding",
            "It is suspended or hangs. After Ctrl+Z, type “fg” in its terminal. Open requests wait until then.",
        );
    if (session.silentSince)
        return buildState(
            "interrupted",
            `Silent since ${formatTimestamp(session.silentSince)}`,
            "Copilot may be idle, or may have crashed. Look at its terminal.",
        );
    return undefined;
}

/**
 * Return whether `session` is a placeholder for a terminal or directory that has no session yet.
 * @param {SessionMessage} session
 */
export const isPlaceholderSession = (session) => session.hasList && !session.logId && !session.playback;

/**
 * Return the message for a grid that displays no card.
 * @param {Model} model
 */
export function getEmptyState(model) {
    if (model.cards.size) return buildState("reading", "No card matches", "Clear the search, or choose “Any status”.");
    const { session, connectionStatus } = model;
    if (connectionStatus === "open" && session && isPlaceholderSession(session) && session.loading === null)
        return buildState("idle", "No session here yet", "Start Copilot in this directory, and it shows here.");
    const advice = session?.playback
        ? "They appear here as the session plays."
        : "Give Copilot a task for the team, and each agent appears here as it starts.";
    return getUnavailableState(model) ?? buildState("idle", "No agents yet", advice);
}
