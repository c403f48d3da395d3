"""Transcripts, diffs, todos and the report, from the events and files of the real CLI."""

from tests.support.lab.scenarios import make_bash_call, make_task_call

LARGE_FILE_TEXT = "".join(f"line {index} {'x' * 40}\n" for index in range(4300))
COMMIT_COMMAND = "git add -A && git -c user.name=Ned -c user.email=ned@example.com commit -m 'Add the table'"
TODOS_QUERY = "INSERT INTO todos (id, title, status) VALUES ('api', 'Build API', 'done'), ('ui', 'Build UI', 'pending')"
SCRIPT = {
    "root": [
        {"calls": [("sql", {"description": "Plan", "query": TODOS_QUERY})]},
        {"calls": [make_task_call("ned", "ned-land", "Ned Land: Add the table", mode="sync")]},
        {"say": "The table is in.", "calls": [make_task_call("scribe", "scribe", "Scribe: Log it")]},
        {"say": "That is all."},
        {},
        {"say": "Scribe is done.", "gate": "end"},
    ],
    "ned": [
        {"calls": [("create", {"path": "$CWD/table.txt", "file_text": LARGE_FILE_TEXT})]},
        {"calls": [make_bash_call(COMMIT_COMMAND)]},
        *[{"calls": [make_bash_call("echo 1 failed; exit 1")]}] * 5,
        {"say": "Done."},
    ],
    "scribe": [{"gate": "scribe", "say": "Logged."}],
}


def test_review_has_large_diff_commit_failures_todos_and_summary(require_bash_tool, create_lab, environment):
    lab = create_lab(SCRIPT)
    viewer = environment.connect_client()
    process = lab.start_headless()
    viewer.wait_until(lambda: viewer.session["lastReply"] == "That is all.")
    card = viewer.find_card("Ned Land")
    assert card["trouble"] == "Failed 5 times: echo 1 failed; exit 1"
    transcript = viewer.send_request("transcript", instanceId=card["instanceId"])["transcript"]
    [file], [commit] = transcript["files"], transcript["commits"]
    assert (file["shortPath"], file["added"], commit["subject"]) == ("table.txt", 4300, "Add the table")
    assert transcript["calls"][-1]["failure"] == "exit status 1: 1 failed"
    [diff] = viewer.send_request("diffs", instanceId=card["instanceId"], path=file["path"])["diffs"]
    assert diff["text"].splitlines() == [f"+{line}" for line in LARGE_FILE_TEXT.splitlines()]
    viewer.wait_until(lambda: viewer.logs[0]["todos"] == {"done": 1, "total": 2, "current": None})
    lab.get_gate("scribe").set()
    lab.get_gate("end").set()
    process.wait()
    assert lab.count_requests_with("has finished") == 1
    report = environment.run_command("report").stdout
    assert "> The table is in.\n>\n> That is all.\n" in report and "Scribe is done" not in report
