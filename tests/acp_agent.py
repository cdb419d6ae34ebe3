"""A small agent that speaks the Agent Client Protocol, and does the steps in the file that it is given.

The file has a list of steps for each attempt. What it hears goes to `heard.jsonl` beside that file.
"""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

SCRIPT = Path(sys.argv[1])
NUMBERS = itertools.count()
OPTIONS = [
    {"optionId": f"id of {kind}", "name": kind, "kind": kind}
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def hear():
    line = sys.stdin.readline() or sys.exit()
    with open(SCRIPT.with_name("heard.jsonl"), "a") as heard:
        heard.write(line)
    return json.loads(line)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def text(words):
    return {"type": "text", "text": words}


def tool(act, **fields):
    call = {"toolCallId": f"call-{next(NUMBERS)}", "title": "A tool", **fields}
    update("tool_call", **call)
    asked = {"sessionId": "s", "toolCall": {"toolCallId": call["toolCallId"]}, "options": OPTIONS}
    send(id=call["toolCallId"], method="session/request_permission", params=asked)
    ending = {"status": "failed"}
    if hear()["result"]["outcome"].get("optionId") == "id of allow_once":
        ending = {"status": "completed"} | (act() or {})
    update("tool_call_update", toolCallId=call["toolCallId"], **ending)


def shell(command):
    def act():
        done = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        content = [{"type": "content", "content": text(done.stdout)}]
        return {"content": content, "rawOutput": {"exit_code": done.returncode}}

    tool(act, kind="execute", rawInput={"command": ["bash", "-lc", command]})


def write(name, content):
    path = Path(name).absolute()
    diff = {"type": "diff", "path": str(path), "newText": content}
    if path.exists():
        diff["oldText"] = path.read_text()
    tool(lambda: path.write_text(content) and None, kind="edit", title=f"Write {name}", content=[diff])


def mcp(server, name, arguments):
    """With only the variables that the session was given for the server."""
    env = {variable["name"]: variable["value"] for variable in server["env"]}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    with subprocess.Popen([server["command"], *server["args"]], env=env, **pipes) as process:
        for method, params in (("initialize", about), ("tools/call", {"name": name, "arguments": arguments})):
            message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(message), file=process.stdin, flush=True)
            process.stdout.readline()


def work(steps, server):
    actions = {
        "shell": shell,
        "write": write,
        "mcp": lambda name, given: tool(lambda: mcp(server, name, given), title=f"lanemem_{name}"),
        "tool": lambda fields: tool(lambda: None, **fields),
        "say": lambda words: update("agent_message_chunk", content=text(words)),
        "update": lambda kind, fields: update(kind, **fields),
        "ask": lambda method: (send(id="asked", method=method, params={}), hear()),
        "noise": lambda fd, words, times: os.fdopen(os.dup(fd), "w").write(words * times),
        "hang": lambda: time.sleep(60),
        "await": hear,
        "exit": os._exit,
    }
    for action, *arguments in steps:
        if action == "answer":
            return arguments[0]
        actions[action](*arguments)
    return {"result": {"stopReason": "end_turn"}}


def main():
    steps, *later = json.loads(SCRIPT.read_text())
    SCRIPT.write_text(json.dumps(later or [steps]))
    SCRIPT.with_name("pid").write_text(str(os.getpid()))
    send(id=hear()["id"], result={"protocolVersion": 1, "authMethods": [{"id": "web", "name": "A browser"}]})
    session = hear()
    if steps == "log in":
        send(id=session["id"], error={"code": -32000, "message": "Authentication required"})
    send(id=session["id"], result={"sessionId": "s"})
    send(id=hear()["id"], **work(steps, session["params"]["mcpServers"][0]))
    hear()


main()
