"""One graph of a converted model, in an ONNX Runtime session."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray


class Stage:
    def __init__(self, graph: Path, layers: range, kv: NDArray[np.float32], threads: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # shapes change with every pass
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is written fused
        for key in ("force_spinning_stop", "prepack.enable_parallel", "set_denormal_as_zero"):
            options.add_session_config_entry(f"session.{key}", "1")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._output = self._session.get_outputs()[-1].name
        self._binding = self._session.io_binding()
        self._binding.bind_output(self._output)
        # Past and present are the same memory, so a pass appends in place.
        for index in range(2 * layers.start, 2 * layers.stop):
            value = onnxruntime.OrtValue.ortvalue_from_numpy(kv[index][None])
            self._binding.bind_ortvalue_input(f"past{index}", value)
            self._binding.bind_ortvalue_output(f"present{index}", value)

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> NDArray[np.float32]:
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output(self._output)  # anew, or it would keep the last pass's shape
        self._session.run_with_iobinding(self._binding)
        return np.asarray(self._binding.get_outputs_as_ortvaluevector()[0].numpy())
