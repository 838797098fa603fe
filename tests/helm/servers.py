"""Connects to a release's own PostgreSQL and NATS, to see whom they let in."""

import json
import socket
import ssl

from commands import attempt


def accepts(address, port):
    try:
        socket.create_connection((address, port), timeout=3).close()
    except OSError:
        return False
    return True


def postgres_says(address, password="", user="warmpod", sslmode="prefer"):
    target = f"host={address} user={user} dbname=warmpod sslmode={sslmode} connect_timeout=30"
    done = attempt("psql", "-XwAt", target, "-c", "select 'welcome'", env={"PGPASSWORD": password})
    return (done.stdout + done.stderr).strip()


def strict_context(ca):
    """Checks certificates as Python does by default from 3.13 on."""
    context = ssl.create_default_context(cadata=ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


def nats_says(address, user=None, password=None, ca=None, host=None, command=""):
    """The answer to a command and a PING: PONG, an error, or nothing when the server hangs up."""
    credentials = {} if user is None else {"user": user, "pass": password}
    hello = f"CONNECT {json.dumps({'verbose': False, **credentials})}\r\n{command}PING\r\n".encode()
    with socket.create_connection((address, 4222), timeout=30) as plain:
        assert plain.makefile("rb").readline().startswith(b"INFO ")
        stream = strict_context(ca).wrap_socket(plain, server_hostname=host) if ca else plain
        with stream:
            stream.sendall(hello)
            try:
                return stream.makefile("rb").readline().decode(errors="replace").strip()
            except ConnectionResetError:
                return ""
