import base64
import json
import socket
from urllib.parse import quote

import httpx
import numpy as np
import pytest
from driving import problem
from samples import hand, palm, png

from handid.training import surfaces


def test_from_photo_to_identity(api):
    for person in (1, 2):
        enrolled = api.enroll(f"person {person}", hand(person), kind="hand")
        assert enrolled.status_code == 201
        assert enrolled.json()["samples"][0]["quality"] > 50
    verdict = api.verify("person 1", hand(1, 1), kind="hand").json()
    assert verdict["match"]
    assert verdict["score"] >= verdict["threshold"] == pytest.approx(50)
    assert not api.verify("person 1", hand(2, 1), kind="hand").json()["match"]
    assert api.who(hand(2, 1), kind="hand") == "person 2"
    stranger = api.identify(hand(3), kind="hand").json()
    assert (stranger["match"], stranger["subject_id"], len(stranger["candidates"])) == (False, None, 2)


def test_json_bodies(api):
    body = {"subject_id": 7, "kind": "palm", "gallery": api.gallery, "metadata": {"team": "é\0"}}
    images = [base64.b64encode(palm(1, shot)).decode() for shot in (0, 1)]
    assert len(api.post("/enroll", json={**body, "image": images}).json()["samples"]) == 2
    found = api.post(
        "/identify", json={"kind": "palm", "gallery": api.gallery, "image": f"data:image/png;base64,{images[0]}"}
    ).json()
    assert [one["subject_id"] for one in found["candidates"]] == ["7"]
    assert api.subjects()[0]["metadata"] == body["metadata"]


def test_a_3d_sample_and_what_inspect_shows_of_it(api):
    first, second = (surfaces.lit_stack(surfaces.height_map("palm_3d", 1, shot)) for shot in (0, 1))
    fields = {"kind": "palm_3d", "lights": json.dumps(surfaces.LIGHTS)}
    assert len(api.enroll("a", *first, **fields).json()["samples"]) == 1
    assert api.who(*second, **fields) == "a"
    assert set(api.upload("/inspect", *first, **fields).json()["views"]) == {"normals", "depth", "rendering"}


def test_inspect(api):
    seen = api.upload("/inspect", hand(1)).json()
    assert [region["name"] for region in seen["regions"]] == ["palm", "index", "middle", "ring", "little"]
    assert seen["good_to_enroll"]


def test_a_known_hand_under_a_new_id(api):
    api.enroll("a", palm(1))
    refused = api.enroll("b", palm(1, 1))
    assert problem(refused) == (409, "duplicate_subject")
    assert refused.json()["subject_id"] == "a"
    allowed = api.enroll("b", palm(1, 1), allow_duplicate="true").json()
    assert [one["subject_id"] for one in allowed["possible_duplicates"]] == ["a"]


def test_a_strangers_hand_under_a_known_id(api):
    assert problem(api.enroll("a", palm(1), palm(2))) == (409, "different_hand")
    assert api.subjects() == []
    api.enroll("a", palm(1))
    assert problem(api.enroll("a", palm(2), palm(2, 1))) == (409, "different_hand")
    assert api.enroll("a", palm(1, 1)).status_code == 201
    assert api.enroll("a", palm(2), new_hand="true").status_code == 201
    assert api.verify("a", palm(2, 1)).json()["threshold"] == pytest.approx(50 + 10 * np.log10(3))


def test_all_images_or_none(api):
    refused = api.enroll("a", palm(1), b"not an image")
    assert problem(refused) == (415, "unreadable_image")
    assert refused.json()["image"] == 1
    assert api.subjects() == []


def test_kinds_and_galleries_are_apart(api):
    api.enroll("a", palm(41))
    assert api.who(palm(41), kind="knuckle") is None
    assert problem(api.verify("a", palm(41), kind="knuckle")) == (404, "subject_not_found")
    assert not api.upload("/identify", palm(41), kind="palm").json()["match"]
    assert api.upload(f"/identify?gallery={api.gallery}", palm(41), kind="palm").json()["match"]


def test_a_retried_enrolment_stores_nothing_twice(api):
    first, second = (api.enroll("a", palm(1), headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert second.status_code == 201
    assert first.json()["samples"][0]["id"] == second.json()["samples"][0]["id"]
    assert len(api.subjects()[0]["samples"]) == 1
    assert problem(api.enroll("b", palm(2), headers={"Idempotency-Key": "k"})) == (422, "invalid_request")


@pytest.mark.parametrize(
    "name", ["2019/CS/007", "a/samples/b", "Zoë 100%", "%2F", "x'; DROP TABLE samples;--", "<i>?#"]
)
def test_an_id_is_only_text_and_a_deletion_holds_at_once(api, name):
    api.enroll(name, palm(1)).raise_for_status()
    path = f"/subjects/{quote(name, safe='')}?gallery={api.gallery}"
    assert api.who(palm(1, 1)) == api.get(path).json()["subject_id"] == name
    assert api.delete(path).status_code == 204
    assert api.identify(palm(1, 1)).json()["candidates"] == []
    assert problem(api.get(path)) == (404, "subject_not_found")


def test_deleting_samples(api):
    ids = [one["id"] for one in api.enroll("a", palm(1), palm(2), new_hand="true").json()["samples"]]
    paths = [f"/subjects/a/samples/{one}?gallery={api.gallery}" for one in ids]
    assert api.delete(paths[0]).status_code == 204
    assert (api.who(palm(1, 1)), api.who(palm(2, 1))) == (None, "a")
    assert problem(api.delete(paths[0])) == (404, "sample_not_found")
    api.delete(paths[1])
    assert api.subjects() == []


def test_paging_searching_and_export(api):
    for number, name in enumerate(["ann", "bob", "b%b"]):
        api.enroll(name, palm(number))
    page = api.get("/subjects", params={"gallery": api.gallery, "limit": 2}).json()
    assert ([one["subject_id"] for one in page["subjects"]], page["total"]) == (["ann", "b%b"], 3)
    assert [one["subject_id"] for one in api.subjects(after=page["next"]) + api.subjects(search="%")] == ["bob", "b%b"]
    exported = api.get(f"/subjects/ann/export?gallery={api.gallery}").json()
    assert base64.b64decode(exported["samples"][0]["template"]).startswith(b"HIDT")
    assert [event["action"] for event in exported["events"]] == ["enroll"]


def test_a_gallery_too_large_to_compare_in_full(api):
    for person in range(0, 560, 10):
        api.enroll(f"{person}", *(palm(person + finger) for finger in range(10)), new_hand="true").raise_for_status()
    assert [api.who(palm(number, 1)) for number in (0, 277, 559, 600)] == ["0", "270", "550", None]


def test_rates_may_only_be_tightened(api):
    api.enroll("a", palm(1))
    assert api.verify("a", palm(1, 1), far="1e-7").json()["threshold"] == pytest.approx(70)
    assert (
        problem(api.verify("a", palm(1, 1), far="1e-3"))
        == problem(api.identify(palm(1), fpir="0.01"))
        == (422, "invalid_request")
    )
    assert api.patch(f"/admin/galleries/{api.gallery}", json={"far": 1e-3}).json()["fpir"] == 1e-4
    assert api.verify("a", palm(1, 1)).json()["threshold"] == pytest.approx(30)


def test_a_gallery_with_people_is_not_deleted_by_accident(api):
    api.enroll("a", palm(1))
    assert (
        problem(api.delete(f"/admin/galleries/{api.gallery}"))
        == problem(api.delete("/admin/galleries/default"))
        == (409, "conflict")
    )
    assert api.delete(f"/admin/galleries/{api.gallery}?erase_subjects=true").status_code == 204
    assert problem(api.identify(palm(1))) == (404, "gallery_not_found")


@pytest.mark.parametrize(
    "fields",
    [
        {"subject_id": " "},
        {"subject_id": "a\0"},
        {"subject_id": "x" * 201},
        {"kind": "foot"},
        {"galery": "b"},
        {"metadata": "[1]"},
        {"metadata": '{"a": NaN}'},
        {"metadata": '{"a":' * 500 + "1" + "}" * 500},
        {"metadata": json.dumps({"a": "x" * 20_000})},
    ],
    ids=range(9),
)
def test_invalid_fields(api, fields):
    assert problem(api.upload("/enroll", palm(1), **{"subject_id": "a", "kind": "palm", **fields})) == (
        422,
        "invalid_request",
    )


def test_other_errors_are_problems_too(api):
    assert problem(api.identify(png(np.full((300, 300), 90)), kind="hand")) == (422, "no_hand")
    assert problem(api.identify(png(np.full((300, 300), 90)))) == (422, "low_quality")
    assert (
        problem(api.enroll("a", *[palm(1)] * 11)) == problem(api.identify(palm(1), palm(1))) == (422, "invalid_request")
    )
    assert problem(api.post("/identify", json={"image": "https://example.invalid/a.jpg"})) == (422, "invalid_request")
    assert problem(api.post("/identify", content=b"{", headers={"Content-Type": "application/json"})) == (
        422,
        "invalid_request",
    )
    assert problem(api.post("/admin/keys", content=iter([bytes(70_000)]))) == (413, "too_large")
    assert problem(api.get("/nothing")) == (404, "not_found")
    assert problem(api.get("/enroll")) == (405, "method_not_allowed")


@pytest.mark.parametrize(("key", "size", "status"), [("wrong", 10**6, b"401"), (None, 10**9, b"413")])
def test_refusals_come_before_the_body(server, key, size, status):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        head = f"POST /enroll HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key or server.key}\r\n"
        head += f"Content-Length: {size}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).split()[1] == status


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b'\xef\xbb\xbf{"kind": "palm", "image": "PALM"}', 200),
        (b'{"kind": "palm", "image": ["data:image/png;base64,PALM"]}', 200),
        (b'{"kind": "palm", "image": 7}', 422),
        (b'{"kind": "palm", "image": "\\ud83d\\ude00"}', 415),
        (b'{"image": "PALM", "kind": "LONG"}', 413),
    ],
    ids=range(5),
)
def test_odd_json_bodies(api, body, expected):
    body = body.replace(b"LONG", b"x" * 9_000_000).replace(b"PALM", base64.b64encode(palm(1)))
    assert api.post("/inspect", content=body, headers={"Content-Type": "application/json"}).status_code == expected


def test_only_pages_and_health_are_open(api):
    with httpx.Client(base_url=api.server.url, trust_env=False) as anonymous:
        assert anonymous.get("/health").json()["device"] in ("cpu", "cuda")
        assert all(
            anonymous.get(path).is_success for path in ("/", "/docs", "/swagger/swagger-ui-bundle.js", "/health/live")
        )
        for path, methods in anonymous.get("/openapi.json").json()["paths"].items():
            for method in methods if not path.startswith("/health") else []:
                assert problem(anonymous.request(method, path)) == (401, "unauthenticated")


def test_roles_and_gallery_limits(api):
    door, desk = api.as_role("match"), api.as_role("enroll", galleries=[api.gallery])
    assert desk.enroll("a", palm(1)).status_code == 201
    forbidden = [
        door.enroll("b", palm(2)),
        door.get("/subjects"),
        door.delete("/subjects/a"),
        desk.get("/admin/keys"),
        desk.post("/admin/benchmarks"),
        desk.get("/subjects"),
        desk.upload("/identify", palm(1)),
    ]
    assert {problem(response) for response in forbidden} == {(403, "forbidden")}
    assert [one["outcome"] for one in api.get("/admin/audit?limit=7").json()["events"]] == ["forbidden"] * 7


def test_a_match_key_cannot_climb(api):
    door = api.as_role("match")
    api.enroll("a", palm(1))
    api.enroll("b", palm(2))
    missed = door.identify(palm(3), explain="true").json()
    assert (missed["score"], missed["candidates"], missed["explanation"]) == (None, [], None)
    assert [one["subject_id"] for one in door.identify(palm(1, 1)).json()["candidates"]] == ["a"]
    assert all(door.verify("a", palm(1, 1)).json()["match"] for _ in range(12))
    assert [door.verify("a", palm(3)).json()["score"] for _ in range(10)] == [None] * 10
    throttled = door.verify("a", palm(3))
    assert problem(throttled) == (429, "throttled")
    assert 1 <= int(throttled.headers["retry-after"]) <= 6
    assert door.verify("b", palm(2, 1)).json()["match"]
    assert all(api.verify("a", palm(3)).is_success for _ in range(12))


def test_the_audit_log_metrics_and_logs(api):
    api.enroll("Secret Name", palm(1), headers={"X-Request-ID": "trace-1"})
    api.enroll("b", palm(1))
    api.identify(palm(1, 1))
    api.delete(f"/subjects/Secret Name?gallery={api.gallery}")
    events = api.get("/admin/audit", params={"gallery": api.gallery}).json()["events"][::-1][1:]
    assert [(one["action"], one["subject_id"], one["outcome"]) for one in events] == [
        ("enroll", "Secret Name", "ok"),
        ("enroll", "b", "duplicate_subject"),
        ("identify", "Secret Name", "match"),
        ("delete_subject", "Secret Name", "ok"),
    ]
    metrics, log = api.get("/metrics").text, api.server.log.read_text()
    assert 'outcome="match",route="POST /identify"' in metrics
    assert 'handid_stage_seconds_count{stage="encode"}' in metrics
    assert events[0]["request_id"] == "trace-1"
    assert any(json.loads(line).get("request_id") == "trace-1" for line in log.splitlines())
    assert not any(secret in metrics + log for secret in ("Secret", api.server.key))
