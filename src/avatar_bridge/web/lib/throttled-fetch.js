// Keeps requested data up to date without one request for each patch.

/** Calls a fetch function when the data's version changes: one call at a time, and none while the page is hidden. */
export class ThrottledFetch {
    #fetchData;
    #intervalMs;
    #isRunning = false;
    #requestedVersion = "";
    #fetchedVersion = "";

    /**
     * @param {number} intervalMs the minimum time between the end of one call and the start of the next
     * @param {() => Promise<void>} fetchData
     */
    constructor(intervalMs, fetchData) {
        this.#intervalMs = intervalMs;
        this.#fetchData = fetchData;
    }

    /**
     * Fetch the data, unless `version` has been fetched already.
     * @param {string} version must change whenever the data may have changed
     */
    async requestVersion(version) {
        this.#requestedVersion = version;
        if (this.#isRunning) return;
        this.#isRunning = true;
        try {
            while (this.#fetchedVersion !== this.#requestedVersion && !document.hidden) {
                this.#fetchedVersion = this.#requestedVersion;
                await this.#fetchData();
                await new Promise((resolve) => setTimeout(resolve, this.#intervalMs));
            }
        } finally {
            this.#isRunning = false;
        }
    }
}
