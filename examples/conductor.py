#!/usr/bin/env python3
"""Conducts a run over plain NATS, with nothing but Python's standard library.

    conductor.py HOST:PORT RUN MILLISECONDS...

Grants each time in turn, and prints the run's status once every site has got there.
"""

import collections
import json
import socket
import sys
import time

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


status_subject = f"tickwright.{run}.note.status"
send('CONNECT {"verbose": false, "headers": true, "no_responders": true}')
send("SUB conductor.reply 1", f"SUB {status_subject} 2")

for milliseconds in times:
    grant = json.dumps({"until_ns": int(milliseconds) * 1_000_000})
    # Until the first node has created the run, nothing stores a grant, and the reply says so.
    while True:
        send(f"PUB tickwright.{run}.grant conductor.reply {len(grant)}", grant)
        if b'"seq"' in receive("conductor.reply"):
            break
        time.sleep(0.1)
    status = json.loads(receive(status_subject))
    print(json.dumps(status), flush=True)
    if status["state"] != "waiting":
        break
