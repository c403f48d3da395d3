// An avatar's appearance. Every trait is derived from the agent's identity key, so a rename does not change it.
import { createEllipse, createMirroredPair, createPath, createRect } from "./shapes.js";

/** @import {ShapeFactory} from "./shapes.js" */

const FUR_COLORS = [
    "#ffd9a8",
    "#ffb8a1",
    "#b9ecd0",
    "#cfc2ff",
    "#ffe680",
    "#a9dcff",
    "#ffc2dd",
    "#d9ef9f",
    "#f3ede2",
    "#e2b48c",
];
const TRIM_COLORS = ["#39406b", "#e2574c", "#1f8a7d", "#7a4fc4", "#e8912d", "#6b4636", "#2f74d0"];

const HEAD_PATHS = [
    "M48 21c16 0 26 10 26 24S64 68 48 68 22 59 22 45s10-24 26-24",
    "M38 22h20c10 0 15 5 15 15v16c0 10-5 15-15 15H38c-10 0-15-5-15-15V37c0-10 5-15 15-15",
    "M48 21c14 0 22 9 25 21 1 4 3 7 3 11 0 10-12 15-28 15s-28-5-28-15c0-4 2-7 3-11 3-12 11-21 25-21",
    "M48 21c17 0 26 7 26 20 0 16-11 28-26 28S22 57 22 41c0-13 9-20 26-20",
];

/**
 * Ears, hair and headwear, drawn behind or in front of the head.
 * @type {{behind?: ShapeFactory, front?: ShapeFactory}[]}
 */
const HEAD_DECORATIONS = [
    {
        behind: () =>
            createMirroredPair(() => [
                createPath("fur", "M24 36Q21 18 25 11q9 2 18 12z"),
                createPath("inner-ear", "M28 28q-1-7 0-11 5 2 8 6z"),
            ]),
    },
    {
        behind: () =>
            createMirroredPair(() => [createEllipse("fur", 28, 24, 9.5), createEllipse("inner-ear", 28, 24, 5)]),
    },
    {
        behind: () =>
            createMirroredPair(() => [
                createPath("fur", "M34 27C27 16 28 3 34 3s10 11 9 22z"),
                createPath("inner-ear", "M37 22c-4-6-4-14-2.5-14S39 15 39 22z"),
            ]),
    },
    {
        behind: () => [
            createPath("trim-line", "M48 22V12"),
            createEllipse("trim", 48, 10, 4.5),
            ...createMirroredPair(() => [createRect("trim", 17, 38, 9, 15, 4)]),
        ],
    },
    {
        behind: () => [
            createPath("leaf", "M48 23q-1-7-1-9C40 16 35 12 34 7c7-2 12 1 14 6 2-7 8-10 15-8-1 7-6 11-13 10v8z"),
        ],
    },
    { behind: () => createMirroredPair(() => [createPath("cream", "M28 29C20 24 19 15 23 9c2 7 8 11 15 13z")]) },
    {
        front: () => [
            createEllipse("cream", 48, 10, 5),
            createPath("trim", "M24 31c1-13 10-19 24-19s23 6 24 19z"),
            createRect("trim", 21, 26, 54, 9, 4.5),
            createRect("gloss", 21, 26, 54, 9, 4.5),
        ],
    },
    {
        front: () => [
            createPath(
                "trim",
                "M21 42C18 24 31 16 46 17c3-4 8-6 13-5-2 2-3 4-3 6 13 2 21 11 19 24-3-3-6-7-7-12-9 5-23 6-36 2-3 5-7 8-11 10",
            ),
        ],
    },
    {
        front: () => [
            createPath("trim-line thick-stroke", "M21 44C20 10 76 10 75 44"),
            ...createMirroredPair(() => [
                createRect("trim", 15, 37, 11, 19, 5.5),
                createRect("gloss", 17, 41, 3, 11, 1.5),
            ]),
        ],
    },
    {
        front: () => [
            createPath("cream", "M27 28c-6-6-6-11 1-13 12-4 28-4 40 0 7 2 7 7 1 13z"),
            createPath("trim", "M26 25h44l3 9c-15-4-35-4-50 0z"),
            createEllipse("gold", 48, 19.5, 3.2),
        ],
    },
    {
        behind: () => [createEllipse("trim", 48, 13, 8.5)],
        front: () => [createPath("trim", "M21 44C19 26 31 19 48 19s29 7 27 25C65 41 53 35 48 28c-5 7-17 13-27 16")],
    },
    {
        behind: () =>
            createMirroredPair(() => [
                createPath(
                    "trim",
                    "M26 36C16 35 11 29 11 24c7 0 13 3 17 8zM24 44C15 46 9 43 7 38c6-2 13-1 18 2zM24 50c-5 6-11 7-15 4 3-5 9-8 15-8z",
                ),
            ]),
    },
];

/** @type {ShapeFactory[]} */
const EYE_SHAPES = [
    () => [
        createEllipse("ink", 37.5, 46, 3.4, 4),
        createEllipse("ink", 58.5, 46, 3.4, 4),
        createEllipse("white", 38.7, 44.5, 1.2),
        createEllipse("white", 59.7, 44.5, 1.2),
    ],
    () => [
        createEllipse("white", 37.5, 46, 5.5),
        createEllipse("white", 58.5, 46, 5.5),
        createEllipse("ink", 38, 46.3, 3.1),
        createEllipse("ink", 58, 46.3, 3.1),
    ],
    () => [
        createRect("ink", 35, 41, 5, 9.5, 2.5),
        createRect("ink", 56, 41, 5, 9.5, 2.5),
        createEllipse("white", 38, 43.5, 1),
        createEllipse("white", 59, 43.5, 1),
    ],
];

/**
 * Glasses, freckles, whiskers or a muzzle.
 * @type {ShapeFactory[]}
 */
const FACE_DETAILS = [
    () => [],
    () => [
        ...createMirroredPair(() => [createEllipse("glasses", 37.5, 46, 8)]),
        createPath("glasses", "M45.5 45q2.5-2 5 0"),
    ],
    () =>
        createMirroredPair(() => [
            createEllipse("freckle", 29, 53, 1),
            createEllipse("freckle", 33, 55, 1),
            createEllipse("freckle", 29.5, 57, 1),
        ]),
    () => [
        createPath("ink", "M45 50.5h6l-3 3z"),
        ...createMirroredPair(() => [createPath("whisker", "M30 53l-9-1.5M30 56l-8 2.5")]),
    ],
    () => [
        ...createMirroredPair(() => [createRect("glasses", 29.5, 40, 15.5, 12, 4)]),
        createPath("glasses", "M45 45h6"),
    ],
    () => [createEllipse("gloss", 48, 56, 11, 8), createEllipse("ink", 48, 51.5, 2.6, 1.9)],
];

/**
 * Return a 32-bit FNV-1a hash of `text` with a final mix, so that similar keys give unrelated values.
 * @param {string} text
 */
export function hashString(text) {
    let hash = 0x811c9dc5;
    for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
    hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
    return (hash ^ (hash >>> 13)) >>> 0;
}

/**
 * Return the traits for identity `key`. Each trait's name is part of its hash: renaming one changes every avatar.
 * @param {string} key
 */
export function getAppearance(key) {
    /** @type {<T>(trait: string, choices: T[]) => T} */
    const selectTrait = (trait, choices) => choices[hashString(trait + key) % choices.length];
    return {
        fur: selectTrait("fur", FUR_COLORS),
        trim: selectTrait("trim", TRIM_COLORS),
        head: selectTrait("head", HEAD_PATHS),
        crown: selectTrait("crown", HEAD_DECORATIONS),
        eyes: selectTrait("eyes", EYE_SHAPES),
        marks: selectTrait("marks", FACE_DETAILS),
        animationOffsetSeconds: (hashString(key) % 4000) / 1000, // desynchronizes the avatars
    };
}
