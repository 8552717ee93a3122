"""A Ray cluster of three nodes on this machine."""

import json
import os

import numpy as np
import psutil
import pytest
import samples
from driving import Api, eventually, handid, problem
from ray.cluster_utils import Cluster

from handid.gallery.index import COMPARED_IN_FULL
from handid.gallery.vault import new_key
from handid.launching import LocalServer

NODE = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}


@pytest.fixture
def shared(database_url):
    return {"database_url": database_url, "encryption_key": new_key(), "admin_key": "an admin key for tests"}


@pytest.fixture
def cluster(shared, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a token for this test")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps every node on the loopback address
    for name, value in shared.items():
        monkeypatch.setenv(f"HANDID_{name.upper()}", value)
    nodes = Cluster(initialize_head=True, head_node_args=NODE | {"num_cpus": 0, "include_dashboard": False})
    for _ in range(2):
        nodes.add_node(**NODE)
    yield nodes
    nodes.shutdown()


def test_shards_answer_as_one_process_does_and_a_lost_one_gives_503(cluster, shared, tmp_path):
    def answers(api):
        return [api.identify(samples.palm(person, 1)).json() for person in (0, 1, 2, 3, 9000)]

    with (
        LocalServer(tmp_path / "a", "--no-worker", **shared) as alone,
        LocalServer(tmp_path / "b", "--no-worker", ray_address=cluster.address, ray_shards="3", **shared) as sharded,
        Api(alone) as one,
        Api(sharded) as many,
    ):
        for person in range(3):
            one.enroll(f"{person}", samples.palm(person)).raise_for_status()
        eventually(lambda: many.identify(samples.palm(0)).is_success)
        assert answers(many) == answers(one)

        for start in range(3, COMPARED_IN_FULL + 20, 10):
            crowd = [samples.palm(person) for person in range(start, start + 10)]
            one.enroll(f"{start}", *crowd, new_hand="true").raise_for_status()
        many.delete("/subjects/1").raise_for_status()
        expected = answers(one)
        assert [answer["subject_id"] for answer in expected] == ["0", None, "2", "3", None]
        assert answers(many) == expected

        shard = next(one for one in psutil.Process().children(recursive=True) if one.name().startswith("ray::Shard"))
        shard.suspend()
        assert problem(many.identify(samples.palm(0, 1))) == problem(many.get("/health")) == (503, "unavailable")
        shard.kill()
        for node in list(cluster.worker_nodes):
            cluster.remove_node(node, allow_graceful=False)

        def back():
            response = many.identify(samples.palm(2, 1))
            assert response.status_code == 503 or response.json()["subject_id"] == "2"
            return response.is_success

        eventually(lambda: back() and answers(many) == expected, 120)


def test_a_benchmark_on_the_cluster_gives_the_same_scores(cluster, tmp_path):
    folder = samples.write(tmp_path / "palms", samples.palm_files(8) | {"007/s1_9.png": b"damaged"})
    runs = []
    for name, more in (("here", {}), ("there", {"HANDID_RAY_ADDRESS": cluster.address})):
        methods = ["--method", "handid", "--method", "pcanet-paper"]
        done = handid(
            "benchmark",
            folder,
            "--kind",
            "palm",
            *methods,
            "--json",
            "--scores",
            tmp_path / f"{name}.npz",
            env=os.environ | more,
        )
        assert done.returncode == 0, done.stderr
        figures = json.loads(done.stdout)
        runs.append((figures["refused"], figures["others"][0]["d_prime"], np.load(tmp_path / f"{name}.npz")["scores"]))
    assert len(runs[0][0]) == 1
    np.testing.assert_equal(*runs)
