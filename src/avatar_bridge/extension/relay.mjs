// Keeps this session connected to the sidecar, and relays events and commands. No card logic is here.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { cancelRun, interruptTurn, pingHost, steerRun } from "./actions.mjs";
import { submitAnswer } from "./answers.mjs";
import { EventFeed } from "./feed.mjs";
import { runCommand } from "./launcher.mjs";
import { openLink } from "./link.mjs";
import { addPermissionMode } from "./plans.mjs";
import { PendingRequests } from "./requests.mjs";
import { COPILOT_PID, Terminal } from "./terminal.mjs";

/**
 * @typedef {import("@github/copilot-sdk").CopilotSession} Session
 * @typedef {import("./launcher.mjs").Installation} Installation
 */

const RETRY_DELAYS_MS = [0, 100, 400, 1000, 3000, 8000];
const RECONNECT_INTERVAL_MS = 5000;
const HEALTHY_AFTER_MS = 30_000;
const CONNECT_TIMEOUT_MS = 10_000;

/** Installed stubs call the constructor, `url` and `show`, so those must keep their names and parameters. */
export class Relay {
    #session;
    #installation;
    #terminal;
    #shouldAutoOpen;
    #failureCount = 0;
    #focusedAt = Date.now() / 1000;
    /** @type {EventFeed | undefined} */
    #feed;
    #linkMessage = "";
    #pendingRequests = new PendingRequests();
    /** The prompts that the relay sent, which are no evidence of the user's focus. @type {Set<string>} */
    #ownPrompts = new Set();
    /** Ends the current delay between two connection attempts. */
    #skipRetryDelay = () => {};
    /** @type {Set<() => void>} */
    #connectionWaiters = new Set();

    /**
     * @param {Session} session
     * @param {Installation} installation
     */
    constructor(session, installation) {
        this.#session = session;
        this.#installation = installation;
        this.#terminal = new Terminal(session, installation);
        this.#shouldAutoOpen = installation.autoOpen === true;
        if (!session.rpc.eventLog) {
            this.#terminal.showWarning("this needs a newer Copilot CLI: run `copilot update`");
            return;
        }
        process.on("SIGTERM", () => process.exit());
        this.#watchForeground();
        session.on((event) => this.#pendingRequests.applyEvent(event));
        this.#maintainConnection().catch((error) => this.#terminal.showWarning(`the extension failed: ${error}`));
    }

    /** Return the URL for Copilot's canvas. The model may see it, so it has a ticket in place of the token. */
    async url() {
        // The stubs of 0.2.0 register the canvas whatever the settings say.
        if (process.platform === "linux" && this.#installation.canvas !== true)
            throw new Error("the canvas can hang Copilot on Linux; enable it with `avatar-bridge install --canvas`");
        await this.#waitForConnection();
        const link = await openLink(this.#installation.address, { type: "ticket", pid: COPILOT_PID });
        return (await link?.messages.next())?.value?.url;
    }

    /** Show the page's link in the terminal, and open it in a browser. */
    async show() {
        this.#terminal.clearWarnings();
        if (!(await this.#waitForConnection()) || !this.#feed)
            return this.#terminal.showWarning("the sidecar is not running");
        this.#terminal.showLink(this.#linkMessage, this.#feed);
        // Not the canvas: where that cannot be drawn, Copilot hangs or exits, and reports no failure.
        runCommand(this.#installation, "open", "--terminal", String(COPILOT_PID));
    }

    /** Retry at once if there is no connection, and return whether one exists before the timeout. */
    async #waitForConnection() {
        if (!this.#feed && this.#session.rpc.eventLog) {
            this.#failureCount = 0;
            this.#skipRetryDelay();
            await new Promise((resolve) => {
                this.#connectionWaiters.add(() => resolve(undefined));
                setTimeout(resolve, CONNECT_TIMEOUT_MS).unref();
            });
        }
        return !!this.#feed;
    }

    /** Report when this session comes to the foreground. After /new or /resume it continues in the background. */
    #watchForeground() {
        const reportFocus = () => {
            this.#focusedAt = Date.now() / 1000;
            this.#feed?.sendControlEvent({ type: "bridge.shown" });
        };
        this.#session.on("user.message", ({ agentId, data }) => {
            if (agentId || data.source) return;
            const isOwnPrompt = this.#ownPrompts.delete(data.content);
            if (!isOwnPrompt) reportFocus();
        });
        this.#session.on("session.resume", reportFocus);
        // A switch in the sidebar emits no event, and the SDK has no public API for its notification.
        const { connection, sessionId } = /** @type {any} */ (this.#session);
        connection?.onNotification?.("session.lifecycle", (/** @type {any} */ notification) => {
            if (notification?.type === "session.foreground" && notification.sessionId === sessionId) reportFocus();
        });
    }

    async #maintainConnection() {
        for (;;) {
            // After the last retry, only try to connect: another terminal may still start the sidecar.
            const shouldStartSidecar = this.#failureCount < RETRY_DELAYS_MS.length;
            const problem = shouldStartSidecar ? await runCommand(this.#installation, "start") : undefined;
            const link = await openLink(this.#installation.address, this.#buildHello());
            const connectedAt = Date.now();
            if (link) await this.#handleMessages(link);
            this.#failureCount = Date.now() - connectedAt > HEALTHY_AFTER_MS ? 0 : this.#failureCount + 1;
            if (shouldStartSidecar && this.#failureCount === RETRY_DELAYS_MS.length)
                this.#terminal.showWarning(`${problem ?? "the sidecar keeps stopping"}; /avatar tries again`);
            const delay = sleep(RETRY_DELAYS_MS[this.#failureCount] ?? RECONNECT_INTERVAL_MS, undefined, {
                ref: false,
            });
            await Promise.race([delay, new Promise((resolve) => (this.#skipRetryDelay = () => resolve(undefined)))]);
        }
    }

    #buildHello() {
        const copilotHome = resolve(process.env.COPILOT_HOME || join(homedir(), ".copilot"));
        const { sessionId, workspacePath = join(copilotHome, "session-state", sessionId) } = this.#session;
        return {
            type: "terminal",
            pid: COPILOT_PID,
            copilotHome,
            sessionId,
            folder: process.cwd(),
            log: join(workspacePath, "events.jsonl"),
            shownAt: this.#focusedAt,
            hasPerson: this.#terminal.isInteractive,
            overSsh: "SSH_CONNECTION" in process.env,
        };
    }

    /**
     * Handle the sidecar's messages until the link closes.
     * @param {import("./link.mjs").Link} link
     */
    async #handleMessages({ socket, messages }) {
        const feed = new EventFeed(
            this.#session,
            socket,
            (problem) => this.#terminal.showWarning(problem),
            this.#pendingRequests,
        );
        for await (const message of messages) {
            if (message.type === "welcome") {
                if (message.link !== this.#linkMessage && this.#terminal.isInteractive)
                    this.#terminal.showLink(message.link, feed);
                this.#linkMessage = message.link;
                this.#feed = feed;
                this.#connectionWaiters.forEach((resolve) => resolve());
                this.#connectionWaiters.clear();
                feed.startStreaming(message.types);
            } else if (message.type === "resend") feed.resendHistory();
            else if (message.type === "first-run") {
                if (this.#shouldAutoOpen && !message.watched && this.#terminal.isInteractive) this.show();
                this.#shouldAutoOpen = false;
            } else if (message.requestId) {
                const { requestId } = message;
                this.#executeCommand(message, feed)
                    .catch((error) => ({ error: String(error) }))
                    .then((outcome) =>
                        feed.sendControlEvent({ type: "bridge.reply", data: { requestId, ...outcome } }),
                    );
            }
        }
        feed.stopStreaming();
        socket.destroy();
        this.#feed = undefined;
    }

    /** @type {(command: any, feed: EventFeed) => Promise<import("./actions.mjs").Outcome>} */
    async #executeCommand(command, feed) {
        const session = this.#session;
        switch (command.type) {
            case "ping":
                return pingHost(session);
            case "look":
                return {
                    ok: true,
                    found: await addPermissionMode(session, this.#pendingRequests.findRequest(command.id)),
                };
            case "answer":
                return submitAnswer(session, command);
            case "prompt":
                if (!command.source) this.#ownPrompts.add(command.text);
                await session.send({ prompt: command.text, source: command.source, mode: command.mode });
                return { ok: true };
            case "interrupt":
                return interruptTurn(session, command);
            case "steer":
                return steerRun(session, command);
            case "cancel":
                return cancelRun(session, command);
            case "showCode":
                if (!this.#terminal.isInteractive)
                    return { ok: false, error: "that Copilot process is not interactive" };
                this.#terminal.showCode(feed);
                return { ok: true };
            default:
                return { ok: false, error: `the extension has no command "${command.type}"; restart Copilot` };
        }
    }
}
