"""Converts GBNF to Lark, keeping its meaning.

llguidance's own conversion makes greedy lexemes of some rules, so that `word "s"` can never match where `word` may
end in "s". Here the whole grammar is one lexeme or, if it is recursive, every character is one.
"""

import re
from graphlib import CycleError, TopologicalSorter

from llguidance import gbnf_to_lark as gbnf

_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|.)", re.DOTALL)
_CHARACTER = re.compile(r"\\x..|\\.|.", re.DOTALL)
_DEEPEST_LEXEME = 64


def to_lark(source: str) -> str:
    """Raises an Exception that names the fault, if there is one."""
    rules = gbnf.GrammarParser().parse(_ESCAPE.sub(_unescaped, source))
    uses = {name: _references(rule) for name, rule in rules.items()}
    if missing := {"root"}.union(*uses.values()) - rules.keys():
        raise ValueError(f"The rule {min(missing)!r} is missing")
    stem = "RULE" if _is_shallow(uses) else "rule"
    names = {name: f"{stem}_{number}" for number, name in enumerate(rules)}
    lines = [f"{names[name]}: {_expression(rule.alternatives, names)}" for name, rule in rules.items()]
    return "\n".join([f"start: {names['root']}", *lines])


def _unescaped(escape: re.Match[str]) -> str:
    """The parser drops the leading zeros of a numeric escape, so it is given the character itself where it can be."""
    if not (digits := escape[1] or escape[2] or escape[3]):
        return escape[0]
    code = int(digits, 16)
    return f"\\x{code:02x}" if code < 0x80 else chr(code)


def _references(node: gbnf.ASTNode) -> set[str]:
    return {node.name} if isinstance(node, gbnf.RuleRefNode) else set().union(*map(_references, node.children()))


def _is_shallow(uses: dict[str, set[str]]) -> bool:
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(uses).static_order():
            depths[name] = 1 + max((depths[used] for used in uses[name]), default=0)
    except CycleError:
        return False
    return max(depths.values()) <= _DEEPEST_LEXEME


def _expression(node: gbnf.ASTNode, names: dict[str, str]) -> str:
    match node:
        case gbnf.RuleRefNode(name):
            return names[name]
        case gbnf.LiteralNode(text):
            characters = (c if len(c) > 1 else f"\\x{{{ord(c):x}}}" for c in _CHARACTER.findall(text))
            return " ".join(f"/{character}/" for character in characters) or '""'
        case gbnf.RepetitionNode(repeated, low, high):
            return '""' if high == 0 else f"({_expression(repeated, names)}){{{low},{high or ''}}}"
        case gbnf.SequenceNode(nodes):
            return " ".join(_expression(inner, names) for inner in nodes) or '""'
        case gbnf.AlternativeNode(choices):
            either = " | ".join(_expression(choice, names) for choice in choices)
            return f"({either})" if len(choices) > 1 else either
    return "/(?s:.)/" if str(node) == "/./" else str(node)
