// The route: the view's parameters in the URL fragment, so that reload, bookmarks and Back work.
// The browser never sends the fragment to a server.

const SESSION_PARAMETERS = ["log", "terminal", "folder"];

/** Return a copy of the route's parameters. */
export const getRoute = () => new URLSearchParams(location.hash.slice(1));

/**
 * Return the value of route parameter `name`, or "" if it is absent.
 * @param {string} name
 */
export const getRouteParameter = (name) => getRoute().get(name) ?? "";

/** Return whether the route selects a session. */
export const hasSessionParameter = () => SESSION_PARAMETERS.some((name) => getRoute().has(name));

/** Return the socket's query string for the selected session. A server with a single session ignores it. */
export function getSessionQuery() {
    const parameters = [...getRoute()].filter(([name]) => [...SESSION_PARAMETERS, "replay"].includes(name));
    return String(new URLSearchParams(parameters.length ? parameters : { home: "1" }));
}

/**
 * Return the `href` of the route that has exactly `parameters`.
 * @param {Record<string, string>} parameters
 */
export const buildRouteUrl = (parameters) => `#${new URLSearchParams(parameters)}`;

/**
 * Apply `changes` to the route, and dispatch `hashchange` if it changed.
 * @param {Record<string, string | number | null | undefined>} changes a falsy value removes the parameter
 * @param {"push" | "replace"} historyMode "push" adds a history entry, so that Back reverts the change
 */
export function navigate(changes, historyMode = "replace") {
    const route = getRoute();
    for (const [name, value] of Object.entries(changes)) {
        if (value) route.set(name, String(value));
        else route.delete(name);
    }
    if (String(route) === String(getRoute())) return;
    history[historyMode === "push" ? "pushState" : "replaceState"](null, "", `#${route}`);
    dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * Write the input of `field` to route parameter `name`. Return a function that copies the parameter to `field`.
 * @param {HTMLInputElement} field
 * @param {string} name
 */
export function bindFieldToRoute(field, name) {
    field.addEventListener("input", () => navigate({ [name]: field.value }));
    return () => {
        if (field.value !== getRouteParameter(name)) field.value = getRouteParameter(name);
    };
}
