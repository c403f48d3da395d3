// The avatars' poses: the facial expression and the props (held objects and badges) for each activity and status.
import { createSvgElement } from "../../lib/dom.js";
import { createEllipse, createGroup, createMirroredPair, createPath, createRect } from "./shapes.js";

/** @import {ShapeFactory} from "./shapes.js" */

/**
 * `eyes` overrides the avatar's default eyes.
 * @typedef {{mouth: ShapeFactory, eyes?: ShapeFactory, props?: ShapeFactory}} Pose
 */

const createSmile = () => [createPath("line", "M43.5 56.5q4.5 4 9 0")];
const createFlatMouth = () => [createPath("line", "M44.5 58h7")];
const createClosedEyes = () => createMirroredPair(() => [createPath("line", "M33.5 46q4 4 8 0")]);
/** @type {(x: number, y: number) => SVGElement} */
const createPaw = (x, y) => createEllipse("fur outlined", x, y, 5.5);
/** @type {(colorClass: string, symbolPath: string) => SVGElement} */
const createStatusBadge = (colorClass, symbolPath) =>
    createSvgElement(
        "g",
        {},
        createEllipse(`${colorClass} badge-outline`, 79, 77, 13),
        createPath("badge-symbol", symbolPath),
    );
/** @type {(x: number, y: number) => SVGElement} */
const createSparkle = (x, y) => createPath("gold", `M${x} ${y - 6}q1 5 6 6-5 1-6 6-1-5-6-6 5-1 6-6`);

/**
 * The poses, by activity or status.
 * @type {Record<string, Pose>}
 */
export const POSES = {
    reading: {
        mouth: createFlatMouth,
        props: () => [
            ...createMirroredPair(() => [
                createPath("trim", "M48 74 22 69v22l26 5z"),
                createPath("white", "M48 72c-6-5-15-7-23-6v21c8 0 17 2 23 6z"),
                createPath("text-lines", "M30 72.5q7 .3 13 3.5M30 78q7 .3 13 3.5"),
            ]),
            createPath("paper turning-page", "M48 72c6-5 15-7 23-6v21c-8 0-17 2-23 6z"),
            createPaw(22, 82),
            createPaw(74, 82),
        ],
    },
    writing: {
        mouth: () => [createPath("tongue", "M49 58h5c1 6-5 6-5 0"), createPath("line", "M43.5 57.5q5 1.5 11-.5")],
        props: () => [
            createPath("white outlined", "M27 73h37l5 22H21z"),
            createPath("text-lines", "M32 80h24M31 86h15"),
            createPaw(24, 84),
            createGroup(
                "pencil",
                createPath("gold outlined", "M57 81l17-22 6 4.5-17 22z"),
                createPath("tongue", "M74 59l3-4 6 4.5-3 4z"),
                createPath("ink", "M57 81l6 4.5-8 4z"),
                createPaw(69, 76),
            ),
        ],
    },
    running: {
        mouth: createSmile,
        props: () => [
            createRect("screen", 24, 67, 48, 28, 5),
            createPath("terminal-text", "M32 75l6 5.5-6 5.5"),
            createPath("terminal-text cursor", "M43 86h10"),
            createGroup("typing-paw", createPaw(21, 86)),
            createGroup("typing-paw delayed", createPaw(75, 86)),
        ],
    },
    thinking: {
        mouth: () => [createPath("line", "M45 57.5q4 1.5 7.5-1")],
        props: () => [
            createEllipse("white outlined", 77, 29, 2.6),
            createRect("white outlined", 65, 5, 30, 18, 9),
            ...[72.5, 80, 87.5].map((x, index) => createEllipse(`ink thought-dot delay-${index}`, x, 14, 2.2)),
            createPaw(58, 68),
        ],
    },
    delegating: {
        mouth: () => [createEllipse("ink", 49, 58, 3.6, 3.2)],
        props: () => [
            createPath("gold outlined", "M58 58l20-11v27l-20-7z"),
            createEllipse("cream outlined", 78, 60.5, 3.5, 13.5),
            createPath("muted-line sound-wave", "M86 53q4 7.5 0 15M91 49q6 11.5 0 23"),
            createPaw(64, 72),
        ],
    },
    waiting: {
        mouth: () => [createEllipse("ink", 48, 58.5, 2.6, 3)],
        props: () => [
            createGroup(
                "raised-arm",
                createPath("arm", "M25 82Q13 74 12 58"),
                createEllipse("fur outlined", 12, 53, 7),
            ),
            createGroup(
                "question-badge",
                createEllipse("amber badge-outline", 80, 16, 14),
                createPath("question-mark", "M75 12.5c0-7 10.5-7 10.5-.5 0 3.5-5.3 3.5-5.3 7M80.2 24v.1"),
            ),
        ],
    },
    done: {
        eyes: () => createMirroredPair(() => [createPath("line", "M33.5 47.5q4-6 8 0")]),
        mouth: () => [createPath("ink", "M42 55h12c0 9-12 9-12 0"), createEllipse("tongue", 48, 59.8, 3, 1.7)],
        props: () => [
            createSvgElement("g", {}, createSparkle(11, 26), createSparkle(86, 17)),
            createStatusBadge("green", "M73 77l4.5 4.5 8-9"),
        ],
    },
    failed: {
        eyes: () => createMirroredPair(() => [createPath("line", "M34.5 43l6 6M40.5 43l-6 6")]),
        mouth: () => [createPath("line", "M42 59.5q3-3.5 6 0t6 0")],
        props: () => [
            createPath("sweat-drop", "M76 22c6 8 7 14 0 14s-6-6 0-14"),
            createStatusBadge("red", "M74.5 72.5l9 9M83.5 72.5l-9 9"),
        ],
    },
    cancelled: {
        eyes: createClosedEyes,
        mouth: createFlatMouth,
        props: () => [createStatusBadge("grey", "M76 74h6v6h-6z")],
    },
    interrupted: {
        eyes: () => createMirroredPair(() => [createPath("line", "M33.5 46.5h8")]),
        mouth: createFlatMouth,
        props: () => [createStatusBadge("grey", "M75.5 72v10M82.5 72v10")],
    },
    idle: { mouth: createSmile },
    ended: {
        eyes: createClosedEyes,
        mouth: createSmile,
        props: () => [createPath("muted-line", "M72 17h8l-8 9h8M85 6h6l-6 7h6")],
    },
};
