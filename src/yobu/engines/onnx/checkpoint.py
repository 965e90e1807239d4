"""A checkpoint's tensors, read one at a time."""

from pathlib import Path

import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16
import numpy as np
from safetensors import SafetensorError, safe_open

from yobu.engines.onnx.architecture import UnsupportedError
from yobu.engines.onnx.rotation import Floats
from yobu.errors import LoadError


class Checkpoint:
    def __init__(self, files: list[Path]) -> None:
        self._homes: dict[str, Path] = {}
        for path in files:
            try:
                with safe_open(path, "numpy") as file:
                    self._homes |= dict.fromkeys(file.keys(), path)
            except (SafetensorError, OSError) as error:
                raise LoadError(f"The weights in {path} are damaged ({error}). Download them again.") from error
        self.unread = {name for name in self._homes if not name.endswith("rotary_emb.inv_freq")}

    def __contains__(self, name: str) -> bool:
        return name in self._homes

    def read(self, name: str, rows: slice = slice(None)) -> Floats:
        if name not in self._homes:
            raise UnsupportedError(f"its weights have no tensor {name}")
        self.unread.discard(name)
        # Opened anew each time: a mapping that stayed open would count the whole file against the process's memory.
        with safe_open(self._homes[name], "numpy") as file:
            tensor = np.asarray(file.get_slice(name)[rows], np.float32)
        if not np.isfinite(tensor).all():
            raise LoadError(f"The weights in {self._homes[name]} are damaged: {name} is not finite.")
        return tensor
