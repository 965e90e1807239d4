"""How far the default engine is from the unquantised model: mean KL divergence on ordinary text.

Needs the extra `transformers`. The text is prose from Python's built-in help, which every machine has.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics
from unittest import mock

import numpy as np

import yobu
from yobu.engines import onnx
from yobu.engines.engine import Span


def log_softmax(logits):
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def main():
    import torch
    from huggingface_hub import hf_hub_download
    from transformers import AutoModelForCausalLM

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--ranges", type=int, nargs="+", default=[onnx.weight_range()], help="63 is without VNNI")
    options = parser.parse_args()
    with yobu.load(options.model) as model:
        tokens = model.format.vocabulary.encode(" ".join(topics["objects"].split()))[:512]
    with torch.no_grad():
        reference = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
        exact = log_softmax(reference(torch.tensor([tokens])).logits[0].numpy())
    for weight_range in options.ranges:
        with mock.patch.object(onnx, "weight_range", return_value=weight_range):
            engine = onnx.open_model(Path(hf_hub_download(options.model, "config.json")).parent)
        ours = log_softmax(engine.forward([Span(0, 0, tokens, range(len(tokens)))]))
        divergence = (np.exp(exact) * (exact - ours)).sum(axis=1)
        same = (exact.argmax(axis=1) == ours.argmax(axis=1)).mean()
        means = f"{divergence.mean():.4f} over {len(tokens)} tokens, {divergence[2:].mean():.4f} after the first two"
        print(f"weights within ±{weight_range}: mean KL {means}; same top token {same:.0%}")


if __name__ == "__main__":
    main()
