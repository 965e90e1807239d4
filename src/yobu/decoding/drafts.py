"""Guesses the next tokens, for one pass to check all at once.

A draft only supplies logits ahead of time. The sampler still chooses every token, so a draft changes nothing but speed.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from yobu.decoding.constraint import Constraint
from yobu.generator import Guide
from yobu.vocabulary import Vocabulary

log = logging.getLogger("yobu.decoding")
_MISALIGNED = 1 / 8  # of a guess's chance, if the model would have merged its start with the last token
# How often text that repeats its last N tokens from earlier also repeats the one after them.
_COPY_CHANCE = (0.0, 0.15, 0.35, 0.5, 0.6, 0.68, 0.75, 0.8, 0.84, 0.87, 0.9, 0.92, 0.94, 0.96)


@dataclass
class Node:
    chance: float = 0.0  # that the reply comes this way
    children: dict[int, "Node"] = field(default_factory=dict)
    index: int = -1  # in the draft; -1 for the root, and for a node that was left out


@dataclass
class Draft:
    """A tree of tokens, parents first."""

    root: Node = field(default_factory=Node)
    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    expected: float = 0.0  # how many of the tokens will be right


class Drafter:
    def __init__(self, vocabulary: Vocabulary, guide: Guide, branches: bool) -> None:
        self._vocabulary, self._guide, self._branches = vocabulary, guide, branches
        self._broken = False
        self._history = ""  # a character for each token, so that `rfind` does the searching

    def draft(
        self, tokens: Sequence[int], begun: bool, constraint: Constraint | None, floor: float, room: int
    ) -> Draft:
        """At most `room` tokens, each with at least the chance `floor` of being reached."""
        if not self._broken:
            try:
                return self._grow(tokens, begun, constraint, floor, room)
            except Exception:  # a draft is only for speed, so a fault in one must cost nothing else
                log.warning("Drafting failed, so this reply goes on without drafts.", exc_info=True)
                self._broken = True
        return Draft()

    def _grow(
        self, tokens: Sequence[int], begun: bool, constraint: Constraint | None, floor: float, room: int
    ) -> Draft:
        self._history += "".join(map(chr, tokens[len(self._history) :]))
        draft = Draft()
        for text, chance in self._guide.guess():
            path, aligned = self._tokenise(tokens[-1] if begun else None, text)
            for node in _descend(draft.root, _legal(path[:room], constraint)):
                node.chance += chance * (1 if aligned else _MISALIGNED)  # guesses exclude one another, so chances add
        path, chances = self._copy(floor, room)
        for node, chance in zip(_descend(draft.root, _legal(path, constraint)), chances, strict=False):
            node.chance = max(node.chance, chance)
        self._select(draft, floor, room)
        return draft

    def _tokenise(self, last: int | None, text: str) -> tuple[list[int], bool]:
        """Also says whether the model would have written `last` before this text, rather than a longer token."""
        if last is None:
            return self._vocabulary.encode(text), True
        joined = self._vocabulary.encode(self._vocabulary.decode([last]) + text)
        return (joined[1:], True) if joined[:1] == [last] else (self._vocabulary.encode(text), False)

    def _copy(self, floor: float, room: int) -> tuple[list[int], list[float]]:
        """What followed the latest of the longest earlier occurrences of the last tokens."""
        history, matched, source = self._history, 0, 0
        while matched < len(_COPY_CHANCE) - 1 and (found := history.rfind(history[-matched - 1 :], 0, -1)) >= 0:
            matched += 1
            source = found + matched
        path: list[int] = []
        chances, chance = [], 1.0
        while matched and len(path) < room:
            chance *= _COPY_CHANCE[min(matched + len(path), len(_COPY_CHANCE) - 1)]
            if chance < floor:
                break
            at = source + len(path)
            path.append(ord(history[at]) if at < len(history) else path[at - len(history)])
            chances.append(chance)
        return path, chances

    def _select(self, draft: Draft, floor: float, room: int) -> None:
        """Take the likeliest nodes first. An engine that takes no trees gets the likeliest single path."""
        frontier = [(token, node, -1) for token, node in draft.root.children.items()]
        while frontier and len(draft.tokens) < room:
            token, node, parent = frontier.pop(max(range(len(frontier)), key=lambda at: frontier[at][1].chance))
            if node.chance < floor:
                break
            if token in self._vocabulary.ends:  # nothing follows it, so its logits are of no use
                continue
            node.index = len(draft.tokens)
            draft.tokens.append(token)
            draft.parents.append(parent)
            draft.expected += node.chance
            children = [(token, child, node.index) for token, child in node.children.items()]
            frontier = frontier + children if self._branches else children


def _legal(path: list[int], constraint: Constraint | None) -> list[int]:
    return constraint.legal_prefix(path) if constraint and path else path


def _descend(node: Node, path: list[int]) -> Iterator[Node]:
    for token in path:
        node = node.children.get(token) or node.children.setdefault(token, Node())
        yield node
