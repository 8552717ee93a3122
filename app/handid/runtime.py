"""The one wrapper around ONNX Runtime, and the choice between CPU and CUDA."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from handid.arrays import Array
from handid.errors import SetupError
from handid.names import Device

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# TF32 would flip code bits near zero, and the default search retunes for every new input shape.
CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}


def _session(model: Path | bytes, providers: list[object]) -> Any:
    options = onnxruntime.SessionOptions()
    # Requests run side by side, which uses the cores better than splitting graphs this small.
    options.intra_op_num_threads = 1
    # Its own fallback to the CPU would print to standard output, and could hide a GPU that fails later.
    return onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=0)


def _cuda_session(model: Path | bytes) -> Any:
    if CUDA not in onnxruntime.get_available_providers():
        return None
    onnxruntime.preload_dlls()
    try:
        return _session(model, [(CUDA, CUDA_OPTIONS), CPU])
    except RuntimeError:  # no card, or no driver
        return None


class Graph:
    """An ONNX graph with one float input whose first axis is the batch. Safe to call from many threads."""

    def __init__(self, model: Path | bytes, device: Device) -> None:
        self._made_from = model, device
        self._session = (device != "cpu" and _cuda_session(model)) or _session(model, [CPU])
        self._input = self._session.get_inputs()[0].name
        # ONNX Runtime drops a provider that fails to load without raising, so ask what it kept.
        self.device: Device = "cuda" if CUDA in self._session.get_providers() else "cpu"
        if device == "cuda" and self.device != "cuda":
            raise SetupError(
                "HANDID_DEVICE is cuda, but ONNX Runtime would run on the CPU. Install onnxruntime-gpu in place of "
                "onnxruntime and check the NVIDIA driver, or set HANDID_DEVICE=auto."
            )
        self._run = Batcher(self._run_now) if self.device == "cuda" else self._run_now

    def __reduce__(self) -> tuple[object, tuple[Path | bytes, Device]]:
        """A session cannot be sent to another node, but can be made again there."""
        return _received, self._made_from

    def __call__(self, batch: Array) -> list[Array]:
        return self._run(np.ascontiguousarray(batch, np.float32))

    def _run_now(self, batch: Array) -> list[Array]:
        outputs: list[Array] = self._session.run(None, {self._input: batch})
        return outputs


@lru_cache(maxsize=8)
def _received(model: Path | bytes, device: Device) -> Graph:
    return Graph(model, device)


class Batcher:
    """Runs one call at a time, and joins those of one shape that arrive meanwhile. A lone call waits for nothing."""

    def __init__(self, run: Callable[[Array], list[Array]]) -> None:
        self._run, self._turn, self._listing = run, threading.Lock(), threading.Lock()
        self._waiting: dict[tuple[int, ...], list[tuple[Array, Future[list[Array]]]]] = {}

    def __call__(self, batch: Array) -> list[Array]:
        answer, shape = Future[list[Array]](), batch.shape[1:]
        with self._listing:
            self._waiting.setdefault(shape, []).append((batch, answer))
        with self._turn:
            if not answer.done():
                with self._listing:
                    inputs, answers = zip(*self._waiting.pop(shape), strict=True)
                self._answer(inputs, answers)
        return answer.result()

    def _answer(self, inputs: Sequence[Array], answers: Sequence[Future[list[Array]]]) -> None:
        try:
            ends = np.cumsum([len(one) for one in inputs])[:-1]
            outputs = [np.split(output, ends) for output in self._run(np.concatenate(inputs))]
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
        else:
            for answer, *own in zip(answers, *outputs, strict=True):
                answer.set_result(own)
