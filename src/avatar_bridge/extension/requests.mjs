// The complete events of the pending requests. Most are never logged, so a sidecar that starts later needs this copy.

const MAX_PENDING_REQUESTS = 128;
const CLOSING_EVENT_TYPES = /\.completed$|^mcp\.oauth_completed$/;
const OPENING_EVENT_TYPES = /\.requested$|^mcp\.oauth_required$/;

export class PendingRequests {
    /** @type {Map<string, {type: string, data: any}>} */
    #requestsById = new Map();

    /**
     * Add or remove a request, if `event` opens or closes one. The oldest is dropped on overflow.
     * @param {{type: string, data?: any}} event
     */
    applyEvent({ type, data }) {
        if (!data?.requestId) return;
        if (CLOSING_EVENT_TYPES.test(type)) this.#requestsById.delete(data.requestId);
        else if (OPENING_EVENT_TYPES.test(type)) this.#requestsById.set(data.requestId, { type, data });
        if (this.#requestsById.size > MAX_PENDING_REQUESTS)
            this.#requestsById.delete(this.#requestsById.keys().next().value ?? "");
    }

    /**
     * Return the event of a pending request, or undefined if there is none.
     * @param {string} id the request's id, or `call <id>` with the id of the tool call that opened it
     */
    findRequest(id) {
        const request =
            this.#requestsById.get(id) ??
            [...this.#requestsById.values()].find(({ data }) => id === `call ${data.toolCallId}`);
        if (!request?.data.permissionRequest) return request;
        // A permission request contains entire files, which the diff makes redundant.
        const removeFileContents = (/** @type {any} */ payload) =>
            payload && {
                ...payload,
                fileEdits: undefined,
                newFileContents: payload.diff ? undefined : payload.newFileContents,
            };
        const { permissionRequest, promptRequest } = request.data;
        const data = {
            ...request.data,
            permissionRequest: removeFileContents(permissionRequest),
            promptRequest: removeFileContents(promptRequest),
        };
        return { type: request.type, data };
    }
}
