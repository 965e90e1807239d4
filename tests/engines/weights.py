"""Writes the models that the tests load: tiny random ones, and a GGUF of a real checkpoint."""

import json

import gguf
import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
VOCABULARY_SIZE = 262


def tiny_tokenizer():
    """Bytes, one merge, ChatML's control tokens, and markup that is not flagged as special, like Qwen's."""
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "th"]
    tokenizer = Tokenizer(models.BPE({piece: id_ for id_, piece in enumerate(pieces)}, [("t", "h")]))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])
    return tokenizer


def write_checkpoint(folder, architecture="llama", shard_size="1GB", **settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    usual = {
        "vocab_size": VOCABULARY_SIZE, "hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 2048,
        "initializer_range": 0.1, "pad_token_id": None, "bos_token_id": None, "eos_token_id": 257,
    }  # fmt: skip
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **usual | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, values in model.named_parameters():  # or an engine that ignored norms and biases would pass
        if "norm" in name or name.endswith("bias"):
            values.data += 0.3 * torch.randn_like(values)
    model.save_pretrained(folder, max_shard_size=shard_size)
    return _add_tokenizer_files(folder)


def write_ministral(folder, fp8=False):
    """As Ministral 3 is published: a language model beside one for images, and for Instruct in 8-bit floats."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from safetensors import torch as files

    sizes = {
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "head_dim": 16,
    }
    text = sizes | {"model_type": "ministral3", "vocab_size": VOCABULARY_SIZE, "num_key_value_heads": 2}
    config = transformers.Mistral3Config(text_config=text, vision_config=sizes | {"model_type": "pixtral"})
    torch.manual_seed(0)
    transformers.Mistral3ForConditionalGeneration(config).save_pretrained(folder)
    if fp8:
        tensors = files.load_file(folder / "model.safetensors")
        for name in [name for name in tensors if "language_model" in name and name.endswith("_proj.weight")]:
            scale = tensors[name].abs().max() / 448
            tensors[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
            tensors |= {f"{name}_scale_inv": scale, name.replace("weight", "activation_scale"): torch.tensor(1.0)}
        files.save_file(tensors, folder / "model.safetensors")
        config.quantization_config = {
            "quant_method": "fp8", "activation_scheme": "static", "weight_block_size": None,
            "modules_to_not_convert": ["model.vision_tower", "model.multi_modal_projector", "lm_head"],
        }  # fmt: skip
        config.save_pretrained(folder)
    return _add_tokenizer_files(folder)


def write_llama(folder):
    """Needs neither torch nor transformers."""
    config = {
        "model_type": "llama", "vocab_size": VOCABULARY_SIZE, "hidden_size": 128, "intermediate_size": 128,
        "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 2048, "eos_token_id": 257,
    }  # fmt: skip
    products = [*(f"self_attn.{part}" for part in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]
    layer = {f"{name}_proj": (128, 128) for name in products}
    layer |= {"input_layernorm": 128, "post_attention_layernorm": 128}
    shapes = {f"model.layers.{index}.{name}": shape for index in range(2) for name, shape in layer.items()}
    shapes |= {"model.embed_tokens": (VOCABULARY_SIZE, 128), "model.norm": 128, "lm_head": (VOCABULARY_SIZE, 128)}
    random = np.random.default_rng(0)
    tensors = {f"{name}.weight": random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text("{}")
    return _add_tokenizer_files(folder)


def needs(engine):
    """Skip the test unless the engine's extra is installed."""
    return pytest.importorskip(f"yobu.engines.{'llamacpp' if engine == 'gguf' else engine}")


def _add_tokenizer_files(folder):
    tiny_tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|endoftext|>", "chat_template": CHATML}))
    return folder


def convert_to_gguf(folder, path):
    """A Llama checkpoint with SmolLM's tokenizer, as Q8_0."""
    config = json.loads((folder / "config.json").read_text())
    layers, heads, kv_heads = (config[f"num_{n}"] for n in ("hidden_layers", "attention_heads", "key_value_heads"))
    writer = _writer(path, "llama", layers, config["hidden_size"], config["intermediate_size"], heads, kv_heads)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_rope_freq_base(config["rope_theta"])
    template = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    _add_tokenizer(writer, Tokenizer.from_file(str(folder / "tokenizer.json")), "smollm", template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(folder / "model.safetensors").items():
        values, renamed = tensor.astype(np.float32), names.get_name(name, try_suffixes=[".weight"])
        if count := {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring channels, where transformers pairs the two halves of a head.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(renamed, gguf.quantize(values, kind), raw_dtype=kind)
    return _finish(writer, path)


def write_gguf(path, architecture="gemma3", template=CHATML):
    """gemma3 has a sliding window of 8 tokens, lfm2 is a hybrid, and mamba is recurrent throughout."""
    needs("gguf")
    width = 64
    feed = {"ffn_norm": [width], "ffn_gate": [96, width], "ffn_up": [96, width], "ffn_down": [width, 96]}
    attention = {f"attn_{part}": [width, width] for part in ("q", "k", "v", "output")}
    attention |= {"attn_q_norm": [32], "attn_k_norm": [32]} | feed
    writer = _writer(path, architecture, 2, width, 96, 2, [0, 2] if architecture == "lfm2" else 2)
    writer.add_context_length(2048)
    if architecture == "gemma3":
        writer.add_sliding_window(8)
        layers = [attention | {"post_attention_norm": [width], "post_ffw_norm": [width]}] * 2
    elif architecture == "lfm2":
        writer.add_shortconv_l_cache(3)
        convolution = {"conv": [width, 3], "in_proj": [3 * width, width], "out_proj": [width, width]}
        layers = [{f"shortconv.{name}": shape for name, shape in convolution.items()} | feed, attention]
    else:
        for key, value in {"conv_kernel": 4, "inner_size": 128, "state_size": 16, "time_step_rank": 4}.items():
            writer.add_uint32(f"mamba.ssm.{key}", value)
        state = {"in": [256, width], "conv1d": [128, 4], "x": [36, 128], "dt": [128, 4], "out": [width, 128]}
        state |= {"conv1d.bias": [128], "dt.bias": [128], "a": [128, 16], "d": [128]}
        layers = [{f"ssm_{name}": shape for name, shape in state.items()}] * 2
    shapes = {"token_embd": [VOCABULARY_SIZE, width], "output": [VOCABULARY_SIZE, width]}
    shapes["token_embd_norm" if architecture == "lfm2" else "output_norm"] = [width]
    for index, layer in enumerate(layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in (layer | {"attn_norm": [width]}).items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(1.0 if "norm" in name else 0.0, 0.2, shape).astype(np.float32)
        suffix = "" if name.endswith((".bias", "ssm_a", "ssm_d")) else ".weight"
        writer.add_tensor(name + suffix, -np.abs(values) if name.endswith("ssm_a") else values)
    _add_tokenizer(writer, tiny_tokenizer(), "gpt-2", template)
    return _finish(writer, path)


def _writer(path, architecture, layers, width, feed_width, heads, kv_heads):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(feed_width)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    return writer


def _add_tokenizer(writer, tokenizer, splitting, template):
    ids, added = range(tokenizer.get_vocab_size()), tokenizer.get_added_tokens_decoder()
    kinds = {id_: gguf.TokenType.CONTROL if added[id_].special else gguf.TokenType.USER_DEFINED for id_ in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list([tokenizer.id_to_token(id_) for id_ in ids])
    writer.add_token_types([kinds.get(id_, gguf.TokenType.NORMAL) for id_ in ids])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_bos_token_id(tokenizer.token_to_id("<|im_start|>"))
    writer.add_eos_token_id(tokenizer.token_to_id("<|im_end|>"))
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def _finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
