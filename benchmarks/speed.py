"""Times the routes, kinds and commands, beside the published methods in the same run.

    python benchmarks/speed.py DATA

fknet-paper is timed untrained, with 190 classes: its weights do not change how long it takes.
"""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from PIL import Image
from platformdirs import user_cache_path
from serving import median_ms, one_shot, served, timed

from handid.capture.sample import Sample
from handid.errors import ImageRefused
from handid.evaluation.benchmark import method_named
from handid.evaluation.options import Options
from handid.pipeline.recogniser import Recogniser

DATA = Path(sys.argv[1])
SETS = {
    "hand": "hands-pegged",
    "palm": "palm-roi",
    "knuckle": "knuckle-roi",
    "hand_back": "backs-free",
    "knuckle_3d": "knuckle-3d",
}
recogniser = Recogniser(user_cache_path("handid"))


def samples(kind, identities):
    dataset, split = one_shot(DATA / SETS[kind], kind, identities)
    probes = split.probes[:: len(split.probes) // 12]
    return (
        [(entry.identity, Sample([*map(dataset.read, entry.files)], dataset.lights)) for entry in side]
        for side in (split.enrolled, probes)
    )


def in_process(kind, name, identities):
    """From a file's bytes to a score for everyone, on one core."""
    method, (enrolled, probes) = (
        method_named(name, recogniser, Options(kind=kind).model_copy(update={"epochs": 0})),
        samples(kind, identities),
    )

    def usable(pairs):
        for _, sample in pairs:
            try:
                yield sample, method.prepare(sample, True)
            except ImageRefused:
                continue

    prepared = [one for _, one in usable(enrolled)]
    method.fit(prepared, list(map(str, range(len(prepared)))), lambda share: None)
    gallery = method.gallery([method.enroll(one) for one in prepared])
    inputs = [sample for sample, _ in usable(probes)]
    times = [timed(lambda sample: method.score(method.prepare(sample, False), gallery), sample)[1] for sample in inputs]
    print(f"{kind} against {len(prepared)}, {name}: median {sorted(times)[len(times) // 2]:.1f} ms", flush=True)
    return method, gallery, inputs


def routes(client, kind):
    enrolled, probes = samples(kind, 16)

    def each(call, pairs):
        return median_ms(lambda pair: call(pair[0], *pair[1].images, kind=kind, lights=pair[1].lights), pairs)

    probes = [
        pair for pair in probes if client.inspect(*pair[1].images, kind=kind, lights=pair[1].lights).good_to_match
    ]
    times = {
        "enroll": each(lambda name, *images, **options: client.enroll(f"{kind} {name}", *images, **options), enrolled),
        "verify": each(lambda name, *images, **options: client.verify(f"{kind} {name}", *images, **options), probes),
        "identify": each(lambda _, *images, **options: client.identify(*images, **options), probes),
        "inspect": each(lambda _, *images, **options: client.inspect(*images, **options), probes),
    }
    print(f"{kind} over HTTP: " + ", ".join(f"/{route} {spent:.0f} ms" for route, spent in times.items()), flush=True)
    return [sample.images[0] for _, sample in probes]


def enlarged(photo, width):
    buffer = io.BytesIO()
    Image.open(io.BytesIO(photo)).resize((width, width * 3 // 4)).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()


for name in ("handid", "pcanet-paper", "bocv"):
    in_process("hand", name, 55)
for name in ("handid", "fknet-paper"):
    in_process("knuckle", name, 190)
method, gallery, inputs = in_process("palm", "handid", 400)
probe = method.matcher.probe(method.prepare(inputs[0], False))
against_all = median_ms(lambda _: method.matcher.evidence(probe.first, gallery), range(20))
print(f"one palm comparison: {1000 * against_all / len(gallery):.1f} µs")

with served() as (server, client):
    photos = {kind: routes(client, kind) for kind in SETS}["hand"]
    for width in (1600, 4000, 8160):
        large = [enlarged(photo, width) for photo in photos[:4]]
        decoding = median_ms(lambda photo: Image.open(io.BytesIO(photo)).load(), large)
        print(
            f"/identify, {width**2 * 0.75e-6:.0f} MP: {median_ms(client.identify, large):.0f} ms; "
            f"Pillow's decode {decoding:.0f} ms"
        )
    for clients in (1, 2):
        with ThreadPoolExecutor(clients) as pool:
            _, spent = timed(lambda pool=pool: list(pool.map(client.identify, islice(cycle(photos), 80))))
        print(f"{clients} client(s): {80_000 / spent:.1f} /identify a second")
    print(f"GET /subjects: {median_ms(lambda _: client.subjects(), range(9)):.0f} ms")
    deleting = median_ms(lambda _: client.delete(client.subjects(limit=1)[0].subject_id), range(9))
    print(f"Finding and deleting a subject: {deleting:.0f} ms")
    remote = server.environment | {"HANDID_URL": server.url, "HANDID_API_KEY": server.key}
    for command in (
        ["--help"],
        ["identify", next((DATA / "hands-pegged").glob("*/*"))],
        ["backup", server.folder / "backup"],
    ):
        _, spent = timed(subprocess.run, [sys.executable, "-m", "handid", *command], env=remote, capture_output=True)
        print(f"handid {command[0]}: {spent:.0f} ms")
