#!/usr/bin/env python3
"""Conducts a run over plain NATS, with nothing but Python's standard library.

    conductor.py HOST:PORT RUN MILLISECONDS...

Grants each time in turn, and prints the run's status once every site has got there.
"""

import base64
import collections
import json
import socket
import sys
import time
from typing import Any

address, run, *times = sys.argv[1:]
host, port = address.rsplit(":", 1)
wire = socket.create_connection((host, int(port))).makefile("rwb")
unread: dict[str, list[bytes]] = collections.defaultdict(list)


def send(*lines: str) -> None:
    wire.write("".join(line + "\r\n" for line in lines).encode())
    wire.flush()


def receive(subject: str) -> bytes:
    """The body of the next message on this subject."""
    while not unread[subject]:
        words = wire.readline().decode().split() or sys.exit("the server has gone")
        if words[0] == "PING":
            send("PONG")
        elif words[0] == "-ERR":
            sys.exit(" ".join(words))
        elif words[0] in ("MSG", "HMSG"):
            unread[words[1]].append(wire.read(int(words[-1]) + 2))
    return unread[subject].pop(0)


def ask(subject: str, body: dict[str, Any]) -> dict[str, Any]:
    """JetStream's reply, which is empty if nothing listens on the subject."""
    text = json.dumps(body)
    send(f"PUB {subject} conductor.reply {len(text)}", text)
    reply = receive("conductor.reply")
    return dict(json.loads(reply)) if reply.startswith(b"{") else {}


def stored_status() -> dict[str, Any]:
    """The latest status, which is empty before the first."""
    notes = f"tickwright_note_{run}"
    if not ask(f"$JS.API.STREAM.INFO.{notes}", {}).get("state", {}).get("messages"):
        return {}
    reply = ask(f"$JS.API.STREAM.MSG.GET.{notes}", {"last_by_subj": status_subject})
    if "message" not in reply:
        return {}
    return dict(json.loads(base64.b64decode(reply["message"]["data"])))


status_subject = f"tickwright.{run}.note.status"
send('CONNECT {"verbose": false, "headers": true, "no_responders": true}')
send("SUB conductor.reply 1", f"SUB {status_subject} 2")

for milliseconds in times:
    until_ns = int(milliseconds) * 1_000_000
    # Until the first node has created the run, nothing stores a grant.
    while "seq" not in ask(f"tickwright.{run}.grant", {"until_ns": until_ns}):
        time.sleep(0.1)
    # The run may be there already, and then publishes nothing.
    status = stored_status()
    while (
        not status or status["state"] == "waiting" and status["virtual_ns"] < until_ns
    ):
        status = json.loads(receive(status_subject))
    print(json.dumps(status), flush=True)
    if status["state"] != "waiting":
        break
