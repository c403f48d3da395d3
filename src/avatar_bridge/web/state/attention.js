// The attention queue: the requests, failures, trouble reports and finished turns of all sessions.
// The keys of the items that the user has seen are kept in localStorage.
import { getBaseName } from "../lib/format.js";
import { getPreference, setPreference } from "../lib/preferences.js";
import { getRouteParameter } from "../lib/route.js";

/**
 * @import {LogEntry, Need, SessionMessage} from "../wire.js"
 * @import {Model} from "./model.js"
 */

/** @typedef {Need & {key: string, log: LogEntry | undefined, isInCurrentSession: boolean}} AttentionItem */

const MAX_SEEN_KEY_COUNT = 200;
const HEADLINE_SUFFIXES = {
    request: "needs you",
    trouble: "is in trouble",
    failure: "has failed",
    budget: "has a budget alert",
};

/** The icon name for each kind of item. */
export const ATTENTION_ICONS = {
    request: "waiting",
    trouble: "warning",
    failure: "failed",
    turn: "done",
    budget: "warning",
};

const getSeenKeys = () => getPreference("seen").split("\n");

/**
 * Remove `item` from the queue of every tab.
 * @param {AttentionItem} item
 */
export function markSeen(item) {
    setPreference("seen", [...getSeenKeys().slice(1 - MAX_SEEN_KEY_COUNT), item.key].join("\n"));
}

/** @type {(need: Need, log: LogEntry | undefined, isInCurrentSession: boolean) => AttentionItem} */
function buildItem(need, log, isInCurrentSession) {
    const key = [log?.logId, need.kind, need.who.instanceId, need.since, need.requestId].join(" ");
    return { ...need, log, isInCurrentSession, key };
}

/** @type {(session: SessionMessage | undefined, log: LogEntry | undefined) => Need[]} */
function getCurrentSessionNeeds(session, log) {
    if (!session || (session.silentSince && !session.canAct)) return [];
    const needs = (session.state === "ended" ? log : session)?.needs ?? [];
    // A replay displays its requests, but its turns and failures need no action.
    return session.source === "replay" ? needs.filter((need) => need.kind === "request") : needs;
}

/**
 * Return the items that the user has not seen, oldest first.
 * @param {Model} model
 * @returns {AttentionItem[]}
 */
export function getAttentionQueue({ session, logs = [], connectionStatus }) {
    if (connectionStatus === "disconnected" || connectionStatus === "denied") return [];
    // A session can continue, and open requests, while it is replayed. Its log then counts as another session.
    const currentLog = getRouteParameter("replay") ? undefined : logs.find((log) => log.logId === session?.logId);
    const items = [
        ...getCurrentSessionNeeds(session, currentLog).map((need) => buildItem(need, currentLog, true)),
        ...logs.flatMap((log) => (log === currentLog ? [] : log.needs.map((need) => buildItem(need, log, false)))),
    ];
    const seenKeys = items.some((item) => item.kind !== "request") ? getSeenKeys() : [];
    return items
        .filter((item) => !seenKeys.includes(item.key))
        .sort((a, b) => (a.since ?? "").localeCompare(b.since ?? ""));
}

/**
 * Return whether `item` is a request that the page can answer, which requires the extension.
 * @param {AttentionItem} item
 */
export const isAnswerable = (item) => !!item.requestId && !!item.log?.terminal;

/**
 * Return the oldest answerable request of a run, or of the main agent if `instanceId` is "".
 * @param {Model} model
 * @param {string} instanceId
 */
export const findAnswerableRequest = (model, instanceId) =>
    getAttentionQueue(model).find(
        (item) => item.isInCurrentSession && item.who.instanceId === instanceId && isAnswerable(item),
    );

/**
 * Return a headline such as "Aouda needs you".
 * @param {Need} need
 */
export const formatHeadline = ({ kind, who }) =>
    kind === "turn" ? "Your turn" : `${who.name} ${HEADLINE_SUFFIXES[kind]}`;

/**
 * Return the headline of `item`. For another session, add its directory, and its terminal if the directory is
 * ambiguous.
 * @param {AttentionItem} item
 * @param {Model} model
 */
export function formatHeadlineWithLocation(item, { logs = [] }) {
    const { isInCurrentSession, log } = item;
    if (isInCurrentSession || !log?.cwd) return formatHeadline(item);
    const directoryName = getBaseName(log.cwd);
    const isAmbiguous = logs.some(
        (other) => other.terminal && other.terminal !== log.terminal && getBaseName(other.cwd) === directoryName,
    );
    return `${formatHeadline(item)} in ${directoryName}${isAmbiguous && log.terminalName ? ` (${log.terminalName})` : ""}`;
}
