from datetime import date
from decimal import Decimal
from enum import IntEnum
from typing import Annotated

from pydantic import BaseModel


class Desk(IntEnum):
    RETURNS = 1
    SHIPPING = 2


class Order(BaseModel):
    customer: Annotated[str, "as on the envelope"]
    due: date
    total: Decimal
    desk: Desk
