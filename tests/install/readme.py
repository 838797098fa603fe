"""The README's blocks of code."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TEXT = (ROOT / "README.md").read_text()
BLOCKS = re.findall(r"^```\w*\n(.*?)^```$", TEXT, re.M | re.S)


def block(start):
    [found] = (text for text in BLOCKS if text.startswith(start))
    return found


def command(start):
    """The one line that starts so, without its comment."""
    [line] = (line for text in BLOCKS for line in text.splitlines() if line.startswith(start))
    return line.partition("  #")[0].strip()


def transcript():
    """Each command of the session that the README shows, with the lines that it is shown to print."""
    steps = [step.splitlines() for step in re.split(r"^\$ ", block("$ "), flags=re.M)[1:]]
    return [(typed, [line for line in shown if line]) for typed, *shown in steps]
