"""Uses a sandbox through E2B's SDK, which the environment points at the adapter, and prints what it saw as JSON.

It runs in a virtualenv of tests/e2b/env, and leaves the sandbox serving a page on port 3000.
"""

import json

from e2b import Sandbox

sandbox = Sandbox.create(timeout=600, envs={"GREETING": "hello"})
sandbox.files.write("/tmp/site/index.html", "a page")
sandbox.commands.run("httpd -f -p 127.0.0.1:3000 -h /tmp/site", background=True, timeout=0)
said = sandbox.commands.run('echo "$GREETING from $(hostname) as $(id -u)"').stdout
print(json.dumps({"said": said, "host": sandbox.get_host(3000)}))
