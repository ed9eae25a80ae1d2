"""The README and the pages under docs/, as a reader sees them."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from support.programs import ROOT


@dataclass(frozen=True)
class Block:
    """A block of code."""

    where: str
    language: str
    text: str

    def commands(self):
        """Of a shell block: each command without its comment, and the lines shown as its output."""
        found = []
        for line in self.text.replace("\\\n", "").splitlines():
            if self.language == "sh" or line.startswith("$ "):
                found.append((re.sub(r"^\$ |(^|\s+)# .*", "", line), []))
            elif line:
                found[-1][1].append(line)
        return [(command, shown) for command, shown in found if command]


class Page:
    def __init__(self, path, root=ROOT):
        self.path = path
        self.blocks, self.code_spans, self.links, self.anchors = [], [], [], []
        tokens = MarkdownIt().enable("table").parse(path.read_text())
        for before, token in zip([None, *tokens], tokens, strict=False):
            if token.type in ("fence", "code_block"):
                where = f"{path.relative_to(root)}:{token.map[0] + 1}"
                self.blocks.append(Block(where, token.info, token.content))
            elif token.type == "inline":
                self._read(token.children)
                if before.type == "heading_open":
                    title = "".join(child.content for child in token.children)
                    self.anchors.append(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-"))

    def _read(self, children):
        for child in children:
            if child.type == "code_inline":
                self.code_spans.append(child.content)
            elif child.type in ("link_open", "image"):
                self.links.append(child.attrs.get("href") or child.attrs["src"])

    def blocks_in(self, *languages):
        return [block for block in self.blocks if block.language in languages]


PAGES = {path.stem: Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
