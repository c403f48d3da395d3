"""A scripted OpenAI-compatible model on loopback, for driving the real Copilot CLI offline.

A script maps actor names to lists of steps. A conversation belongs to the actor named by the first `[[actor]]` marker
in its user messages; by convention, the main agent's actor is `root`. The index of its next step is the number of
replies so far.

A step may hold `say` (the reply's text), `think` (its reasoning), `calls` ([tool, arguments] pairs), `delay` (seconds
before the reply), `gate` (the reply blocks until a test opens the gate of that name), `word_delay` (seconds between
words), `tokens` (the input's size), `credits` (the price) and `fail` (an HTTP status, with optional `error` fields and
`headers`). In arguments, `$AGENT0` is the first background agent id in the conversation's tool results, and `$CWD` is
the project directory.

Instead of a script, a function may choose the step from the request's body.
"""

import json
import re
import threading
import time
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Step = dict[str, Any]
Script = dict[str, list[Step]]
OUTPUT_TOKENS = 50


def select_step(script: Script, messages: list[dict[str, Any]], cwd: str) -> Step:
    """Return the step that follows the conversation `messages`, with its placeholders replaced."""
    user_text = json.dumps([message.get("content") for message in messages if message["role"] == "user"])
    actor = re.search(r"\[\[([\w-]+)\]\]", user_text)
    steps = script.get(actor[1], []) if actor else []
    index = sum(message["role"] == "assistant" for message in messages)
    if index >= len(steps):
        return {"say": "Done."}
    tool_text = " ".join(str(message.get("content")) for message in messages if message["role"] == "tool")
    agent_ids = list(dict.fromkeys(re.findall(r"agent_id: ([\w-]+)", tool_text)))
    text = json.dumps(steps[index]).replace("$CWD", cwd)
    return json.loads(re.sub(r"\$AGENT(\d+)", lambda match: agent_ids[int(match[1])], text))


def build_tool_calls(step: Step) -> list[dict[str, Any]]:
    """Return the `calls` of `step` in OpenAI's format, with random ids."""
    return [
        {
            "index": index,
            "id": f"call_{uuid.uuid4().hex[:20]}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        for index, (tool, arguments) in enumerate(step.get("calls", []))
    ]


def build_deltas(step: Step) -> list[dict[str, Any]]:
    """Return the streamed deltas of `step`: one for each word and one for each tool call."""
    deltas: list[dict[str, Any]] = [{"role": "assistant"}]
    deltas += [{"reasoning_content": word} for word in re.findall(r"\S+\s*", step.get("think", ""))]
    deltas += [{"content": word} for word in re.findall(r"\S+\s*", step.get("say", ""))]
    return deltas + [{"tool_calls": [call]} for call in build_tool_calls(step)]


def build_final_chunk(step: Step, choice: dict[str, Any]) -> dict[str, Any]:
    """Return the last chunk of a response, with the finish reason and the usage."""
    finish_reason = "tool_calls" if step.get("calls") else "stop"
    tokens = step.get("tokens", 1000)
    usage = {"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS, "total_tokens": tokens + OUTPUT_TOKENS}
    chunk = {"choices": [{"index": 0, "finish_reason": finish_reason} | choice], "usage": usage}
    if "credits" in step:
        chunk["copilot_usage"] = {"total_nano_aiu": round(step["credits"] * 1e9), "token_details": []}
    return chunk


def start_server(
    script: Script | Callable[[Any], Step], cwd: str, requests: list[Any], get_gate: Callable[[str], threading.Event]
) -> ThreadingHTTPServer:
    """Start the model on a free loopback port. Each request's body is appended to `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_: Any) -> None:
            pass

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(body)
            step = script(body) if callable(script) else select_step(script, body["messages"], cwd)
            time.sleep(step.get("delay", 0))
            if "gate" in step:
                get_gate(step["gate"]).wait()
            envelope = {"id": uuid.uuid4().hex, "model": body["model"], "created": int(time.time())}
            try:
                if "fail" in step:
                    error = {"message": step.get("say", "scripted model failure")}
                    self.send_json(step["fail"], {"error": error | step.get("error", {})}, step.get("headers"))
                elif body.get("stream"):
                    self.stream_step(step, envelope | {"object": "chat.completion.chunk"})
                else:
                    message = {"role": "assistant", "content": step.get("say", "")}
                    message |= {"tool_calls": build_tool_calls(step)} if step.get("calls") else {}
                    self.send_json(200, envelope | build_final_chunk(step, {"message": message}))
            except ConnectionError:
                pass  # the CLI cancelled the turn

        def send_json(self, status: int, body: dict[str, Any], headers: dict[str, str] | None = None) -> None:
            self.send_response(status)
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def stream_step(self, step: Step, envelope: dict[str, Any]) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for delta in build_deltas(step):
                self.send_chunk(envelope | {"choices": [{"index": 0, "delta": delta}]})
                time.sleep(step.get("word_delay", 0))
            self.send_chunk(envelope | build_final_chunk(step, {"delta": {}}))
            self.wfile.write(b"data: [DONE]\n\n")

        def send_chunk(self, chunk: dict[str, Any]) -> None:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket.listen(256)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
