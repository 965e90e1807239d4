"""Reads the vocabulary, the chat template and the names of the weights from a folder in Hugging Face's layout."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from yobu import texts
from yobu.errors import LoadError, RequestError
from yobu.extras import require_extra
from yobu.vocabulary import TextSide, Vocabulary

# These end a turn wherever a template uses them, but many checkpoints list only the base model's end of text.
TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<|END_OF_TURN_TOKEN|>")
# The file that holds the weights or lists their shards, in the order in which transformers looks for one.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")


def read_text(path: Path) -> str:
    try:
        return texts.read_text(path)
    except RequestError as error:
        raise LoadError(str(error)) from error


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON object; an empty one if there is no such file."""
    try:
        settings = json.loads(read_text(path)) if path.exists() else {}
    except ValueError as error:
        raise LoadError(f"{path} is damaged: {error}.") from error
    if not isinstance(settings, dict):
        raise LoadError(f"{path} is damaged: it should hold a JSON object.")
    return settings


def read_config(folder: Path) -> dict[str, Any]:
    """The language model's configuration, which models that also read images keep one level down."""
    config = read_settings(folder / "config.json")
    return config | (config.get("text_config") or {})


def find_weights(names: Collection[str]) -> str | None:
    return next((name for name in _WEIGHTS if name in names), None)


def is_index(weights: str) -> bool:
    return weights.endswith(".index.json")


def shard_names(folder: Path, weights: str) -> list[str]:
    """The files that hold tensors. Publishers number them in many ways, so only the index can tell."""
    if not is_index(weights):
        return [weights]
    homes = read_settings(folder / weights).get("weight_map")
    if not (homes and isinstance(homes, dict) and all(isinstance(home, str) for home in homes.values())):
        raise LoadError(f"{folder / weights} is damaged: it lists no shards.")
    return sorted(set(homes.values()))


def weight_files(folder: Path) -> list[Path]:
    if not (weights := find_weights([path.name for path in folder.iterdir()])):
        raise LoadError(f"{folder} has no weights.")
    return [folder / name for name in shard_names(folder, weights)]


def require_converter() -> None:
    require_extra("transformers", "This model has no tokenizer.json, so transformers must convert its tokenizer.")


def read_template(folder: Path) -> str | None:
    """The variant for tools where there is one. Files win over what the tokenizer's settings hold."""
    listed = read_settings(folder / "tokenizer_config.json").get("chat_template")
    listed = listed or read_settings(folder / "chat_template.json").get("chat_template")
    named = {entry["name"]: entry["template"] for entry in listed} if isinstance(listed, list) else {"default": listed}
    for name, file in (("default", "chat_template.jinja"), ("tool_use", "additional_chat_templates/tool_use.jinja")):
        if (folder / file).exists():
            named[name] = read_text(folder / file)
    return named.get("tool_use") or named.get("default") or None


def read_text_side(folder: Path, model: Path | None = None, trust_remote_code: bool = False) -> TextSide:
    """From `folder`, and from the configuration of `model` where that is another folder."""
    width = read_config(model or folder).get("hidden_size")
    return TextSide(read_vocabulary(folder, model, trust_remote_code), read_template(folder), width)


def read_vocabulary(folder: Path, model: Path | None = None, trust_remote_code: bool = False) -> Vocabulary:
    """The tokenizer in `folder`, with the width and end tokens of `model` where that is another folder."""
    settings = read_settings(folder / "special_tokens_map.json") | read_settings(folder / "tokenizer_config.json")
    bos, eos = (_spelling(settings.get(name)) for name in ("bos_token", "eos_token"))
    path = folder / "tokenizer.json"
    source = read_text(path) if path.exists() else _converted_tokenizer(folder, trust_remote_code)
    config = read_config(model or folder)
    ends = {*_end_ids(config), *_end_ids(read_settings((model or folder) / "generation_config.json"))}
    template = read_template(folder) or ""
    for end in TURN_ENDS:
        if end in template and (added := re.search(rf'"id":\s*(\d+),\s*"content":\s*"{re.escape(end)}"', source)):
            ends.add(int(added[1]))
    try:
        return Vocabulary.from_tokenizer_json(source, config.get("vocab_size"), ends, bos, eos)
    except Exception as error:  # tokenizers raises nothing narrower
        raise LoadError(f"The tokenizer in {folder} is damaged or of an unknown kind: {error}") from error


def _spelling(token: Any) -> str:
    return str((token.get("content") if isinstance(token, dict) else token) or "")


def _end_ids(config: dict[str, Any]) -> list[int]:
    ids = config.get("eos_token_id")
    return [id_ for id_ in (ids if isinstance(ids, list) else [ids]) if isinstance(id_, int) and id_ >= 0]


def _converted_tokenizer(folder: Path, trust_remote_code: bool) -> str:
    require_converter()
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code, local_files_only=True)
        return str(tokenizer.backend_tokenizer.to_str())
    except Exception as error:  # each tokenizer class fails in its own way
        raise LoadError(
            f"{folder} has no tokenizer.json, and none could be made ({error}). Give `tokenizer` a model that has one."
        ) from error
