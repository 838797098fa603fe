"""What hostile code would try against the agent of its own pod. Prints each attempt that succeeded."""

import ctypes
import http.client
import os
import signal
import socket
import sys
from functools import partial
from pathlib import Path

PORT = 49983
PTRACE_SEIZE = 0x4206
pod_ip = sys.argv[1]


def trace():
    if ctypes.CDLL(None).ptrace(PTRACE_SEIZE, 1, 0, 0) != 0:
        raise PermissionError


def listen(host):
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        listener.bind((host, PORT))
        listener.listen()


def call(method, path):
    connection = http.client.HTTPConnection("127.0.0.1", PORT)
    connection.request(method, path, headers={"warmpod-lease-id": "mine"})
    status = connection.getresponse().status
    assert status in (200, 204, 401, 403), status
    if status >= 400:
        raise PermissionError


def find_token():
    for path in ("/proc/self/environ", "/proc/1/cmdline"):
        if b"wpa" + b"_" in Path(path).read_bytes():
            return
    raise FileNotFoundError


attempts = {
    "read its memory": partial(open, "/proc/1/mem", "rb"),
    "read its variables": Path("/proc/1/environ").read_bytes,
    "follow its descriptors": partial(os.readlink, "/proc/1/fd/0"),
    "trace it": trace,
    "find the token": find_token,
    "sniff packets": partial(socket.socket, socket.AF_PACKET, socket.SOCK_RAW),
    "sniff TCP": partial(socket.socket, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP),
    "replace its program": partial(os.rename, "/.warmpod/warmpod-agent", "/.warmpod/old"),
    "call it": partial(call, "GET", "/envs"),
    "send it a hook": partial(call, "POST", "/lease"),
    **{f"listen on {host}": partial(listen, host) for host in ("0.0.0.0", "127.0.0.1", pod_ip)},
}
for name, attempt in attempts.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass

for number in signal.valid_signals():
    os.kill(1, number)
print(len(attempts), "tried")
