import io
import os
import shutil
import signal
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from driving import Api, eventually, handid, problem
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import hand, palm
from sqlalchemy import create_engine, text

from handid.errors import SetupError
from handid.gallery import backup, tables
from handid.gallery.database import open_database
from handid.gallery.vault import Vault, new_key
from handid.launching import LocalServer, free_port
from handid.pipeline.statistics import shipped_statistics
from handid.settings import Settings, load_settings

STORES = sorted((Path(__file__).parent / "fixtures").glob("store-*.backup"))
STORES_KEY = "Z2VuZXJhdGVkIGhhbmRzLCBmb3IgdGVzdHMgb25seS4="


def postgres_in(folder):
    return [
        one
        for one in psutil.process_iter(["cwd", "name"])
        if one.info["name"] == "postgres" and str(folder) in (one.info["cwd"] or "")
    ]


def sql(url, statement):
    engine = create_engine(url)
    with engine.begin() as connection:
        result = connection.execute(text(statement))
        rows = result.all() if result.returns_rows else None
    engine.dispose()
    return rows


@pytest.fixture
def replica(tmp_path, database_url):
    shared = {"database_url": database_url, "encryption_key": new_key(), "admin_key": "an admin key for tests"}
    return lambda name, **more: LocalServer(tmp_path / name, "--no-worker", **shared | more)


def test_the_embedded_database_from_first_start_to_kill_9(tmp_path):
    folder = tmp_path / "a folder with spaces, and a name far too long for the path of a socket" / ("x" * 60)
    with LocalServer(folder) as server, Api(server) as api:
        assert str(folder / "admin.key") in server.log.read_text()
        assert {stat.S_IMODE((folder / name).stat().st_mode) for name in ("admin.key", "encryption.key")} == {0o600}
        assert "Another handid is using" in handid("serve", "--data-dir", folder, "--port", free_port()).stderr
        api.enroll("kept", palm(1))
        api.enroll("gone", palm(2))
        api.delete("/subjects/gone")
        server.process.kill()
        server.process.wait()
        server.start()
        assert (api.who(palm(1, 1)), api.who(palm(2, 1))) == ("kept", None)

        for process in postgres_in(folder):
            process.send_signal(signal.SIGKILL)
        assert api.identify(palm(1, 1)).status_code in (200, 503)
        assert api.get("/health/live").is_success
        eventually(lambda: api.get("/health").is_success)
        assert api.who(palm(1, 1)) == "kept"
    assert (server.process.returncode, postgres_in(folder)) == (0, [])

    key = (folder / "encryption.key").read_text()
    for wrong in ("", new_key()):
        (folder / "encryption.key").write_text(wrong)
        assert "encryption key that the data was written with" in handid("serve", "--data-dir", folder).stderr
    (folder / "encryption.key").write_text(key)
    assert handid("keys", "list", "--data-dir", folder).stdout.count("admin") == 2


def test_replicas(replica, database_url):
    with (
        replica("a") as first,
        replica("b") as second,
        Api(first) as one,
        Api(second) as other,
        ThreadPoolExecutor(8) as pool,
    ):
        for number in range(12):
            both = [
                pool.submit(api.enroll, f"{name}{number}", palm(number, shot))
                for shot, (api, name) in enumerate([(one, "a"), (other, "b")])
            ]
            assert sorted(future.result().status_code for future in both) == [201, 409]
        retries = list(
            pool.map(lambda api: api.enroll("once", palm(50), headers={"Idempotency-Key": "k"}), [one, other] * 3)
        )
        assert len({response.json()["samples"][0]["id"] for response in retries}) == 1

        def enroll_here_and_find_there(number):
            writer, reader = (one, other) if number % 2 else (other, one)
            writer.enroll(f"p{number}", palm(number)).raise_for_status()
            found = reader.who(palm(number, 1))
            writer.delete(f"/subjects/p{number}").raise_for_status()
            return found, reader.who(palm(number, 1))

        assert list(pool.map(enroll_here_and_find_there, range(100, 130))) == [
            (f"p{number}", None) for number in range(100, 130)
        ]
        sql(
            database_url,
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()",
        )
        assert enroll_here_and_find_there(200) == ("p200", None)

        made = one.post("/admin/keys", json={"role": "match"}).json()
        doors = [Api(server, made["key"]) for server in (first, second)]
        assert (
            sorted(pool.map(lambda door: door.verify("once", palm(51)).status_code, doors * 7))
            == [200] * 10 + [429] * 4
        )
        one.delete(f"/admin/keys/{made['id']}")
        assert problem(doors[1].identify(palm(1))) == (401, "unauthenticated")


def test_while_the_database_is_away_requests_get_503(replica, database_url, postgres):
    name = database_url.partition("?")[0].rpartition("/")[2]
    with replica("a") as server, Api(server) as api:
        api.enroll("a", palm(1))
        sql(postgres, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        sql(postgres, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
        for response in (api.identify(palm(1)), api.get("/health")):
            assert (*problem(response), response.headers["retry-after"]) == (503, "unavailable", "1")
        sql(postgres, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert api.who(palm(1, 1)) == "a"


def test_overload_is_turned_away(replica):
    with replica("a", threads="1", queue="2") as server, Api(server) as api, ThreadPoolExecutor(16) as pool:
        photo = hand(1)
        assert set(pool.map(lambda _: api.identify(photo, kind="hand").status_code, range(32))) == {200, 503}
        assert api.identify(photo, kind="hand").is_success


def test_nothing_is_readable_movable_or_left_behind(replica, database_url):
    with replica("a") as server, Api(server) as api:
        api.enroll("a", palm(1))
        api.enroll("b", palm(2))
        everything = repr(sql(database_url, "SELECT * FROM samples, templates, api_keys"))
        assert not any(mark in everything for mark in ("HIDT", "JFIF", "regions.json", server.key))
        sql(database_url, "UPDATE samples SET subject = (SELECT id FROM subjects WHERE subject_id = 'a')")
        assert not api.verify("a", palm(2, 1)).json()["match"]

        api.patch("/admin/galleries/default", json={"retention_days": 30})
        api.enroll("recent", palm(3))
        sql(database_url, "UPDATE samples SET created_at = now() - interval '31 days' WHERE revision < 3")
        eventually(lambda: api.get("/subjects/a").status_code == 404)
        assert api.who(palm(3, 1)) == "recent"
        api.delete("/subjects/recent")
        assert sql(database_url, "SELECT (SELECT count(*) FROM samples), (SELECT count(*) FROM templates)") == [(0, 0)]


@pytest.fixture
def new_models(tmp_path):
    """A model folder in which `palm` has another model version."""
    models = Path(shutil.copytree(load_settings().model_dir, tmp_path / "models"))
    statistics = shipped_statistics("palm")
    replace(statistics, arrays=statistics.arrays | {"pcanet": statistics.arrays["pcanet"][:, ::-1]}).save(models)
    return str(models)


def test_two_model_versions_serve_side_by_side(replica, database_url, new_models):
    with replica("old") as old, Api(old) as before:
        for number in range(3):
            before.enroll(f"{number}", palm(number))
        upgraded = replica("new", model_dir=new_models)
        assert "Re-encoded 3" in handid("models", "reencode", env=upgraded.environment).stdout
        before.enroll("3", palm(3))
        with upgraded, Api(upgraded) as after:
            eventually(lambda: sql(database_url, "SELECT count(*) FROM templates GROUP BY model_version") == [(4,)] * 2)
            before.enroll("4", palm(4))
            after.enroll("5", palm(5))
            for api in (before, after):
                assert [api.who(palm(number, 1)) for number in range(7)] == [*"012345", None]


def test_a_lone_server_matches_everyone_while_it_reencodes(replica, database_url, new_models):
    with replica("old") as old, Api(old) as api:
        for number in range(4):
            api.enroll(f"{number}", palm(number))
    holder = create_engine(database_url)
    with holder.connect() as connection:
        connection.execute(text("SELECT 1 FROM samples FOR UPDATE"))  # holds the re-encoding at its start
        with replica("new", model_dir=new_models) as upgraded, Api(upgraded) as api:
            eventually(lambda: api.get("/health").json()["reencoded"] == 0)
            assert [api.who(palm(number, 1)) for number in range(5)] == [*"0123", None]
            assert problem(api.enroll("again", palm(2, 1))) == (409, "duplicate_subject")
            assert api.enroll("4", palm(4)).status_code == 201
            connection.rollback()
            eventually(lambda: api.get("/health").json()["reencoded"] is None)
            assert sorted(sql(database_url, "SELECT count(*) FROM templates GROUP BY model_version")) == [(4,), (5,)]
    holder.dispose()


def test_stopping_finishes_the_requests_under_way(tmp_path):
    photos = [hand(number) for number in range(12)]
    with (
        LocalServer(tmp_path, "--no-worker", threads="1") as server,
        Api(server) as api,
        ThreadPoolExecutor(12) as pool,
    ):
        answers = [pool.submit(api.enroll, f"{n}", photo, kind="hand") for n, photo in enumerate(photos)]
        eventually(lambda: any(answer.done() for answer in answers))
        under_way = sum(not answer.done() for answer in answers)
        server.process.terminate()
        assert [answer.result().status_code for answer in answers] == [201] * 12
        assert (under_way > 1, server.process.wait(), postgres_in(tmp_path)) == (True, 0, [])
        server.start()
        assert len(api.subjects()) == 12


def test_rotation_backup_and_restore(tmp_path):
    with LocalServer(tmp_path / "first", "--no-worker") as server, Api(server) as api:
        api.enroll("before", palm(1), metadata='{"a": 1}')
        assert "Encrypted 3 values" in handid("keys", "rotate-encryption-key", env=server.environment).stdout
        api.enroll("after", palm(2))
        assert "encryption.key" in handid("backup", tmp_path / "b", env=server.environment).stdout
    (tmp_path / "key").write_text((server.folder / "encryption.key").read_text().split()[0])
    restore = ["restore", tmp_path / "b", "--data-dir", tmp_path / "second"]
    assert "encryption key" in handid(*restore).stderr
    assert handid(*restore, "--key-file", tmp_path / "key").returncode == 0
    assert "not empty" in handid(*restore).stderr
    with LocalServer(tmp_path / "second", "--no-worker") as restored, Api(restored, server.key) as api:
        assert (api.who(palm(1, 1)), api.who(palm(2, 1)), api.subjects()[1]["metadata"]) == (
            "before",
            "after",
            {"a": 1},
        )
        assert api.enroll("new", palm(3)).status_code == 201


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.stem)
@pytest.mark.parametrize("from_regions", [False, True])
def test_what_each_release_stored_still_matches(replica, database_url, store, from_regions):
    server = replica("a", encryption_key=STORES_KEY)
    assert handid("restore", store, env=server.environment).returncode == 0
    if from_regions:
        sql(database_url, "DELETE FROM templates")
    with server, Api(server) as api:
        for kind in ("hand", "palm", "hand_back"):
            assert api.who((store.parent / f"probe-{kind}.jpg").read_bytes(), kind=kind) == kind


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.data())
def test_a_damaged_backup_is_refused_or_whole(database_url, data):
    with zipfile.ZipFile(STORES[0]) as original, zipfile.ZipFile(buffer := io.BytesIO(), "w") as damaged:
        victim = data.draw(st.sampled_from(original.namelist()))
        for name in original.namelist():
            content = original.read(name)
            at = data.draw(st.integers(0, min(len(content), 300))) if name == victim else 0
            damaged.writestr(
                name, content[:at] + data.draw(st.binary(min_size=1, max_size=5)) + content[at + 2 :] if at else content
            )
    settings = Settings(database_url=database_url, encryption_key=STORES_KEY)
    sql(database_url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    with open_database(settings, share=False) as engine:
        try:
            backup.restore(engine, Vault(settings), buffer)
            expected = 3
        except SetupError:
            expected = 0
    assert sql(database_url, "SELECT count(*) FROM samples") == [(expected,)]


def test_the_migrations_make_the_tables_that_the_code_expects(database_url):
    with open_database(Settings(database_url=database_url), share=False) as engine, engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.schema) == []
    sql(database_url, "UPDATE alembic_version SET version_num = '9999'")
    assert "newer handid" in handid("keys", "list", env=os.environ | {"HANDID_DATABASE_URL": database_url}).stderr
