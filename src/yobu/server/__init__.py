"""Every protocol on one port."""

from yobu.server.app import create_app
from yobu.server.settings import Settings

__all__ = ["Settings", "create_app"]
