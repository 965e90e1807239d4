"""Guesses at the rest of a reply, for drafts: names and keys from the schemas, values from the conversation.

A guess is checked against the model, token by token, so a bad one costs only time.
"""

from yobu.turn.guessing.replies import Guesser

__all__ = ["Guesser"]
