"""Turns jobs into tokens on a local engine. Written once, for every engine."""

from yobu.decoding.scheduler import Scheduler

__all__ = ["Scheduler"]
