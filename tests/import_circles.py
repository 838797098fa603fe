"""Fails if the modules of a crate of the product import each other in a circle.

A module depends on the module that defines a name, whichever re-export the name came through. Neither `mod` nor
`pub use` is a dependency by itself. Unit tests are left out, and so are method calls, which name no module.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOTS = ["agent/src/main.rs", "cli/src/main.rs", "services/*/src/lib.rs", "shared/*/src/lib.rs"]

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
# rustfmt puts the closing brace of a top-level item in the first column.
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\n(?:pub\S* )?mod \w+(?:;| \{.*?^\})", re.DOTALL | re.MULTILINE)
CHILD = re.compile(r"^(?:pub\S* )?mod (\w+);", re.MULTILINE)
USE = re.compile(r"^ *(pub\S* )?use ([^;]+);", re.MULTILINE)
PATH = re.compile(r"(?<![\w.])\w+(?:::\w+)*")


@dataclass(eq=False)
class Module:
    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    # The path that each imported or re-exported name stands for.
    names: dict[str, list[str]] = field(default_factory=dict)
    mentions: list[list[str]] = field(default_factory=list)

    def owner(self, path: list[str]) -> "Module":
        """The module that defines what `path` means here. What another crate defines counts as this module's."""
        match path:
            case ["crate", *rest]:
                return self.parent.owner(path) if self.parent else self.owner(rest)
            case ["super", *rest] if self.parent:
                return self.parent.owner(rest)
            case ["self", *rest]:
                return self.owner(rest)
            case [name, *rest] if name in self.children:
                return self.children[name].owner(rest)
            case [name, *rest] if name in self.names and self.names[name][0] != name:
                return self.owner(self.names[name] + rest)
            case _:
                return self


def imports(tree: str) -> Iterator[tuple[str, list[str]]]:
    """Each name that a `use` brings in, with its whole path."""
    prefixes: list[list[str]] = [[]]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        written, _, alias = text.strip().partition(" as ")
        segments = [segment for segment in written.split("::") if segment]
        path = prefixes[-1] + ([] if segments == ["self"] else segments)
        if mark == "{":
            prefixes.append(path)
        elif segments:
            yield alias or path[-1], path
        if mark == "}":
            prefixes.pop()


def read(file: Path, parent: Module | None = None) -> Module:
    module = Module(file, parent)
    code = TEST_MODULE.sub("", COMMENT_OR_LITERAL.sub("", file.read_text(encoding="utf-8")))
    folder = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
    for name in CHILD.findall(code):
        flat = folder / f"{name}.rs"
        module.children[name] = read(flat if flat.exists() else folder / name / "mod.rs", module)
    for is_export, tree in USE.findall(code):
        for name, path in imports(tree):
            module.names[name] = path
            if not is_export:
                module.mentions.append(path)
    for written in set(PATH.findall(CHILD.sub("", USE.sub("", code)))):
        # A lone word in lower case may be a variable.
        if "::" in written or written[0].isupper():
            module.mentions.append(written.split("::"))
    return module


def dependencies(module: Module) -> dict[Path, list[Path]]:
    """Of this module and of all below it."""
    graph = {module.file: sorted({module.owner(path).file for path in module.mentions} - {module.file})}
    for child in module.children.values():
        graph |= dependencies(child)
    return graph


def main() -> int:
    top = Path(__file__).resolve().parent.parent
    status = 0
    for root in sorted(file for pattern in ROOTS for file in top.glob(pattern)):
        try:
            TopologicalSorter(dependencies(read(root))).prepare()
        except CycleError as error:
            circle = " -> ".join(str(file.relative_to(top)) for file in reversed(error.args[1]))
            print(f"import circle: {circle}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
