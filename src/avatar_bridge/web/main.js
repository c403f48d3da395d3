// The entry point. Connects the socket to the model and the components, and renders at most once per animation frame.
// A hidden or idle page does not render.
import { AlertBar } from "./components/alerts.js";
import { Announcer } from "./components/announcer.js";
import { CardGrid } from "./components/card-grid.js";
import { MainAgentView } from "./components/main-agent.js";
import { renderNotices } from "./components/notices.js";
import { RequestDialog } from "./components/request-dialog.js";
import { PlaybackBar } from "./components/timeline/playback.js";
import { Timeline } from "./components/timeline/timeline.js";
import { TopBar } from "./components/top-bar.js";
import { getElement, setAttribute, setVisible } from "./lib/dom.js";
import { getRouteParameter, getSessionQuery, navigate } from "./lib/route.js";
import { HistoryPage } from "./pages/history.js";
import { HomePage } from "./pages/home.js";
import { DetailsPanel } from "./panel/panel.js";
import { getAttentionQueue, markSeen } from "./state/attention.js";
import { Connection } from "./state/connection.js";
import { Model } from "./state/model.js";
import { getMemberPanelId, getRunPanelId } from "./state/panel-route.js";
import { UnlockState } from "./state/unlock.js";

/**
 * @import {App} from "./state/app.js"
 * @import {ConnectionStatus, ServerUpdate} from "./state/connection.js"
 */

const CLOCK_INTERVAL_MS = 1000;
const QUEUE_AGE_INTERVAL_MS = 10_000;

const model = new Model();
const announcer = new Announcer();
const connection = new Connection({
    onUpdate: handleUpdate,
    onStatus: handleConnectionStatus,
    onSocketReady: () => unlockState.restoreUnlock(),
});
/** @type {UnlockState} */
const unlockState = new UnlockState(connection, scheduleRender);

/** @type {App} */
const app = {
    model,
    connection,
    unlockState,
    scheduleRender,
    openRequestDialog: (item) => requestDialog.openRequest(item),
};
const requestDialog = new RequestDialog(app);
const topBar = new TopBar(app);
const homePage = new HomePage(app);
const historyPage = new HistoryPage(app);
const detailsPanel = new DetailsPanel(app);
const sessionComponents = [
    new MainAgentView(app),
    new AlertBar(app),
    new CardGrid(app),
    new Timeline(app),
    new PlaybackBar(app),
];

let animationFrameId = 0;
let renderTimer = 0;
let sessionQuery = getSessionQuery();
/** @type {string | undefined} */
let lastLogId;

/** @param {ServerUpdate} update */
function handleUpdate(update) {
    const previousLogId = lastLogId;
    const hadSessionList = !!model.logs;
    model.applyUpdate(update);
    // After a restart of the sidecar, the session has no log id until its terminal reconnects.
    lastLogId = model.session?.logId ?? previousLogId;
    // These route parameters refer to the previous session.
    if (previousLogId && previousLogId !== lastLogId) navigate({ panel: null, call: null, span: null });
    const isLiveUpdate = update.type === "patch" || (update.type === "logs" && hadSessionList);
    announcer.handleModelChange(model, { isLiveUpdate });
    scheduleRender();
}

/** @param {ConnectionStatus} status */
function handleConnectionStatus(status) {
    if (model.connectionStatus === status) return;
    model.connectionStatus = status;
    announcer.handleModelChange(model);
    scheduleRender();
}

function scheduleRender() {
    if (!document.hidden) animationFrameId ||= requestAnimationFrame(renderPage);
}

/** Mark this session's finished turn as seen if the page has the focus, and a trouble report if its panel is open. */
function markDisplayedItemsSeen() {
    for (const item of getAttentionQueue(model)) {
        if (!item.isInCurrentSession) continue;
        const isPanelOpen = [getRunPanelId(item.who.instanceId), getMemberPanelId(item.who)].includes(
            getRouteParameter("panel"),
        );
        if ((item.kind === "turn" && document.hasFocus()) || (item.kind === "trouble" && isPanelOpen)) markSeen(item);
    }
}

function renderPage() {
    animationFrameId = 0;
    const isAnimated = model.isClockRunning && !model.session?.silentSince;
    setAttribute(document.body, "data-connection", model.connectionStatus);
    setAttribute(document.body, "data-view", model.isHomeRoute ? "home" : "session");
    setAttribute(document.body, "data-animated", isAnimated ? "" : null);
    setVisible(getElement("home"), model.isHomeRoute && !model.isHistoryRoute);
    setVisible(getElement("history"), model.isHistoryRoute);
    setVisible(getElement("session"), !model.isHomeRoute);
    markDisplayedItemsSeen();
    announcer.handleModelChange(model);
    const pageComponents = model.isHomeRoute ? [model.isHistoryRoute ? historyPage : homePage] : sessionComponents;
    for (const component of [topBar, ...pageComponents, detailsPanel, requestDialog]) component.render();
    renderNotices(app);
    clearTimeout(renderTimer);
    if (isAnimated)
        renderTimer = window.setTimeout(scheduleRender, CLOCK_INTERVAL_MS - (Date.now() % CLOCK_INTERVAL_MS));
    else if (model.isHomeRoute && getAttentionQueue(model).length)
        renderTimer = window.setTimeout(scheduleRender, QUEUE_AGE_INTERVAL_MS);
}

addEventListener("hashchange", () => {
    if (sessionQuery !== getSessionQuery()) {
        sessionQuery = getSessionQuery();
        model.clearSession();
        lastLogId = undefined;
    }
    scheduleRender();
});
addEventListener("storage", () => {
    announcer.handleModelChange(model);
    scheduleRender();
});
for (const type of ["focus", "resize"]) addEventListener(type, scheduleRender);
document.addEventListener("visibilitychange", scheduleRender);
connection.syncWithRoute();
scheduleRender();
