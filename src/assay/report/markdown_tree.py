"""An answer's Markdown as a tree of a few harmless elements. It has no HTML, and nothing in it loads anything."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Text, or [tag, children] with the address of a link or the first number of a list after them.
Node = str | list[Any]

LONGEST = 60_000
# The parser drops what is nested deeper than its limit, and a reader must see all of an answer.
DEEPEST = 16
_SIGNS = re.compile(r"(?m)^ {0,3}(?:#{1,6} |[-*+] \S|\d{1,3}[.)] \S|> |```|\|? ?:?-{3})|\*\*\S|`[^`\n]+`|\]\(")
_NO_TEXT = re.compile(r"(?m)^[\s>]*(?:```.*|\d+[.)] )|&#?\w+;")


@cache
def _parser() -> MarkdownIt:
    # A reference's definition would vanish from the text.
    return MarkdownIt("js-default", {"maxNesting": DEEPEST + 4}).disable(["reference", "code", "lheading"])


def markdown_tree(text: str) -> list[Node] | None:
    """None for text that is better shown as it is."""
    if len(text) > LONGEST or not _SIGNS.search(text):
        return None
    tokens = _parser().parse(text)
    if any(token.level >= DEEPEST for token in tokens):
        return None
    tree = _tree(tokens)
    # A table drops the cells beyond its header's, for one.
    written = _NO_TEXT.sub("", text)
    return tree if _count_letters(written) <= _count_letters("".join(_texts(tree))) else None


def _count_letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _texts(nodes: list[Node]) -> Iterator[str]:
    for node in nodes:
        yield from [node] if isinstance(node, str) else chain(_texts(node[1]), node[2:] if node[0] == "a" else ())


def _tree(tokens: list[Token]) -> list[Node]:
    stack: list[list[Node]] = [[]]
    literal: list[bool] = []
    for token in tokens:
        here = stack[-1]
        if token.nesting == 1:
            # In 2*3*4 the stars are no emphasis.
            is_inside_word = token.tag in ("em", "strong") and bool(here) and str(here[-1])[-1:].isalnum()
            literal.append(is_inside_word)
            if is_inside_word:
                here.append(token.markup)
                continue
            stack.append([])
            here.append([token.tag, stack[-1], *filter(None, [token.attrs.get("href"), token.attrs.get("start")])])
        elif token.nesting == -1:
            if literal.pop():
                here.append(token.markup)
            else:
                stack.pop()
        else:
            here += _leaf(token)
    return stack[0]


def _leaf(token: Token) -> list[Node]:
    match token.type:
        case "inline":
            return _tree(token.children or [])
        case "fence" | "code_inline":
            return [["pre" if token.block else "code", [token.content]]]
        case "softbreak" | "hardbreak" | "hr":
            return [[token.tag, []]]
        case "image":
            return [f"(image, not loaded: {token.content} {token.attrs['src']})"]
    return [token.content] if token.content else []
