import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from driving import eventually

from handid.runtime import Batcher
from handid.shipped import shipped_graph


def test_calls_that_wait_are_run_as_one_batch_for_each_shape():
    graph, sizes, go = shipped_graph("pcanet", "cpu"), [], threading.Event()

    def run(batch):
        sizes.append(len(batch))
        go.wait()
        return graph(batch)

    rng, batcher = np.random.default_rng(0), Batcher(run)
    inputs = [rng.standard_normal((1 + number % 3, 1, 32, 32 << number % 2), np.float32) for number in range(9)]
    with ThreadPoolExecutor(9) as pool:
        first = pool.submit(batcher, inputs[0])
        eventually(lambda: sizes)
        others = pool.map(batcher, inputs[1:])
        eventually(lambda: sum(map(len, batcher._waiting.values())) == 8)
        go.set()
        for given, (output,) in zip(inputs, [first.result(), *others], strict=True):
            assert (output == graph(given)[0]).mean() > 0.999
    assert sorted(sizes) == [1, 8, 9]


def test_a_failed_batch_fails_its_callers_only():
    batcher = Batcher(shipped_graph("pcanet", "cpu"))
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        batcher(np.zeros((1, 5), np.float32))
    assert batcher(np.zeros((1, 1, 32, 32), np.float32))[0].shape == (1, 8, 8, 100)


def test_running_a_graph_starts_no_telemetry(tmp_path):
    """It would keep a device id and its unsent events in the home folder."""
    program = (
        "import numpy; from handid.shipped import shipped_graph; "
        "shipped_graph('pcanet', 'cpu')(numpy.zeros((1, 1, 32, 32)))"
    )
    subprocess.run([sys.executable, "-c", program], env={"HOME": str(tmp_path)}, check=True)
    assert [path for path in tmp_path.rglob("*") if "onnxruntime" in path.name] == []
