// The top bar: the session's name, the connection status, the card policy switch and the user's settings.
import { getElement, renderIfChanged, setAttribute, setText, setVisible } from "../lib/dom.js";
import { getBaseName, joinParts } from "../lib/format.js";
import { createIcon } from "../lib/icons.js";
import { getPreference, setPreference } from "../lib/preferences.js";
import { navigate } from "../lib/route.js";
import { getAttentionQueue } from "../state/attention.js";
import { areNotificationsEnabled } from "./announcer.js";

/**
 * @import {App} from "../state/app.js"
 * @import {Model} from "../state/model.js"
 */

const THEMES = ["system", "light", "dark"];
const NOTIFICATIONS_BLOCKED_MESSAGE =
    "The browser blocks notifications for this page. Allow them in its site settings.";
const CARD_POLICIES = ["identity", "instance"];
const CONNECTION_LABELS = {
    connecting: "Connecting",
    reconnecting: "Reconnecting",
    disconnected: "Not connected",
    denied: "No access",
    full: "Full",
    notFound: "Not found",
};
const SOURCE_LABELS = { live: "Live", log: "Watching", replay: "Replay", demo: "Demo" };

const getTheme = () => THEMES.find((name) => name === getPreference("theme")) ?? THEMES[0];

/** @param {Model} model */
function getConnectionLabel({ session, connectionStatus }) {
    if (session?.state === "ended" && !session.playback) return "Ended";
    if (connectionStatus !== "open") return CONNECTION_LABELS[connectionStatus];
    return session?.silentSince ? "Silent" : SOURCE_LABELS[session?.source ?? "live"];
}

/** Displays the top bar, and handles its buttons and the "/" shortcut for the search field. */
export class TopBar {
    #model;

    /** @param {App} app */
    constructor({ model }) {
        this.#model = model;
        for (const policy of CARD_POLICIES) getElement(`by-${policy}`).onclick = () => navigate({ cards: policy });
        bindSettingButton("theme", true, () => THEMES[(THEMES.indexOf(getTheme()) + 1) % THEMES.length]);
        bindSettingButton("speak", "speechSynthesis" in window, () => (getPreference("speak") ? "" : "on"));
        bindSettingButton("notify", "Notification" in window, async () =>
            !areNotificationsEnabled() && (await Notification.requestPermission()) === "granted" ? "on" : "",
        );
        getElement("notify").append(createIcon("bell"));
        getElement("speak").append(createIcon("speaker"));
        addEventListener("keydown", (event) => {
            const isTyping = event.target instanceof Element && event.target.matches("input, textarea");
            if (event.key !== "/" || isTyping) return;
            event.preventDefault();
            getElement(model.isHomeRoute ? "past-search" : "search").focus();
        });
        renderSettings();
    }

    /** Update the bar from the model. */
    render() {
        const { session, connectionStatus, cardPolicy, isHomeRoute, isHistoryRoute, logs } = this.#model;
        const hasHomeLink = (!isHomeRoute || isHistoryRoute) && (logs || connectionStatus === "notFound");
        setAttribute(getElement("home-link"), "href", hasHomeLink ? "#" : null);
        const otherSessionItems = getAttentionQueue(this.#model).filter((item) => !item.isInCurrentSession);
        setText(getElement("other-sessions-count"), String(otherSessionItems.length || ""));
        setVisible(getElement("history-link"), session?.hasHistory && session.hasList && !isHistoryRoute);
        const directoryName = getBaseName(session?.cwd);
        const teamName = session?.squad.active && session.squad.teamName;
        setText(getElement("heading"), teamName || directoryName || "avatar-bridge");
        const showsDirectory = teamName && teamName.toLowerCase() !== directoryName.toLowerCase();
        setText(
            getElement("session-subtitle"),
            joinParts(showsDirectory && directoryName, session?.branch, session?.task ?? session?.title),
        );
        const connectionLabel = getConnectionLabel(this.#model);
        setText(getElement("connection-status"), connectionLabel);
        setAttribute(getElement("connection-status"), "data-state", connectionLabel);
        for (const policy of CARD_POLICIES)
            setAttribute(getElement(`by-${policy}`), "aria-pressed", policy === cardPolicy);
    }
}

/**
 * @param {"theme" | "notify" | "speak"} name the preference, and the id of its button
 * @param {boolean} isSupported
 * @param {() => string | Promise<string>} getNextValue
 */
function bindSettingButton(name, isSupported, getNextValue) {
    setVisible(getElement(name), isSupported);
    getElement(name).onclick = async () => {
        setPreference(name, await getNextValue());
        renderSettings();
        if (name === "notify" && Notification.permission === "denied") alert(NOTIFICATIONS_BLOCKED_MESSAGE);
    };
}

function renderSettings() {
    const theme = getTheme();
    setAttribute(document.documentElement, "data-theme", theme);
    for (const name of ["aria-label", "title"]) setAttribute(getElement("theme"), name, `Theme: ${theme}`);
    renderIfChanged(getElement("theme"), theme, () => [createIcon(theme)]);
    setAttribute(getElement("notify"), "aria-pressed", areNotificationsEnabled());
    setAttribute(getElement("speak"), "aria-pressed", !!getPreference("speak"));
}
