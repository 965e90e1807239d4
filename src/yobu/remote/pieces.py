"""A vocabulary from nothing but a list of tokens, which is all that some upstreams tell."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from llguidance import LLTokenizer, TokenizerWrapper

from yobu.vocabulary import Vocabulary

_SPECIAL = b"\xff"  # how llguidance marks a control token


@dataclass
class _Listed:
    tokens: list[bytes]
    eos_token_id: int
    bos_token_id: None = None

    def __call__(self, text: object) -> list[int]:
        return []  # llguidance only checks grammars here, and never tokenizes


def from_pieces(
    pieces: Sequence[bytes],
    controls: Collection[int],
    ends: list[int],
    bos: str,
    eos: str,
    add_bos: bool,
    encode: Callable[[str], Sequence[int]] | None = None,
) -> Vocabulary:
    """Without `encode`, the longest token that fits is taken each time. That keeps the text, and nearly the count."""
    spellings = {id_: pieces[id_].decode() for id_ in controls if pieces[id_]}
    marked = [_SPECIAL + piece if id_ in spellings else piece for id_, piece in enumerate(pieces)]
    guidance = LLTokenizer(TokenizerWrapper(_Listed(marked, ends[0])), eos_token=ends)

    def encode_plain(text: str, _first: bool) -> list[int]:
        if encode is None:
            return guidance.greedy_tokenize(text)
        tokens: list[int] = []
        for id_ in encode(text):  # llama.cpp finds markup like <tool_call> even when told to parse nothing special
            tokens += guidance.greedy_tokenize(spellings[id_]) if id_ in spellings else [id_]
        return tokens

    return Vocabulary(guidance, {text: id_ for id_, text in spellings.items()}, encode_plain, bos, eos, add_bos)
