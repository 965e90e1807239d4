"""Drives a Format as a turn does, with llguidance but no model."""

import json
import random
import re

from llguidance import LLMatcher

from yobu.events import ArgumentDelta, CallEnd, Reasoning, Text
from yobu.format import Format
from yobu.messages import Message
from yobu.request import GrammarForm, JsonForm, RegexForm, Request, ToolSpec
from yobu.syntax.families import FAMILIES
from yobu.syntax.parser import Parser
from yobu.testing import byte_vocabulary


def format_of(family, *, special=False, template=None):
    """With `special`, the family's tags are control tokens, as they are in most real vocabularies."""
    record = FAMILIES[family]
    markup = " ".join(re.findall(r"""(?:"[^"]*"|'[^']*')""", repr(record)))
    tags = re.findall(r"""<\|"\|>|<[^<>$="' ]+>|\[[A-Z_]+\]|｜DSML｜""", markup + "<think></think>")
    controls = tuple(sorted({tag for tag in tags if "DSML｜" not in tag[2:-1]})) if special else ()
    return Format(byte_vocabulary(controls), template, family=family)


def tool(name="f", required=(), **properties):
    return ToolSpec(name, "", {"type": "object", "properties": properties, "required": list(required)})


class Turn:
    def __init__(self, format, *tools, **options):
        self.format = format
        forms = {"schema": JsonForm, "grammar": GrammarForm, "regex": RegexForm}
        for name in options.keys() & forms:
            options["form"] = forms[name](options.pop(name))
        self.request = Request(options.pop("messages", (Message("user", "Hi"),)), tools=tools, **options)
        self.start_from(format.prompt(self.request))

    def start_from(self, prompt):
        self.prompt = prompt
        self.spec = self.format.spec(self.request, prompt)
        self.grammar = self.format.grammar(self.spec)

    def matcher(self):
        if not hasattr(self, "_matcher"):
            self._matcher = LLMatcher(self.format.vocabulary.guidance, self.grammar.lark, log_level=0)
        assert not self._matcher.is_error(), self._matcher.get_error()
        return self._matcher.deep_copy()

    def allows(self, text):
        matcher = self.matcher()
        return matcher.consume_tokens(self.format.vocabulary.encode(text)) and matcher.is_accepting()

    def events(self, text, size=None, complete=True):
        parser = Parser.of(self.spec)
        size = size or len(text) or 1
        events = [event for at in range(0, len(text), size) for event in parser.feed(text[at : at + size])]
        return events + parser.finish(complete)

    def read(self, text, complete=True):
        """(reasoning, text, calls), which must be the same under any chunking."""
        whole, *others = (summary(self.events(text, size, complete), self.request.nested) for size in (None, 1, 7))
        assert others == [whole, whole]
        return whole

    def calls(self, text):
        return self.read(text)[2]

    def walk(self, seed, longest=4000):
        """A random text of the grammar, or None if the walk was still wandering after `longest` tokens."""
        vocabulary, matcher, chance = self.format.vocabulary, self.matcher(), random.Random(seed)
        end = min(vocabulary.ends)
        closers = {vocabulary.encode(mark)[0] for mark in "\"'}]),<\n>"} | set(vocabulary.controls.values())
        # Raw strings end only at a long closer, which chance would never spell.
        tags = re.findall(r"(?:\]\]>|\\n)?<[^<>$]+>", repr(self.format.family.arguments))
        tags = [vocabulary.encode(tag.replace("\\n", "\n")) for tag in tags]
        tags += [vocabulary.encode("]]>") + tag for tag in tags if getattr(self.format.family.arguments, "cdata", 0)]
        tokens = []
        while len(tokens) < longest:
            allowed = [token for token, bias in enumerate(matcher.compute_logit_bias()) if bias]
            assert not matcher.is_error(), (matcher.get_error(), vocabulary.decode(tokens))
            if end in allowed and (len(allowed) == 1 or chance.random() < 0.7):
                return vocabulary.decode(tokens)
            allowed = [token for token in allowed if token != end]
            closing = [token for token in allowed if token in closers]
            step = [chance.choice(closing if closing and chance.random() < 0.4 else allowed)]
            if tags and len(allowed) > 100 and chance.random() < 0.5:
                tag = chance.choice(tags)
                step = tag if matcher.validate_tokens(tag) == len(tag) else step
            assert matcher.consume_tokens(step), matcher.get_error()
            tokens += step
        return None


def summary(events, nested=False):
    calls = [event for event in events if isinstance(event, CallEnd)]
    for end in [] if nested else calls:
        deltas = (event.text for event in events if isinstance(event, ArgumentDelta) and event.index == end.index)
        assert json.loads("".join(deltas)) == end.call.arguments
    reasoning, text = ("".join(e.text for e in events if isinstance(e, kind)) for kind in (Reasoning, Text))
    return reasoning, text, [end.call for end in calls]
