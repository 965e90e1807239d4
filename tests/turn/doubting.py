"""A scripted model with doubts, so that its calls go on trial as a real model's do."""

import json

from yobu.decoding import Scheduler
from yobu.format import Format
from yobu.model import Model
from yobu.testing import ScriptedEngine, byte_vocabulary

UNSURE, SURE = "«", "»"  # round the characters that the model is unsure of


def written(name, /, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def doubting_model(*replies, unasked="", family="hermes", context=8192):
    """`unasked` is what it would write after an empty request. By default that is nothing like its call."""
    vocabulary = byte_vocabulary()
    scheduler = DoubtingScheduler(DoubtingEngine(vocabulary, context), vocabulary, list(replies), unasked)
    return Model("doubting", Format(vocabulary, None, family=family), scheduler)


class DoubtingEngine(ScriptedEngine):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.unsure_after = set()

    def _logits(self, tokens):
        logits = super()._logits(tokens)
        return logits.clip(min=27) if tokens in self.unsure_after else logits


class DoubtingScheduler(Scheduler):
    def __init__(self, engine, vocabulary, replies, unasked):
        super().__init__(engine, vocabulary)
        self.replies, self.unasked, self.prompts = replies, unasked, []

    def start(self, job):
        text = self.unasked if job.aside else self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        self.prompts += [] if job.aside else [self._vocabulary.decode(job.prompt)]
        tokens = []
        for stretch in text.split(SURE):
            sure, _, unsure = stretch.partition(UNSURE)
            tokens += self._vocabulary.encode(sure)
            for token in self._vocabulary.encode(unsure):
                self.engine.unsure_after.add((*job.prompt, *tokens))
                tokens.append(token)
        self.engine.scripts[tuple(job.prompt)] = [*tokens, min(self._vocabulary.ends)]
        return super().start(job)
