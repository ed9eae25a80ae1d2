"""Which headers, and which C, C++ and Python names, the manual shows to users.

It goes by the words in the manual's code: its samples, its spans of code and examples/. Prose
does not count.
"""

import re

from support.manual import Page

CXX = {"c": ".c", "cpp": ".cc", "cuda": ".cu"}
PYTHON = {"python": ".py"}


def code_by_page(root, languages, *, only_samples=False):
    """A text for each page and each example. `languages` maps a block's language to a suffix.

    Only a sample is surely in the language: a span of code or a command may be in any.
    """

    def code_of(page):
        blocks = page.blocks_in(*languages) if only_samples else page.blocks_in("sh", *languages)
        spans = [] if only_samples else page.code_spans
        return "\n".join(spans + [block.text for block in blocks])

    paths = [root / "README.md", *root.glob("docs/*.md")]
    pages = [Page(path, root) for path in paths if path.name != "architecture.md"]
    examples = [path for path in root.glob("examples/*/*") if path.suffix in languages.values()]
    return [*map(code_of, pages), *(path.read_text() for path in examples)]


def words_of(text):
    return set(re.findall(r"\w+", text))


def headers(texts):
    return {f"stepscope/{name}" for text in texts for name in re.findall(r"\b\w+\.h\b", text)}


def owners_of(name):
    """The types around a C++ name, outermost first."""
    return name.removeprefix("stepscope::").split("::")[:-1]


def cxx_names(declarations, texts):
    """Those of `declarations`, which are as headers.public_names() gives them, that a page shows.

    A page shows a member if it has the member's word, and can come by the type that owns it. It
    can if it names the type, or shows something whose declaration does, as `Stop()` gives a Trace.
    A word such as `max_calls` or `kNotFound` is no chance match, so it counts on every page.
    """
    distinctive = {word for word in words_of(" ".join(texts)) if re.search("[A-Z_]", word)}
    shown = set()
    for text in texts:
        words = words_of(text) | distinctive
        named = {name for name in declarations if name.rpartition("::")[2] in words}
        types, count = set(words), 0
        while count < len(types):
            count = len(types)
            found = {name for name in named if types.issuperset(owners_of(name)[-1:])}
            shown |= found
            # An alias or a base class leads to further types.
            found |= {f"stepscope::{name}" for name in types} & declarations.keys()
            types.update(*(declarations[name] for name in found))
    return shown


def python_lines(lines, texts):
    """Those of test_promises.py's lines, such as `stepscope.load(args=)`, whose words are shown.

    A method may be shown without its class, as those of a metric's cell are. The manual refers
    Python's users to the pages on C++ and the command for methods and options, so `Snapshot()`
    shows the method `snapshot`, and `--tls-ca` shows the keyword `tls_ca`.
    """
    text = "\n".join(texts)
    words = words_of(text)
    respelled = words | words_of(text.lower()) | words_of(text.replace("--", " ").replace("-", "_"))

    def is_shown(line):
        path, _, rest = line.partition("(")
        name = re.sub(r"\.__(init|enter|call)__$", "", path).rpartition(".")[2]
        is_method = re.match(r"stepscope\.(\w+\.)?[A-Z]\w+\.[a-z]", path)
        inner = re.findall(r"[a-z]\w*", re.sub(r" at \d+$", "", rest))
        return name in (respelled if is_method else words) and respelled.issuperset(inner)

    # The manual says that there is an error class for each canonical code.
    errors = {line for line in lines if re.fullmatch(r"stepscope\.errors\.\w+", line)}
    return errors | set(filter(is_shown, lines))
