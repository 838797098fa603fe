"""Counts checks. One that fails does not stop the next."""

import textwrap
import time
import traceback
from contextlib import contextmanager

STARTED = time.monotonic()
counts = {"passed": 0, "failed": 0}


def record(sentence, failure=None):
    counts["failed" if failure else "passed"] += 1
    print(f"{'FAIL' if failure else 'ok  '} {time.monotonic() - STARTED:4.0f}s {sentence}")
    if failure:
        note(failure)


def note(text):
    print(textwrap.indent(text.rstrip(), " " * 11))


@contextmanager
def check(sentence):
    try:
        yield
    except Exception:
        record(sentence, traceback.format_exc())
    else:
        record(sentence)


def summary():
    """Prints the last line, and returns the exit status."""
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0
