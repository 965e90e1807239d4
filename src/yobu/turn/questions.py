"""What yobu asks in place of a withheld call.

The words are fixed. Told to ask, small models answer in English, refuse, or say that the thing is done.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from yobu.request import Request, ToolSpec
from yobu.schema.places import Place

_LIKELY = 0.6  # below this, a text is too short to tell its language
_LONGEST_SAMPLE, _LONGEST_LABEL = 1000, 40  # characters
_ASIDE = re.compile(r"[(（,，、:：;；。]|\.(?:\s|$)")  # where a description goes on to examples and details
_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


@dataclass(frozen=True)
class Phrases:
    missing: str
    unclear: str
    comma: str = ", "


_PHRASES = {
    "en": Phrases(
        "Could you tell me the {}?",
        "I have not done anything yet, as I am not sure what you mean. Could you put it another way?",
    ),
    "ja": Phrases(
        "{}を教えていただけますか？",
        "ご要望がはっきり分からなかったため、まだ何も実行していません。別の言い方で教えていただけますか？",
        "、",
    ),
    "zh": Phrases("请问{}是什么？", "我不太确定您的意思，所以还没有执行任何操作。可以换一种说法吗？", "、"),
    "ko": Phrases(
        "{} 정보를 알려 주시겠어요?",
        "요청을 정확히 이해하지 못해 아직 아무것도 실행하지 않았습니다. 다르게 말씀해 주시겠어요?",
    ),
    "es": Phrases(
        "¿Podría indicarme lo siguiente: {}?",
        "Todavía no he hecho nada, porque no sé bien a qué se refiere. ¿Podría decirlo de otra forma?",
    ),
    "fr": Phrases(
        "Pourriez-vous me préciser ceci : {} ?",
        "Je n'ai encore rien fait, car je ne suis pas sûr de comprendre. Pourriez-vous reformuler ?",
    ),
    "de": Phrases(
        "Können Sie mir noch Folgendes nennen: {}?",
        "Ich habe noch nichts getan, weil ich nicht sicher bin, was Sie meinen. Können Sie es anders sagen?",
    ),
    "pt": Phrases(
        "Poderia indicar o seguinte: {}?",
        "Ainda não fiz nada, porque não tenho certeza do que quer dizer. Poderia dizer de outra forma?",
    ),
    "it": Phrases(
        "Potrebbe indicarmi quanto segue: {}?",
        "Non ho ancora fatto nulla, perché non sono sicuro di aver capito. Potrebbe dirlo in un altro modo?",
    ),
    "nl": Phrases(
        "Kunt u mij het volgende geven: {}?",
        "Ik heb nog niets gedaan, omdat ik niet zeker weet wat u bedoelt. Kunt u het anders zeggen?",
    ),
    "ru": Phrases(
        "Не могли бы вы уточнить следующее: {}?",
        "Пока ничего не сделано: запрос не совсем понятен. Не могли бы вы сказать иначе?",
    ),
}


def for_missing(request: Request, tool: ToolSpec, keys: Sequence[str]) -> str:
    language, arguments = _users_language(request), Place.root(tool.parameters)
    phrases = _PHRASES[language]
    return phrases.missing.format(phrases.comma.join(_label(key, arguments.member(key), language) for key in keys))


def for_unclear(request: Request) -> str:
    return _PHRASES[_users_language(request)].unclear


def _label(key: str, place: Place, language: str) -> str:
    """Keys are English as a rule, so in other languages a description says it better, if it is in that language."""
    described = _ASIDE.split(place.description)[0].strip()
    if language != "en" and 0 < len(described) <= _LONGEST_LABEL and _language(described) == language:
        return described
    return " ".join(re.findall(r"[^\W_]+", _CAMEL_CASE.sub(" ", key))).lower() or key


def _users_language(request: Request) -> str:
    """The last message may be only a name or a number, so the one before it counts too."""
    said = [message.content for message in request.messages if message.role == "user"]
    return _language(" ".join(said[-2:]))


def _language(text: str) -> str:
    language, chance = _identifier().classify(text[-_LONGEST_SAMPLE:])
    return str(language) if chance > _LIKELY else "en"


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(list(_PHRASES))
    return identifier
