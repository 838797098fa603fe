"""usage: run.py [CODE]

Runs Python code in a fresh sandbox, prints its output as it comes, and exits as the code did.
"""

import sys
from functools import partial

import warmpod

GREETING = "import os, socket; print(f'hello {os.environ[\"SANDBOX_USER\"]}, from {socket.gethostname()}')"


def run(code: str, user: str) -> int:
    labels, env = {"sandbox.example.com/user": user}, {"SANDBOX_USER": user}
    show = partial(print, end="", flush=True)
    with warmpod.Client() as client, client.lease("code-sandboxes", wait="2m", labels=labels, env=env) as pod:
        pod.files.write("main.py", code)
        result = pod.run("python3 -u main.py", timeout=30, on_stdout=show, on_stderr=partial(show, file=sys.stderr))
    return result.exit_code


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    try:
        sys.exit(run(sys.argv[1] if sys.argv[1:] else GREETING, user="ada"))
    except warmpod.WarmpodError as error:
        sys.exit(f"run.py: {error}")
