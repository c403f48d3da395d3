"""Describe one session from four sources, so that they can be compared: script, Copilot, socket and log.

A description maps a property's name to the set of values that the source allows. It omits what the source does not
know.
"""

import re

from tests.support.socket_client import SocketClient

REQUEST_NAME_PATTERN = re.compile(r"(?:request|question)-\d+")
EVENT_TYPES = ("permission.requested", "elicitation.requested", "elicitation.completed", "subagent.completed", "abort")
TASK_STATUSES = {
    "running": {"working"},
    "idle": {"done"},
    "completed": {"done"},
    "failed": {"failed"},
    "cancelled": {"cancelled"},
}


def fetch_snapshot(day, session):
    """Return the session view and the cards that the product's socket sends for `session`."""
    query = {} if session is day.session else {"log": session.id}
    with SocketClient(day.page_url, cards="instance", **query) as viewer:
        viewer.wait_until_loaded()
        return viewer.session, viewer.cards


def describe_script(session):
    """Describe the state that the simulation expects."""
    description = {
        "id": {session.id},
        "runs": {frozenset(run.name for run in session.runs)},
        # The dialog of a stopped run stays on screen, so the terminal still waits for the user.
        "main waits for": {session.request, *session.orphaned_requests} - {None} or {None},
        **describe_usage("session", *sum_usage(session.usage.values())),
    }
    for run in session.runs:
        description[f"{run.name} status"] = {run.status, *run.alternative_statuses}
        description[f"{run.name} waits for"] = {run.request}
        description |= describe_usage(
            run.name, *sum_usage([session.usage[run.name]] if run.name in session.usage else [])
        )
    return description


def describe_copilot(session):
    """Describe the state that Copilot's RPC methods and events report."""
    probe, names = session.probe, map_run_names(session)
    events, metrics = probe.get_events(*EVENT_TYPES), probe.call_rpc("usage.getMetrics")
    requests = find_pending_requests(probe, events)
    tasks = probe.call_rpc("tasks.list")["tasks"]
    running = {task["id"] for task in tasks if task["status"] == "running"}
    main_requests = {request for run_id, request in requests.items() if run_id not in running}
    description = {"main waits for": main_requests or {None}, **describe_usage("session", *sum_metrics(metrics))}
    for run_id, usage in metrics.get("agentMetrics", {}).items():
        if run_id != "main":
            description |= describe_usage(names.get(run_id, run_id), *sum_metrics(usage))
    denied = {event.get("agentId") for event in events if event["type"] == "abort"}  # they are listed as idle
    # A run that is done is listed as cancelled once its parent is stopped.
    completions = [event for event in events if event["type"] == "subagent.completed"]
    finished = {event["agentId"] for event in completions if not event["data"].get("cancelled")}
    rewound_runs = {run.id for run in session.rewound_runs}  # they stay in the list
    for task in tasks:
        if task["type"] == "agent" and task["id"] not in rewound_runs:
            name = names.get(task["id"], task["id"])
            # The request of a stopped run stays pending.
            request = requests.get(task["id"]) if task["status"] == "running" else None
            statuses = TASK_STATUSES[task["status"]]
            if task["status"] == "idle" and task["id"] in denied:
                statuses = statuses | {"cancelled"}
            if task["status"] == "cancelled" and task["id"] in finished:
                statuses = statuses | {"done"}
            description[f"{name} status"] = {"waiting"} if request else statuses
            description[f"{name} waits for"] = {request}
    return description


def describe_socket(day, session):
    """Describe the state that the product's socket reports."""
    (session_view, cards), names = fetch_snapshot(day, session), map_run_names(session)
    description = {
        "main waits for": {extract_request_name(session_view["waitingFor"])},
        **describe_shown_usage(session, session_view, cards),
    }
    description["runs"] = {frozenset(names.get(card["instanceId"], card["instanceId"]) for card in cards)}
    if session.prompts:
        description["id"] = {session_view["sessionId"]}
    for card in cards:
        name = names.get(card["instanceId"], card["instanceId"])
        description[f"{name} status"] = {card["status"]}
        description[f"{name} waits for"] = {extract_request_name(card["waitingFor"])}
    return description


def describe_log(day, session):
    """Describe the usage that `avatar-bridge cards` reads from the log."""
    snapshot = day.environment.run_json("cards", day.get_log_path(session), "--cards", "instance")
    return describe_shown_usage(session, snapshot["session"], snapshot["cards"])


def list_differences(description, **others):
    """Return a line for each property of `description` that one of `others` contradicts, or that the script lacks."""
    lines = []
    for key, values in description.items():
        other_values = {source: description[key] for source, description in others.items() if key in description}
        if "script" not in other_values or any(not values & allowed for allowed in other_values.values()):
            details = ", ".join(f"{source} {format_values(allowed)}" for source, allowed in other_values.items())
            lines.append(f"{key}: {format_values(values)}, but {details or 'no other source has it'}")
    return lines


def format_values(values):
    return " or ".join(sorted(str(sorted(value) if isinstance(value, frozenset) else value) for value in values))


def find_pending_requests(probe, events):
    """Return the names of the pending requests, by the id of the requesting run, or None for the main agent."""
    pending = {item["requestId"] for item in probe.call_rpc("permissions.pendingRequests")["items"]}
    for event in events:  # Copilot has no list of questions
        if event["type"] == "elicitation.requested":
            pending.add(event["data"]["requestId"])
        elif event["type"] == "elicitation.completed":
            pending.discard(event["data"]["requestId"])
    return {
        event.get("agentId"): extract_request_name(str(event["data"]))
        for event in events
        if event["type"].endswith(".requested") and event["data"].get("requestId") in pending
    }


def extract_request_name(text):
    """Return the request name in `text`, or `text` itself if it has none."""
    return match[0] if (match := REQUEST_NAME_PATTERN.search(text or "")) else text


def map_run_names(session):
    return {run.id: run.name for run in session.runs}


def describe_shown_usage(session, session_view, cards):
    description, names = (
        describe_usage("session", session_view["totals"]["tokens"], session_view["totals"]["credits"]),
        map_run_names(session),
    )
    for card in cards:
        description |= describe_usage(
            names.get(card["instanceId"], card["instanceId"]), card["tokens"], card["credits"]
        )
    return description


def describe_usage(name, tokens, credits):
    return {f"{name} tokens": {tokens or 0}, f"{name} credits": {round(credits or 0, 6)}}


def sum_usage(usages):
    usages = list(usages)
    return sum(usage.tokens for usage in usages), sum(usage.credits for usage in usages)


def sum_metrics(metrics):
    """Return the tokens and the credits in Copilot's `metrics`."""
    usages = [model["usage"] for model in metrics["modelMetrics"].values()]
    return sum(usage["inputTokens"] + usage["outputTokens"] for usage in usages), metrics.get("totalNanoAiu", 0) / 1e9
