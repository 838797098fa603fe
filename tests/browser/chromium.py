"""Headless Chromium, by WebDriver's few HTTP calls, so that any Python can run the checks."""

import json
import os
import re
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

PATIENCE = 120
# Chromium's own sandbox does not work as root. Only 127.0.0.1 and names under `localhost` resolve, so it calls nothing
# else.
FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# WebDriver's codes for keys.
TAB, ENTER, ESCAPE, LEFT = "\ue004", "\ue007", "\ue00c", "\ue012"


def post(url: str, message: object) -> Any:
    request = urllib.request.Request(url, json.dumps(message).encode(), {"content-type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)["value"]
    except urllib.error.HTTPError as error:
        raise RuntimeError(json.load(error)["value"]["message"]) from None


class Browser:
    def __init__(self, session: str) -> None:
        self.session = session

    def open(self, url: str) -> None:
        post(f"{self.session}/url", {"url": url})

    def run(self, script: str, **values: str) -> Any:
        """Runs the body of an async function in the page, with `values` as its parameters."""
        call = f"return (async ({', '.join(values)}) => {{ {script} }})(...arguments)"
        return post(f"{self.session}/execute/sync", {"script": call, "args": list(values.values())})

    def back(self) -> None:
        post(f"{self.session}/back", {})

    def press(self, keys: str) -> None:
        """Types into whatever has the focus."""
        strokes = [{"type": stroke, "value": key} for key in keys for stroke in ("keyDown", "keyUp")]
        post(f"{self.session}/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]})

    def devtools(self, command: str, **parameters: object) -> Any:
        return post(f"{self.session}/goog/cdp/execute", {"cmd": command, "params": parameters})

    def resize(self, width: int, height: int) -> None:
        self.devtools(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False
        )

    def prefer(self, scheme: str) -> None:
        """`light` or `dark`."""
        self.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    @contextmanager
    def minimized(self) -> Iterator[None]:
        post(f"{self.session}/window/minimize", {})
        yield
        post(f"{self.session}/window/maximize", {})

    def errors(self) -> list[str]:
        """What the pages have logged as errors or warnings since the last call."""
        return [entry["message"] for entry in post(f"{self.session}/se/log", {"type": "browser"})]

    def network_events(self, name: str) -> list[Any]:
        """DevTools' events of this name since the last call, if the browser was started with `log_network`."""
        entries = post(f"{self.session}/se/log", {"type": "performance"})
        events = [json.loads(entry["message"])["message"] for entry in entries]
        return [event["params"] for event in events if event["method"] == f"Network.{name}"]


@contextmanager
def chromium(log_network: bool = False) -> Iterator[Browser]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        environment = os.environ | {"HOME": home, "TMPDIR": home}
        command = ["chromedriver", "--port=0"]
        driver = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True)
        try:
            assert driver.stdout
            port = next(found[1] for line in driver.stdout if (found := re.search(r"successfully on port (\d+)", line)))
            wanted = {
                "acceptInsecureCerts": True,
                "timeouts": {"script": PATIENCE * 1000, "pageLoad": PATIENCE * 1000},
                "goog:chromeOptions": {"args": FLAGS},
                "goog:loggingPrefs": {"browser": "WARNING", "performance": "INFO" if log_network else "OFF"},
            }
            sessions = f"http://127.0.0.1:{port}/session"
            session = post(sessions, {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
            yield Browser(f"{sessions}/{session}")
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
            driver.wait()
