"""One check, which prints its name or ends the program."""

import sys


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"not so: {what}: found {found!r}, wanted {wanted!r}")
    print(f"ok: {what}")
