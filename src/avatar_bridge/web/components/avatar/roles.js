// The color of a role. Similar roles have the same hue in every team.
import { hashString } from "./appearance.js";

/** @type {[RegExp, number][]} */
const ROLE_HUES = [
    [/coordinat/i, 215],
    [/\blead|architect|manag|\bpm\b|product/i, 295],
    [/test|\bqa\b|quality|review|verif/i, 150],
    [/front|\bu[ix]\b|design|mobile/i, 350],
    [/secur|safety|complian/i, 25],
    [/data|analy|research|\bml\b/i, 190],
    [/back|\bapi\b|server|core/i, 255],
    [/ops\b|infra|platform|release|monitor|cloud/i, 55],
    [/doc|writ|scribe|logg/i, 100],
];

/**
 * Return the OKLCH hue of `role`, or undefined for a run without a role.
 * @param {string | null} role
 */
export const getRoleHue = (role) =>
    role ? (ROLE_HUES.find(([pattern]) => pattern.test(role))?.[1] ?? hashString(role.toLowerCase()) % 360) : undefined;
