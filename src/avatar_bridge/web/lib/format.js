// Formats numbers, times, statuses and errors for display.

/** @import {Card, LogEntry, Reply} from "../wire.js" */

const MIN_INACTIVITY_SECONDS = 30;
const COMPACT_NUMBER_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const SHORT_TIME_FORMAT = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const TIME_WITH_SECONDS_FORMAT = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE_TIME_FORMAT = new Intl.DateTimeFormat(undefined, {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
});
const LIST_FORMAT = new Intl.ListFormat("en");

/** @type {Record<string, string>} */
const STATUS_LABELS = { waiting: "Needs you", cancelled: "Stopped", unknown: "Not confirmed" };

/**
 * Join `items` as in "A, B, and C".
 * @param {string[]} items
 */
export const formatList = (items) => LIST_FORMAT.format(items);

/**
 * Return the label of a status or activity, which by default is `status` capitalized.
 * @param {string} status
 */
export const formatStatus = (status) => STATUS_LABELS[status] ?? status[0].toUpperCase() + status.slice(1);

/**
 * Convert an ISO 8601 `timestamp` to Unix seconds, or to NaN if it is invalid.
 * @param {string | null} timestamp
 */
export const parseTimestamp = (timestamp) => Date.parse(timestamp ?? "") / 1000;

/**
 * Format `value` compactly, as in "1.2k".
 * @param {number} value
 */
export const formatNumber = (value) => COMPACT_NUMBER_FORMAT.format(value).replace("K", "k");

/**
 * Format `count` with the singular or plural of `noun`, as in "3 runs".
 * @param {number} count
 * @param {string} noun
 */
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Format `seconds` in its two largest units, as in "3m 05s". NaN and negative values give "0s".
 * @param {number} seconds
 */
export function formatDuration(seconds) {
    const totalSeconds = Math.max(0, Math.floor(seconds || 0));
    const hours = Math.floor(totalSeconds / 3600);
    const minutes = Math.floor(totalSeconds / 60) % 60;
    if (hours >= 48) return `${Math.floor(hours / 24)}d ${hours % 24}h`;
    if (hours) return `${hours}h ${String(minutes).padStart(2, "0")}m`;
    return minutes ? `${minutes}m ${String(totalSeconds % 60).padStart(2, "0")}s` : `${totalSeconds}s`;
}

/**
 * Format `seconds` like `formatDuration`, but with sub-second precision below 10 s.
 * @param {number} seconds
 */
export function formatPreciseDuration(seconds) {
    if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
    return seconds < 10 ? `${seconds.toFixed(1)}s` : formatDuration(seconds);
}

/**
 * Format an ISO 8601 `timestamp` as local time, with the date unless it is today.
 * @param {string | null} timestamp
 */
export function formatTimestamp(timestamp) {
    const date = new Date(timestamp ?? NaN);
    if (Number.isNaN(date.getTime())) return "an unknown time";
    const isToday = date.toDateString() === new Date().toDateString();
    return (isToday ? SHORT_TIME_FORMAT : DATE_TIME_FORMAT).format(date);
}

/**
 * Format `unixSeconds` as local time. `withDate` takes precedence over `withSeconds`.
 * @param {number} unixSeconds
 */
export function formatTime(unixSeconds, { withSeconds = false, withDate = false } = {}) {
    const timeFormat = withSeconds ? TIME_WITH_SECONDS_FORMAT : SHORT_TIME_FORMAT;
    return (withDate ? DATE_TIME_FORMAT : timeFormat).format(unixSeconds * 1000 || 0);
}

/**
 * Format the time since `timestamp`, as in "for 3 min". Return "" if it is invalid.
 * @param {string | null} timestamp
 */
export function formatAge(timestamp) {
    const seconds = Date.now() / 1000 - parseTimestamp(timestamp);
    if (Number.isNaN(seconds)) return "";
    if (seconds < 60) return "just now";
    return seconds < 3600 ? `for ${Math.floor(seconds / 60)} min` : `for ${formatDuration(seconds)}`;
}

/**
 * Return `text` in lower case and without accents.
 * @param {string} text
 */
export const normalizeForSearch = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/**
 * Format `credits` compactly, with two significant digits below 1.
 * @param {number} credits
 */
export const formatCredits = (credits) =>
    credits < 1 ? String(Number(credits.toPrecision(2))) : formatNumber(credits);

/**
 * Return the last component of a POSIX or Windows `path`, or "" if there is none.
 * @param {string | null | undefined} path
 */
export const getBaseName = (path) => path?.split(/[\\/]/).findLast(Boolean) ?? "";

/**
 * Format the total working time of the run of `card`.
 * @param {Card} card
 * @param {number} now in Unix seconds
 */
export function formatElapsedTime(card, now) {
    const currentPeriodSeconds = Math.max(0, now - parseTimestamp(card.workingSince)) || 0;
    return formatDuration(card.workedSeconds + currentPeriodSeconds);
}

/**
 * Return "quiet for ..." if the run of `card` is working but has no recent event, and "" otherwise.
 * @param {Card} card
 * @param {number} now in Unix seconds
 */
export function formatInactivity(card, now) {
    const seconds = now - parseTimestamp(card.lastActiveAt);
    if (card.status !== "working" || Number.isNaN(seconds) || seconds < MIN_INACTIVITY_SECONDS) return "";
    return `quiet for ${seconds >= 60 && seconds < 7200 ? `${Math.floor(seconds / 60)} min` : formatDuration(seconds)}`;
}

/**
 * Join the truthy `parts` with a middle dot.
 * @param {(string | null | undefined | false | 0)[]} parts
 */
export const joinParts = (...parts) => parts.filter(Boolean).join(" · ");

/**
 * Return the name of the terminal of `log`, or a falsy value if it has none.
 * @param {LogEntry | undefined} log
 */
export const formatTerminal = (log) =>
    log?.terminalName && (log.foreground ? log.terminalName : `${log.terminalName}, in the background`);

/**
 * Return the sentence that reports the error of `reply`, or "" if it has none.
 * @param {Partial<Reply>} reply
 */
export function formatReplyError({ error, isOutcomeUnknown }) {
    if (!error) return "";
    return isOutcomeUnknown ? `Not confirmed: ${error}.` : `That did not work: ${error}.`;
}
