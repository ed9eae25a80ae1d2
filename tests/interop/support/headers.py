"""The names that a header gives its users. It knows only as much C++ as ours are written in."""

import re

NOISE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|\[\[.*?\]\]', re.DOTALL)
DIRECTIVE = re.compile(r"^\s*#(?:\\\n|.)*", re.MULTILINE)
SCOPE = re.compile(r"(?:typedef )?(namespace|extern|class|struct|union|enum)(?: class)? ?([\w:]*)")


def without_template_arguments(text):
    while (shorter := re.sub(r"(?<!operator)<[^<>]*>", "", text)) != text:
        text = shorter
    return text


def statements(text):
    """Pairs of some text and the `;`, `{` or `}` that ends it outside parentheses."""
    start = depth = 0
    for found in re.finditer(r"[(){};]", text):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if depth == 0 and found[0] != ")":
            yield " ".join(text[start : found.start()].split()), found[0]
            start = found.end()


def declared_by(statement):
    if not re.match(r"[\w~]", statement) or re.match("friend|static_assert|extern", statement):
        return None
    if SCOPE.fullmatch(statement) or statement.endswith("= delete"):
        return None
    found = re.search(r"operator ?(\(\)|[^(]+)|~?\w+(?= ?([(=\[]|$))", statement)
    return found and found[0]


def public_names(header):
    """Macros, and qualified names: of types, functions, constants, members and enumerators.

    Each maps to the words of its declarations, among which are the types that it takes or gives.
    """
    text = NOISE.sub("", header.read_text())
    macros = re.findall(r"^#define (?!STEPSCOPE_INTERNAL)(\w+)", text, re.MULTILINE)
    names = {macro: set() for macro in macros}
    scopes = []  # each is its name, its kind, and whether what comes next in it is public

    def add(name, words=()):
        if name and all(is_public for _, _, is_public in scopes):
            qualified = "::".join([*(outer for outer, _, _ in scopes if outer), name])
            names.setdefault(qualified, set()).update(words)

    for statement, end in statements(DIRECTIVE.sub("", text)):
        words = re.findall(r"\w+", statement)
        for label in re.findall(r"\b(public|protected|private):", statement):
            scopes[-1][2] = label != "private"
        statement = re.sub(
            r"\b(public|protected|private):|\bSTEPSCOPE_API\b|^template ", "", statement
        )
        statement = " ".join(without_template_arguments(statement).replace("template ", "").split())
        scope = SCOPE.match(statement) if end == "{" and "(" not in statement else None
        if scope:
            kind, name = scope.groups()
            add(name if kind != "namespace" else None, words)
            scopes.append([name, kind, kind != "class" and "internal" not in name.split("::")])
        elif end == "}":
            for enumerator in statement.split(",") if scopes[-1][1] == "enum" else []:
                add(enumerator.partition("=")[0].strip())
            scopes.pop()
        else:
            add(declared_by(statement), words)
            if end == "{":
                scopes.append(["", "body", False])
    assert not scopes, header
    return names


def names_under(root):
    """As public_names(), for all the public headers of a checkout."""
    names = {}
    for header in root.glob("*/include/stepscope/*.h"):
        for name, words in public_names(header).items():
            names.setdefault(name, set()).update(words)
    return names
