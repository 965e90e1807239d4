"""The formats of strings that yobu knows: how each is put to the model, its shape in a grammar, and its check.

Pydantic accepts more than the standard formats that it names, such as a time with no zone. So Python types get formats
of their own, which Pydantic checks.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv6Address

from pydantic_core import CoreSchema, SchemaValidator, core_schema


@dataclass(frozen=True)
class StringFormat:
    phrase: str = ""  # none where the format's name says enough
    shape: str = ""  # a pattern for the whole string, which may allow too much but never too little
    python: CoreSchema | None = None  # what checks it, if the validator does not
    standard: str = ""  # the name that models know it by, where that is another


def _read_by(read: Callable[[str], object]) -> CoreSchema:
    def check(text: str) -> object:
        try:
            return read(text)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError from error

    return core_schema.no_info_plain_validator_function(check)


_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_STRICT_TIME = rf"{_MINUTE}:([0-5]\d|60)(\.\d+)?([Zz]|[+-]{_MINUTE})"
_CLOCK = rf"{_MINUTE}(:[0-5]\d([.,]\d+)?)?"
_ZONE = r"([Zz]|[+-]\d\d:?\d\d)"
_PERIOD = r"P(T?\d+([.,]\d+)?[YMWDHS]){1,7}"  # with its order enforced, P2H would become P2D
_EMAIL = r'([^\s"@]+|".*")@[^\s"@,;<>]+'
_URL = r"[A-Za-z][A-Za-z0-9+.-]*:.*"
_UUID = "-".join(f"[0-9a-fA-F]{{{size}}}" for size in (8, 4, 4, 4, 12))

_A_MOMENT = "a date and time as YYYY-MM-DDThh:mm:ss, year then month then day"
_A_TIME = "a 24-hour time as hh:mm:ss"
_WITH_ZONE = ", with Z or an offset as +hh:mm"
_A_DURATION = "an ISO 8601 duration: PT8M is 8 minutes, PT7H is 7 hours, PT9S is 9 seconds, P6D is 6 days"
_A_URL = "a whole URL, with its scheme"

FORMATS = {
    "date": StringFormat("a date as YYYY-MM-DD, year then month then day", _DATE),
    "time": StringFormat(_A_TIME + _WITH_ZONE, _STRICT_TIME),
    "date-time": StringFormat(_A_MOMENT + _WITH_ZONE, f"{_DATE}[Tt]{_STRICT_TIME}"),
    "duration": StringFormat(_A_DURATION, _PERIOD),
    "email": StringFormat("an email address", _EMAIL),
    "idn-email": StringFormat("an email address", _EMAIL, standard="email"),
    **dict.fromkeys(("hostname", "idn-hostname"), StringFormat("a host name", r"[^ /:]+")),
    **dict.fromkeys(("uri", "iri"), StringFormat(_A_URL, _URL)),
    "ipv4": StringFormat("an IPv4 address", r"\d{1,3}(\.\d{1,3}){3}"),
    "ipv6": StringFormat("an IPv6 address", r"[0-9a-fA-F:.]+"),
    "uuid": StringFormat("a UUID with its hyphens", _UUID),
    **dict.fromkeys(("uri-reference", "iri-reference", "uri-template", "regex"), StringFormat()),
    **dict.fromkeys(("json-pointer", "relative-json-pointer"), StringFormat()),
    "python-time": StringFormat(_A_TIME, f"{_CLOCK}{_ZONE}?", core_schema.time_schema(), "time"),
    "python-date-time": StringFormat(
        _A_MOMENT, f"{_DATE}([Tt ]{_CLOCK}{_ZONE}?)?", core_schema.datetime_schema(), "date-time"
    ),
    "python-naive-date-time": StringFormat(
        f"{_A_MOMENT}, with no zone",
        f"{_DATE}([Tt ]{_CLOCK})?",
        core_schema.datetime_schema(tz_constraint="naive"),
        "date-time",
    ),
    "python-aware-date-time": StringFormat(
        _A_MOMENT + _WITH_ZONE,
        f"{_DATE}[Tt ]{_CLOCK}{_ZONE}",
        core_schema.datetime_schema(tz_constraint="aware"),
        "date-time",
    ),
    # "3 days" is legal. Were that a shape, "90 minutes" would be bent into "90 days", so it is written out and refused.
    "python-duration": StringFormat(_A_DURATION, rf"[+-]?({_PERIOD}|\d.*)", core_schema.timedelta_schema(), "duration"),
    "python-uri": StringFormat(_A_URL, _URL, core_schema.url_schema(), "uri"),
    "python-uuid": StringFormat("a UUID", r"(urn:uuid:|\{)?[0-9a-fA-F-]{32,36}\}?", core_schema.uuid_schema(), "uuid"),
    "python-ipv6": StringFormat("an IPv6 address", r"[0-9a-fA-F:.]+(%.+)?", _read_by(IPv6Address), "ipv6"),
    "python-regex": StringFormat(python=_read_by(re.compile), standard="regex"),
    "python-decimal": StringFormat(python=core_schema.decimal_schema(), standard="decimal"),
}


@cache
def python_checks() -> dict[str, Callable[[str], bool]]:
    return {name: SchemaValidator(each.python).isinstance_python for name, each in FORMATS.items() if each.python}
