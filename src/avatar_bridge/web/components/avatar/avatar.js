// The SVG character that represents an agent.
import { createSvgElement, setAttribute } from "../../lib/dom.js";
import { getAppearance } from "./appearance.js";
import { POSES } from "./poses.js";
import { getRoleHue } from "./roles.js";
import { createEllipse, createGroup, createMirroredPair, createPath, createRect } from "./shapes.js";

/** @import {Card, Face, SessionMessage} from "../../wire.js" */

/** @typedef {{key: string, role: string | null, pose: string}} AvatarState `key` determines the appearance */

/** The main agent has the same appearance in every session. */
export const MAIN_AGENT_AVATAR = { key: "root", role: "Coordinator" };

/**
 * Return the name of the pose for the status and activity of `run`.
 * @param {{status: string, trouble?: string | null, activity: string | null}} run
 */
export function getPoseName({ status, activity, trouble }) {
    if (status === "working") return activity ?? "thinking";
    return status === "done" && trouble ? "interrupted" : status;
}

/**
 * Return the key that all runs of the agent of `run` share, or its instance id if the agent is unknown.
 * @param {{stableIdentityKey: string | null, instanceId: string}} run
 */
export const getIdentityKey = (run) => run.stableIdentityKey ?? run.instanceId;

/**
 * Return the avatar state for the run of `card`.
 * @type {(card: Card) => AvatarState}
 */
export const getRunAvatarState = (card) => ({ key: getIdentityKey(card), role: card.role, pose: getPoseName(card) });

/**
 * Return the avatar state for the main agent of `session`.
 * @type {(session: SessionMessage) => AvatarState}
 */
export const getMainAgentAvatarState = ({ state, activity }) => ({
    ...MAIN_AGENT_AVATAR,
    pose: getPoseName({ status: state, activity }),
});

/** An `svg` element that displays one agent in one pose. */
export class Avatar {
    element = createSvgElement("svg", { class: "avatar", viewBox: "0 0 96 96", "aria-hidden": "true" });
    #eyes = createGroup("eyes");
    #mouth = createSvgElement("g");
    #props = createGroup("props");
    #appearance = getAppearance("");
    /** @type {Partial<AvatarState>} */
    #state = {};

    /**
     * Update the parts that differ from the previous `state`, and return the element.
     * @param {AvatarState} state
     */
    render(state) {
        const { key, role, pose } = state;
        const previous = this.#state;
        this.#state = state;
        if (key !== previous.key) this.#renderBody(key);
        if (role !== previous.role) {
            const hue = getRoleHue(role);
            this.element.style.setProperty("--hue", String(hue ?? 250));
            this.element.style.setProperty("--chroma", hue === undefined ? "0.2" : "1");
        }
        if (key !== previous.key || pose !== previous.pose) {
            const { eyes = this.#appearance.eyes, mouth, props } = POSES[pose] ?? POSES.idle;
            setAttribute(this.element, "data-pose", pose);
            this.#eyes.replaceChildren(...eyes());
            this.#mouth.replaceChildren(...mouth());
            this.#props.replaceChildren(...(props?.() ?? []));
        }
        return this.element;
    }

    /** @param {string} key */
    #renderBody(key) {
        this.#appearance = getAppearance(key);
        const { fur, trim, head, crown, marks, animationOffsetSeconds } = this.#appearance;
        this.element.style.setProperty("--fur", fur);
        this.element.style.setProperty("--trim", trim);
        this.element.style.setProperty("--animation-offset", `-${animationOffsetSeconds}s`);
        this.element.replaceChildren(
            createRect("backdrop", 2, 6, 92, 90, 26),
            createPath("shirt", "M19 94.5C19 76 30 65 48 65s29 11 29 29.5q-4 1.5-9 1.5H28q-5 0-9-1.5"),
            createPath("collar", "M35 66h26L48 79z"),
            createGroup(
                "head",
                ...(crown.behind?.() ?? []),
                createPath("fur outlined", head),
                ...createMirroredPair(() => [createEllipse("blush", 30.5, 54.5, 4.5, 3)]),
                ...(crown.front?.() ?? []),
                ...marks(),
                this.#eyes,
                this.#mouth,
            ),
            this.#props,
        );
    }
}

/**
 * Create a static avatar for an agent in the session list. An empty `instanceId` means the main agent.
 * @param {Omit<Face, "status"> & {status: string}} agent
 */
export function createStaticAvatar(agent) {
    const identity = agent.instanceId ? { key: getIdentityKey(agent), role: agent.role } : MAIN_AGENT_AVATAR;
    return new Avatar().render({ ...identity, pose: agent.status === "working" ? "idle" : agent.status });
}
