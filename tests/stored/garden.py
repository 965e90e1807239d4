from datetime import datetime
from typing import Annotated


def water(bed: Annotated[str, "its name"], at: datetime | None = None):
    """Water a bed.

    Args:
        at: When to start.

    Never in full sun.
    """
