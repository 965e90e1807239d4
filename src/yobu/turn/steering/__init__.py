"""Better decisions from the logits, for a model that is bad at deciding whether to call: SmolLM2.

It is made to open a call, and the call is judged once written: a model asked to call a tool that does not fit has to
invent, and its logits show that. If the call is turned down, a second step asks for a plain answer.
"""

from yobu.turn.steering.trial import Trial, nudger, on_trial

__all__ = ["Trial", "nudger", "on_trial"]
