"""What the benchmarks share: a throw-away server, and the one-shot split of a data set."""

import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from handid.client import Client
from handid.evaluation import benchmark, files, protocols
from handid.evaluation.options import Options
from handid.launching import LocalServer


@contextmanager
def served():
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalServer(Path(folder), "--no-worker") as server,
        Client(server.url, server.key, trust_env=False) as client,
    ):
        yield server, client


def family(server):
    """Its process and all under it, PostgreSQL's included."""
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children(recursive=True)]


def megabytes_used(server):
    """Memory that its processes share is counted once."""
    used = 0
    for process in family(server):
        with suppress(psutil.NoSuchProcess):
            used += process.memory_full_info().pss
    return used >> 20


def one_shot(folder, kind, identities=None):
    dataset = benchmark.load(files.in_folder(folder), Options(kind=kind, identities=identities))
    return dataset, protocols.splits(dataset.entries, "one-shot", 1)[0]


def thinned(items, most):
    """At even steps, since a set lists its files by identity."""
    return items[:: len(items) // most + 1]


def timed(call, *arguments, **options):
    start = time.perf_counter()
    result = call(*arguments, **options)
    return result, 1000 * (time.perf_counter() - start)


def median_ms(call, inputs):
    call(inputs[0])
    return float(np.median([timed(call, one)[1] for one in inputs]))
