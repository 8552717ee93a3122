"""The child processes that work on images."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest
from driving import Api, eventually, problem
from samples import hand, palm
from sqlalchemy import create_engine, text

from handid.gallery.vault import new_key
from handid.launching import LocalServer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems use threads")


@pytest.fixture
def started(tmp_path, database_url):
    shared = {"database_url": database_url, "encryption_key": new_key(), "admin_key": "a key", "device": "cpu"}
    return lambda threads: LocalServer(tmp_path / threads, "--no-worker", threads=threads, **shared)


def descendants(server):
    """The breeder, and then its children."""
    return psutil.Process(server.process.pid).children(recursive=True)


def ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def kill(processes):
    for process in processes:
        process.kill()
    eventually(lambda: all(map(ended, processes)))


@contextmanager
def held_enrolments(database_url, api, *people):
    """Each has reached a child, and waits for the gallery's lock until the block ends."""
    engine = create_engine(database_url)
    waiting = text(
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    )
    with ThreadPoolExecutor(len(people)) as pool, engine.begin() as holder, engine.connect() as watcher:
        holder.execute(text("SELECT 1 FROM galleries FOR UPDATE"))
        watcher.execution_options(isolation_level="AUTOCOMMIT")
        answers = [pool.submit(api.enroll, f"{person}", palm(person)) for person in people]
        eventually(lambda: watcher.scalar(waiting) == len(people))
        yield answers
    engine.dispose()


def test_children_answer_as_threads_do(started, database_url):
    with started("1") as threaded, started("2") as forking, Api(threaded) as plain, Api(forking) as api:
        api.enroll("a", hand(1), kind="hand").raise_for_status()
        api.enroll("b", palm(2)).raise_for_status()
        requests = [
            lambda one: one.identify(hand(1, 1), kind="hand", explain="true"),
            lambda one: one.identify(palm(3)),
            lambda one: one.verify("b", palm(2, 1)),
            lambda one: one.upload("/inspect", hand(2)),
            lambda one: one.enroll("c", palm(2, 1)),
            lambda one: one.identify(b"no image"),
        ]
        with ThreadPoolExecutor(6) as pool:
            answers = list(pool.map(lambda request: request(api), requests))
        assert [answer.status_code for answer in answers] == [200, 200, 200, 200, 409, 415]
        assert [answer.json() for answer in answers] == [request(plain).json() for request in requests]
        assert (len(descendants(threaded)), len(descendants(forking))) == (0, 3)
        assert all(f'stage="{name}"' in api.get("/metrics").text for name in ("landmarks", "search", "compare"))

        engine = create_engine(database_url)
        with engine.begin() as connection:
            connection.execute(text("DROP TABLE audit"))
        engine.dispose()
        assert problem(api.identify(palm(2), headers={"X-Request-ID": "traced"})) == (500, "internal_error")
        lines = map(json.loads, forking.log.read_text().splitlines())
        assert [line["request_id"] for line in lines if "UndefinedTable" in line.get("traceback", "")] == ["traced"]


def test_a_killed_process_costs_at_most_its_own_request(started, database_url):
    with started("2") as server, Api(server) as api:
        api.enroll("a", palm(1))
        kill(descendants(server)[1:])
        assert api.who(palm(1, 1)) == "a"

        with held_enrolments(database_url, api, 2, 3) as answers:
            kill(descendants(server)[1:2])
        assert sorted(answer.result().status_code for answer in answers) == [201, 503]
        assert len(api.subjects()) == 2

        kill(descendants(server))
        assert api.who(palm(1, 1)) == "a"


def test_children_finish_their_work_and_end_with_the_server(started, database_url):
    with started("2") as server, Api(server) as api:
        with held_enrolments(database_url, api, 1, 2) as answers:
            everyone = [server.process, *(children := descendants(server))]
            for process in everyone:  # as a service manager does
                process.terminate()
        assert ([answer.result().status_code for answer in answers], server.process.wait()) == ([201, 201], 0)
        eventually(lambda: all(map(ended, children)))

        server.start()
        assert api.who(palm(1, 1)) == "1"
        children = descendants(server)
        server.process.kill()
        assert eventually(lambda: all(map(ended, children)))
