// Notifies a user who is not looking at the page: through the tab's title and icon, a live region for screen readers,
// and optionally desktop notifications and speech. Announcements contain only names and statuses, because they can
// appear on a lock screen or be overheard.
import { getElement, setAttribute, setText } from "../lib/dom.js";
import { getBaseName } from "../lib/format.js";
import { getPreference } from "../lib/preferences.js";
import { getRouteParameter } from "../lib/route.js";
import { formatHeadline, formatHeadlineWithLocation, getAttentionQueue } from "../state/attention.js";

/**
 * @import {AttentionItem} from "../state/attention.js"
 * @import {Model} from "../state/model.js"
 */

/** @type {Record<string, string>} */
const END_PHRASES = { done: "is done", failed: "has failed" };
const MAX_ANNOUNCED_LINE_COUNT = 3;
const MAX_ANNOUNCED_KEY_COUNT = 1000;
// After the last background run ends, it is briefly the user's turn, until the main agent resumes.
const TURN_DEBOUNCE_MS = 1000;

const isReplayRoute = () => !!getRouteParameter("replay");

/**
 * Return the attention queue without the items of a replayed session.
 * @param {Model} model
 */
const getLiveQueue = (model) =>
    getAttentionQueue(model).filter((item) => !(item.isInCurrentSession && isReplayRoute()));

/** Return whether the user has enabled desktop notifications and the browser permits them. */
export const areNotificationsEnabled = () => !!getPreference("notify") && window.Notification?.permission === "granted";

/** Announces each attention item and each ended run once. */
export class Announcer {
    /** @type {string[]} */
    #previousLiveIds = [];
    /** @type {Set<string>} */
    #announcedKeys = new Set();

    /**
     * Update the tab's title and icon, and announce what changed since the previous call if `isLiveUpdate` is set. It
     * is not set for a snapshot, which contains past events.
     * @param {Model} model
     */
    handleModelChange(model, { isLiveUpdate = false } = {}) {
        const queue = getLiveQueue(model);
        updateTab(model, queue);
        const endedCards = (isReplayRoute() ? [] : this.#previousLiveIds)
            .flatMap((id) => model.cards.get(id) ?? [])
            .filter((card) => END_PHRASES[card.status]);
        const newItems = queue.filter((item) => !this.#announcedKeys.has(item.key));
        this.#previousLiveIds = [...model.liveCards.keys()];
        if (newItems.length) {
            const recentKeys = [...this.#announcedKeys].slice(-MAX_ANNOUNCED_KEY_COUNT);
            this.#announcedKeys = new Set([...recentKeys, ...queue.map(({ key }) => key)]);
        }
        if (!isLiveUpdate) return;
        const formatItem = (/** @type {AttentionItem} */ item) => formatHeadlineWithLocation(item, model);
        const urgentItems = newItems.filter((item) => item.kind !== "turn");
        announceLines(
            [
                ...urgentItems.map(formatItem),
                ...endedCards.map((card) => `${card.displayName} ${END_PHRASES[card.status]}`),
            ],
            urgentItems[0]?.key ?? `${endedCards[0]?.instanceId} ${endedCards[0]?.endedAt}`,
        );
        const turnKeys = newItems.filter((item) => item.kind === "turn").map(({ key }) => key);
        if (!turnKeys.length) return;
        setTimeout(() => {
            const remainingTurns = getLiveQueue(model).filter(({ key }) => turnKeys.includes(key));
            announceLines(remainingTurns.map(formatItem), turnKeys[0]);
        }, TURN_DEBOUNCE_MS);
    }
}

/**
 * @param {Model} model
 * @param {AttentionItem[]} queue
 */
function updateTab({ session, liveCards, logs, connectionStatus, isHomeRoute }, queue) {
    let subject = session?.squad.teamName || getBaseName(session?.cwd) || "avatar-bridge";
    const workingCount = isHomeRoute
        ? (logs ?? []).reduce((sum, log) => sum + (log.state === "silent" ? 0 : log.working), 0)
        : liveCards.size;
    let statusText = workingCount && !session?.silentSince ? `${workingCount} working` : "";
    if (session?.state === "ended") statusText = "Ended";
    if (isReplayRoute()) statusText = "Replay";
    if (connectionStatus === "disconnected") statusText = "Not connected";
    const firstItem = queue.find((item) => item.kind !== "turn") ?? queue[0];
    if (firstItem) {
        statusText = `(${queue.length}) ${formatHeadline(firstItem)}`;
        if (!firstItem.isInCurrentSession) subject = getBaseName(firstItem.log?.cwd) || "avatar-bridge";
    }
    const title = statusText ? `${statusText} – ${subject}` : subject;
    if (document.title !== title) document.title = title;
    setAttribute(getElement("favicon"), "href", firstItem ? "icon-waiting.svg" : "icon.svg");
}

/**
 * @param {string[]} lines
 * @param {string} tag equal in every tab, so that the desktop shows a single notification
 */
function announceLines(lines, tag) {
    if (!lines.length) return;
    const omittedCount = lines.length - MAX_ANNOUNCED_LINE_COUNT;
    const text = [
        ...lines.slice(0, MAX_ANNOUNCED_LINE_COUNT),
        ...(omittedCount > 0 ? [`And ${omittedCount} more`] : []),
    ].join(". ");
    setText(getElement("announcer"), text);
    if (areNotificationsEnabled() && !document.hasFocus()) new Notification(text, { tag }).onclick = () => focus();
    if (getPreference("speak") && "speechSynthesis" in window) speakText(text);
}

/** @param {string} text */
function speakText(text) {
    if (speechSynthesis.pending) speechSynthesis.cancel(); // queued announcements are outdated
    const utterance = new SpeechSynthesisUtterance(text);
    // Voices that are not local send the text to a server.
    const localVoices = speechSynthesis.getVoices().filter((voice) => voice.localService);
    utterance.voice = localVoices.find((voice) => voice.lang.startsWith("en")) ?? localVoices[0] ?? null;
    speechSynthesis.speak(utterance);
}
