"""The one wrapper around ONNX Runtime, and the choice between CPU and CUDA."""

from pathlib import Path

import numpy as np
import onnxruntime

from handid.arrays import Array
from handid.errors import SetupError
from handid.names import Device

CUDA = "CUDAExecutionProvider"


class Graph:
    """An ONNX graph with one float input whose first axis is the batch. Safe to call from many threads."""

    def __init__(self, model: Path | bytes, device: Device) -> None:
        options = onnxruntime.SessionOptions()
        # Requests run side by side, which uses the cores better than splitting graphs this small.
        options.intra_op_num_threads = 1
        providers: list[object] = ["CPUExecutionProvider"]
        if device != "cpu" and CUDA in onnxruntime.get_available_providers():
            onnxruntime.preload_dlls()
            # TF32 would flip code bits near zero, and the default search retunes for every new input shape.
            providers.insert(0, (CUDA, {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}))
        self._session = onnxruntime.InferenceSession(model, options, providers=providers)
        self._session.disable_fallback()
        self._input = self._session.get_inputs()[0].name
        # ONNX Runtime drops a provider that fails to load without raising, so ask what it kept.
        self.device: Device = "cuda" if CUDA in self._session.get_providers() else "cpu"
        if device == "cuda" and self.device != "cuda":
            raise SetupError(
                "HANDID_DEVICE is cuda, but ONNX Runtime would run on the CPU. Install onnxruntime-gpu in place of "
                "onnxruntime and check the NVIDIA driver, or set HANDID_DEVICE=auto."
            )

    def __call__(self, batch: Array) -> list[Array]:
        outputs: list[Array] = self._session.run(None, {self._input: np.ascontiguousarray(batch, np.float32)})
        return outputs
