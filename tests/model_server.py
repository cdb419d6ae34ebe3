"""A scripted model server for the three clients, and the program that runs commands beside it.

It is started inside a network namespace with one argument: a JSON file with `scripts`, `commands`, `cwd`
and `env`. A request is answered with the next step of the first script whose name is in its text. A step is
{"say": TEXT}, {"shell": COMMAND}, {"write": PATH}, {"mcp": TOOL, "with": {...}}, {"subagent": PROMPT} or
{"status": CODE, "error": {...}}. One with "gate": NAME makes the file NAME.waiting, and waits for NAME.open.
"""

import fcntl
import itertools
import json
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8765
TOKENS_IN, TOKENS_OUT = 1000, 50
_numbers = itertools.count(1)


def claude_events(step):
    if "say" in step:
        start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["say"]}
    else:
        name, arguments = claude_call(step)
        start = {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    message = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": step["model"], "usage": {"input_tokens": TOKENS_IN, "output_tokens": 0}}
    stop = {"stop_reason": "end_turn" if "say" in step else "tool_use"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": TOKENS_OUT}},
        {"type": "message_stop"},
    ]


def claude_call(step):
    if "shell" in step:
        return "Bash", {"command": step["shell"]}
    if "write" in step:
        return "Write", {"file_path": step["write"], "content": "written by the model\n"}
    if "subagent" in step:
        return "Agent", {"description": "sub", "prompt": step["subagent"], "run_in_background": False}
    return f"mcp__lanemem__{step['mcp']}", step.get("with", {})


def codex_events(step):
    if "say" in step:
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step["say"]}],
        }
    else:
        code = f"text(JSON.stringify(await tools.{codex_call(step)}))"
        item = {
            "type": "custom_tool_call",
            "call_id": f"call_{next(_numbers)}",
            "name": "exec",
            "input": code,
        }
    response = {"id": f"resp_{next(_numbers)}"}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def codex_call(step):
    if "shell" in step:
        return f"exec_command({json.dumps({'cmd': step['shell']})})"
    if "write" in step:
        patch = f"*** Begin Patch\n*** Add File: {step['write']}\n+written by the model\n*** End Patch"
        return f"apply_patch({json.dumps(patch)})"
    return f"mcp__lanemem__{step['mcp']}({json.dumps(step.get('with', {}))})"


def gemini_events(step):
    name, arguments = claude_call(step) if "say" not in step else ("", {})
    name = {"Bash": "run_shell_command", "Write": "write_file"}.get(name, name.replace("__", "_"))
    part = {"functionCall": {"name": name, "args": arguments}} if name else {"text": step["say"]}
    usage = {
        "promptTokenCount": TOKENS_IN,
        "candidatesTokenCount": TOKENS_OUT,
        "totalTokenCount": TOKENS_IN + TOKENS_OUT,
    }
    return [
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        name = next((name for name in self.server.scripts if name in body), None)
        self.server.requests.append({"script": name, "body": body})
        steps = self.server.scripts.get(name)
        step = steps.pop(0) if steps else {"say": "Done."}
        if "gate" in step:
            Path(f"{step['gate']}.waiting").touch()
            while not Path(f"{step['gate']}.open").exists():
                time.sleep(0.05)
        if "status" in step:
            self.answer(
                step["status"], "application/json", json.dumps({"type": "error", "error": step["error"]})
            )
            return
        step["model"] = json.loads(body).get("model")
        if "/models/" in self.path:
            lines = [f"data: {json.dumps(event)}" for event in gemini_events(step)]
        else:
            events = claude_events(step) if "/messages" in self.path else codex_events(step)
            lines = [f"event: {event['type']}\ndata: {json.dumps(event)}" for event in events]
        self.answer(200, "text/event-stream", "\n\n".join([*lines, ""]))

    def answer(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def raise_loopback():
    """Also proves that we are in a namespace of our own: only there is loopback down."""
    get_flags, set_flags, up = 0x8913, 0x8914, 1
    with socket.socket() as probe:
        flags = struct.unpack("16sH22x", fcntl.ioctl(probe, get_flags, struct.pack("16s24x", b"lo")))[1]
        assert not flags & up, "this is not a fresh network namespace"
        fcntl.ioctl(probe, set_flags, struct.pack("16sH22x", b"lo", flags | up))


def main(path):
    job = json.loads(path.read_text())
    raise_loopback()
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    server.scripts, server.requests = job["scripts"], []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    options = {"cwd": job["cwd"], "env": job["env"], "capture_output": True, "text": True, "timeout": 120}
    results = [subprocess.run(command, input=stdin, **options) for command, stdin in job["commands"]]
    outputs = [{"code": done.returncode, "stdout": done.stdout, "stderr": done.stderr} for done in results]
    path.with_suffix(".out").write_text(json.dumps({"requests": server.requests, "results": outputs}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
