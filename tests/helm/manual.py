"""The blocks of code on a page of the manual, which a scenario runs in the page's own order."""

import re

from commands import REPO, expect

BLOCK = re.compile(r"^ *```(.*?)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# Blocks in any other language count as commands.
NOT_COMMANDS = ("text", "yaml", "python")


class Page:
    def __init__(self, path, section=None):
        self.path, self.text = path, (REPO / path).read_text()
        if section:
            self.text = re.search(rf"^## {section}\n(.*?)(?=^## |\Z)", self.text, re.MULTILINE | re.DOTALL)[1]
        self.blocks = BLOCK.findall(self.text)
        self.commands = [code for language, code in self.blocks if language not in NOT_COMMANDS]
        self.taken = 0

    def only(self, language):
        (code,) = (code for each, code in self.blocks if each == language)
        return code

    def next(self, words):
        """The next block of commands. It must have these words, so that none is run under another's checks."""
        code = self.commands[self.taken]
        assert words in code, f"the next block of {self.path} was to have {words!r}, and is:\n{code}"
        self.taken += 1
        return code

    def expect_all_taken(self):
        expect(self.commands[self.taken :], [])

    def mentions(self):
        """The commands that the sentences name, outside any block."""
        return re.findall(r"`((?:warmpod|kubectl|helm|docker|cargo) [^`]+)`", BLOCK.sub("", self.text))

    def has_run(self, mention):
        """Whether a line that was taken has those words, in that order."""
        pattern = r" (?:.* )?".join(map(re.escape, mention.split()))
        return any(re.search(rf"{pattern}(?!\S)", code) for code in self.commands[: self.taken])
