import asyncio
import json
import threading

import pytest
import samples
from driving import handid as run
from samples import hand, palm

import handid
from handid import errors
from handid.launching import LocalServer


def test_the_public_names():
    assert sorted(handid.__all__) == ["AsyncClient", "Client", "HandidError", "compare"]


def test_the_client(api):
    where = {"kind": "palm", "gallery": api.gallery}
    with handid.Client(api.server.url, api.server.key) as client:
        client.enroll("a/b", palm(1), palm(1, 1), metadata={"room": 4}, **where)
        assert client.verify("a/b", palm(1, 2), **where)
        assert not client.verify("a/b", palm(2), **where)
        assert client.subject("a/b", gallery=api.gallery).metadata == {"room": 4}
        with pytest.raises(errors.DuplicateSubject) as caught:
            client.enroll("c", palm(1), **where)
        assert caught.value.fields["subject_id"] == "a/b"

        async def identify():
            async with handid.AsyncClient(api.server.url, api.server.key) as other:
                return await other.identify(palm(1, 2), **where)

        assert asyncio.run(identify()).subject_id == "a/b"
        client.delete("a/b", gallery=api.gallery)
        assert client.subjects(gallery=api.gallery) == []


def test_the_client_retries_until_the_server_is_there(tmp_path):
    server = LocalServer(tmp_path, "--no-worker", admin_key="a key")
    with pytest.raises(errors.Unavailable):
        handid.Client(server.url, "a key", retries=0).subjects()
    starting = threading.Thread(target=server.start)
    starting.start()
    try:
        assert len(handid.Client(server.url, "a key", retries=9).enroll("a", palm(1), kind="palm").samples) == 1
    finally:
        starting.join()
        server.stop()


def test_comparing_without_a_server():
    assert handid.compare(hand(1), hand(1, 1))
    assert not handid.compare(hand(1), hand(2, 1))


def test_commands_and_their_exit_codes(api, remote, tmp_path):
    samples.write(tmp_path, {"1.png": palm(1), "1b.png": palm(1, 1), "2.png": palm(2), "bad.png": b""})

    def command(*arguments):
        return run(*arguments, "--kind", "palm", "--gallery", api.gallery, env=remote, cwd=tmp_path)

    calls = [
        ("enroll", "a", "1.png"),
        ("verify", "a", "1b.png"),
        ("verify", "a", "2.png"),
        ("verify", "b", "2.png"),
        ("identify", "bad.png"),
    ]
    assert [command(*call).returncode for call in calls] == [0, 0, 1, 2, 3]
    assert json.loads(command("identify", "1b.png", "--json").stdout)["subject_id"] == "a"
    assert json.loads(command("identify", "bad.png", "--json").stdout)["code"] == "unreadable_image"


def test_importing_a_folder_resumes_and_lists_refusals(api, remote, tmp_path):
    samples.write(
        tmp_path,
        samples.palm_files(6, 2)
        | {"000/s1_9.png": palm(9), "001/s1_9.png": b"", "loose.png": palm(8), "002/.DS_Store": b""},
    )
    command = ["import", tmp_path, "--kind", "palm", "--gallery", api.gallery, "--json"]
    first, second = (json.loads(run(*command, env=remote).stdout) for _ in range(2))
    assert [(one["enrolled"], one["already_enrolled"]) for one in (first, second)] == [(12, 0), (0, 12)]
    assert [one["code"] for one in first["refused"]] == ["different_hand", "unreadable_image", "invalid_request"]
    assert [len(one["samples"]) for one in api.subjects()] == [2] * 6


def test_importing_a_spreadsheet(api, remote, tmp_path):
    table = "\ufeffSubject ID;Image;Name\r\n007;photos\\é.png;Zoë\r\n;;\r\n008;photos/missing.png;\r\n"
    samples.write(tmp_path, {"people.csv": table.encode(), "photos/e\u0301.png": palm(1)})
    done = run("import", tmp_path / "people.csv", "--kind", "palm", "--gallery", api.gallery, env=remote)
    assert (done.returncode, "Refused photos/missing.png (008)" in done.stdout) == (1, True)
    assert [(one["subject_id"], one["metadata"]) for one in api.subjects()] == [("007", {"Name": "Zoë"})]


@pytest.mark.parametrize(("command", "ending"), [("demo", "no match"), ("doctor", "yes")])
def test_demo_and_doctor(command, ending):
    done = run(command)
    assert done.returncode == 0, done.stderr
    assert ending in done.stdout
