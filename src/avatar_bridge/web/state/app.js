// The types of the dependencies that main.js passes to the components.

/**
 * @import {Reply} from "../wire.js"
 * @import {AttentionItem} from "./attention.js"
 * @import {Connection} from "./connection.js"
 * @import {Model} from "./model.js"
 * @import {UnlockState} from "./unlock.js"
 */

/**
 * @typedef {object} App
 * @property {Model} model
 * @property {Connection} connection
 * @property {UnlockState} unlockState
 * @property {() => void} scheduleRender renders the page in the next animation frame
 * @property {(item: AttentionItem) => void} openRequestDialog
 */

/**
 * Sends a request about one run, and resolves with the reply.
 * @typedef {(request: Record<string, unknown>) => Promise<Partial<Reply>>} SendRunRequest
 */

export {};
