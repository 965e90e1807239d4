"""Text to tokens and back, with control tokens kept apart from text that only looks like them."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from llguidance import LLTokenizer


@dataclass(frozen=True, eq=False)
class Vocabulary:
    guidance: LLTokenizer  # the same vocabulary as llguidance sees it; it knows the tokens that end a turn
    controls: Mapping[str, int]  # every token that only a template may produce
    encode_plain: Callable[[str, bool], list[int]]  # (text, whether it opens the prompt); never gives a control token
    bos: str = ""  # what templates call `bos_token`
    eos: str = ""
    add_bos: bool = False  # whether a raw prompt starts with `bos`

    @classmethod
    def from_tokenizer_json(cls, source: str, size: int | None, ends: Iterable[int], bos: str, eos: str) -> Self:
        """From the text of a Hugging Face `tokenizer.json`. `size` is the width of the model's logits."""
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(source)
        added = tokenizer.get_added_tokens_decoder()
        # Qwen's <tool_call> and its like are not flagged as special, yet they are markup all the same.
        controls = {
            token.content: id_ for id_, token in added.items() if token.special or _MARKUP.fullmatch(token.content)
        }
        tokenizer.add_special_tokens([text for text, id_ in controls.items() if not added[id_].special])
        tokenizer.no_truncation()
        tokenizer.no_padding()
        add_bos = bos in controls and tokenizer.encode("").ids[:1] == [controls[bos]]
        ends = sorted({*ends, *([controls[eos]] if eos in controls else [])})
        guidance = LLTokenizer(source, n_vocab=max(size or 0, tokenizer.get_vocab_size()), eos_token=ends or None)
        tokenizer.encode_special_tokens = True
        inner = tokenizer
        # SentencePiece models put a space before the prompt's first word only, not after each control token.
        if re.search(r'"prepend_scheme":\s*"first"', source):
            inner = Tokenizer.from_str(re.sub(r'("prepend_scheme":\s*)"first"', r'\1"never"', tokenizer.to_str()))
            inner.encode_special_tokens = True

        def encode_plain(text: str, first: bool) -> list[int]:
            encoder = tokenizer if first else inner
            if len(text) > _LONG:  # only the batch call lets other threads run meanwhile
                return list(encoder.encode_batch_fast([text], add_special_tokens=False)[0].ids)
            return list(encoder.encode(text, add_special_tokens=False).ids)

        return cls(guidance, controls, encode_plain, bos, eos, add_bos)

    @property
    def size(self) -> int:
        return self.guidance.vocab_size

    @cached_property
    def ends(self) -> frozenset[int]:
        return frozenset(self.guidance.eos_tokens)

    @cached_property
    def control_pattern(self) -> re.Pattern[str]:
        """Matches a control token's spelling, as one group."""
        spellings = sorted(self.controls, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, spellings)) or '(?!)'})")

    def encode(self, text: str, restore: Callable[[str], str] = str) -> list[int]:
        """Tokens of trusted text, in which control tokens count. `restore` is applied to the text between them."""
        tokens: list[int] = []
        for index, piece in enumerate(self.control_pattern.split(text)):
            if piece:
                tokens += [self.controls[piece]] if index % 2 else self.encode_plain(restore(piece), index == 0)
        return tokens

    def first_token(self, text: str) -> int:
        """The token that plain `text` starts with, in the middle of a reply."""
        return self.encode_plain(text[:_LONGEST_TOKEN], False)[0]

    def token_bytes(self, token: int) -> bytes:
        return self.guidance.decode_bytes([token])

    def decode(self, tokens: Iterable[int]) -> str:
        return self.guidance.decode_str(list(tokens))


@dataclass(frozen=True)
class TextSide:
    """What a source tells of a model, apart from its weights."""

    vocabulary: Vocabulary
    template: str | None
    width: int | None = None  # of its hidden states


_LONG = 10_000  # characters
_LONGEST_TOKEN = 32  # characters; longer ones are rows of dashes and the like
_MARKUP = re.compile(r"<[^\s].*>|\[/?[A-Z_]+\]")
