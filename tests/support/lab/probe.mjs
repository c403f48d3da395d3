// Lets a test call a session's RPC methods, and see its raw events, without going through the product.
import { renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { joinSession } from "@github/copilot-sdk/extension";

const session = await joinSession({});
const events = new Map(); // by id, since the history comes again after a rewind
let liveCursor; // the cursor of the loop at the end of this file

async function readEvents(cursor, waitMs) {
    const page = await session.rpc.eventLog.read({ cursor, waitMs, max: 1000 });
    for (const event of page.events) {
        if (!/delta$|^model\.|^system\.message/.test(event.type)) events.set(event.id, event);
    }
    return page.hasMore ? readEvents(page.cursor, 0) : page.cursor;
}

async function getEvents() {
    await readEvents(liveCursor, 0); // the loop may lag
    return [...events.values()];
}

// A `session.resume` may reach the disk only with a later event.
const isStored = (event) => !event.ephemeral && event.type !== "session.resume";

async function handleCall({ method, params }) {
    if (method === "events") return (await getEvents()).filter((event) => params.types.includes(event.type));
    if (method === "lastStored") return (await getEvents()).findLast(isStored);
    return method.split(".").reduce((group, name) => group[name], session.rpc)(params);
}

const server = createServer(async (request, response) => {
    const reply = await handleCall(await json(request)).then(
        (result) => ({ result }),
        (error) => ({ error: String(error) }),
    );
    response.end(JSON.stringify(reply));
});

liveCursor = await readEvents(undefined, 0);
server.listen(0, "127.0.0.1", () => {
    const file = new URL(session.sessionId, import.meta.url);
    const temporary = new URL(`${file}.temporary`);
    writeFileSync(temporary, JSON.stringify({ port: server.address().port, pid: process.pid }));
    renameSync(temporary, new URL(`${file}.json`));
});
for (;;) liveCursor = await readEvents(liveCursor, 20_000);
