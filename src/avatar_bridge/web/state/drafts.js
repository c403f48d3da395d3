// Unsent input of the request dialog. It is kept in sessionStorage, so it survives a reload of the tab.

/**
 * @typedef {{text: string, selected: string[]}} FieldState the input of a field, valid or not
 * @typedef {object} Draft
 * @property {string | undefined} logId
 * @property {(string | null)[]} requestIds the request's own id first, then the id under which the queue listed it
 * @property {Record<string, FieldState>} fields by field name
 */

const STORAGE_KEY = "drafts";
const MAX_DRAFT_COUNT = 20;

/** @type {Draft[]} */
let drafts = [];
try {
    drafts = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]");
} catch {
    // A webview may deny access to storage. The drafts then last until a reload.
}

/**
 * Return the drafts of a session, the oldest first.
 * @param {string | undefined} logId
 */
export const listDrafts = (logId) => drafts.filter((draft) => draft.logId === logId);

/**
 * Add `draft`, or replace that of the same request.
 * @param {Draft} draft
 */
export function saveDraft(draft) {
    storeDrafts([...excludeDraft(draft.logId, draft.requestIds[0]), draft].slice(-MAX_DRAFT_COUNT));
}

/**
 * Delete the draft of request `requestId`, if any.
 * @type {(logId: string | undefined, requestId: string | null) => void}
 */
export const deleteDraft = (logId, requestId) => storeDrafts(excludeDraft(logId, requestId));

/** @type {(logId: string | undefined, requestId: string | null) => Draft[]} */
const excludeDraft = (logId, requestId) =>
    drafts.filter((draft) => draft.logId !== logId || draft.requestIds[0] !== requestId);

/** @param {Draft[]} newDrafts */
function storeDrafts(newDrafts) {
    drafts = newDrafts;
    try {
        sessionStorage.setItem(STORAGE_KEY, JSON.stringify(drafts));
    } catch {
        // Storage is denied or full. The drafts then last until a reload.
    }
}
