"""Fails if a relative link in a tracked Markdown page leads to no tracked file, or to no heading of its page.

Anchors are made from headings as GitHub makes them. Links to other sites are not followed.
"""

import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

FENCED = re.compile(r"^ *(`{3,}|~{3,}).*?^ *\1[`~]* *$", re.DOTALL | re.MULTILINE)
CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(?:[^\n]|\n(?!\n))+?(?<!`)\1(?!`)")
HEADING = re.compile(r"^#{1,6} +(.+?)[ #]*$", re.MULTILINE)
LINK_AROUND_TEXT = re.compile(r"\[([^\]]*)\]\([^)]*\)")
NAMED_TAG = re.compile(r"<\w+ [^>]*?\b(?:id|name)=\"([^\"]+)\"")
# An inline link or image, a link's definition, and an attribute of HTML.
TARGET = re.compile(r"\]\(\s*<?([^\s)>]+)|^\[[^\]^]+\]: +(\S+)|\b(?:href|src|srcset)=\"([^\"]+)\"", re.MULTILINE)


def without(pattern: re.Pattern[str], text: str) -> str:
    """What is left keeps its line numbers."""
    return pattern.sub(lambda found: "\n" * found[0].count("\n"), text)


def anchors(text: str) -> set[str]:
    prose = without(FENCED, text)
    seen: Counter[str] = Counter()
    found = set(NAMED_TAG.findall(prose))
    for heading in HEADING.findall(prose):
        anchor = re.sub(r"[^\w\- ]", "", LINK_AROUND_TEXT.sub(r"\1", heading).lower()).replace(" ", "-")
        found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def links(text: str) -> Iterator[tuple[int, str]]:
    """Each link's line and target."""
    prose = without(CODE_SPAN, without(FENCED, text))
    for found in TARGET.finditer(prose):
        yield prose.count("\n", 0, found.start()) + 1, found[1] or found[2] or found[3]


def fault(page: Path, target: str, paths: set[Path], anchors_of: dict[Path, set[str]]) -> str | None:
    url = urlsplit(target)
    if url.scheme or url.netloc:
        return None
    path = Path(os.path.normpath(page.parent / unquote(url.path))) if url.path else page
    if path not in paths:
        return f"{path} is not tracked"
    if url.fragment and path in anchors_of and unquote(url.fragment) not in anchors_of[path]:
        return f"{path} has no such heading"
    return None


def main() -> int:
    os.chdir(Path(__file__).resolve().parent.parent)
    listed = subprocess.check_output(["git", "ls-files", "-z"], text=True)
    files = [file for file in map(Path, listed.split("\0")[:-1]) if file.exists()]
    paths = {path for file in files for path in (file, *file.parents)}
    pages = {file: file.read_text(encoding="utf-8") for file in files if file.suffix == ".md"}
    anchors_of = {page: anchors(text) for page, text in pages.items()}
    status = 0
    for page, text in pages.items():
        for line, target in links(text):
            if cause := fault(page, target, paths, anchors_of):
                print(f"{page}:{line}: {target}: {cause}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
