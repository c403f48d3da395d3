"""An MCP server on stdio. Its tool `elicit` asks the user a question, and `sample` requests a model call."""

import json
import sys

INITIALIZE_RESULT = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "mock", "version": "1"},
}
REQUESTS = {
    "elicit": {
        "method": "elicitation/create",
        "params": {
            "message": "Which port?",
            "requestedSchema": {"type": "object", "properties": {"port": {"type": "string"}}},
        },
    },
    "sample": {
        "method": "sampling/createMessage",
        "params": {"messages": [{"role": "user", "content": {"type": "text", "text": "hi"}}], "maxTokens": 10},
    },
}
TOOLS = [{"name": name, "description": name, "inputSchema": {"type": "object", "properties": {}}} for name in REQUESTS]


def send_message(**message):
    """Write one JSON-RPC message to standard output."""
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main():
    """Serve requests until standard input closes."""
    call_ids = {}  # the pending tool calls, by the id of the request that each one waits for
    for line in sys.stdin:
        match json.loads(line):
            case {"method": "initialize", "id": call_id}:
                send_message(id=call_id, result=INITIALIZE_RESULT)
            case {"method": "tools/list", "id": call_id}:
                send_message(id=call_id, result={"tools": TOOLS})
            case {"method": "tools/call", "id": call_id, "params": {"name": tool}}:
                call_ids[request_id := f"for-{call_id}"] = call_id
                send_message(id=request_id, **REQUESTS[tool])
            case {"method": _, "id": call_id}:
                send_message(id=call_id, error={"code": -32601, "message": "no such method"})
            case {"id": request_id} if request_id in call_ids:
                send_message(id=call_ids.pop(request_id), result={"content": [{"type": "text", "text": line}]})


if __name__ == "__main__":
    main()
