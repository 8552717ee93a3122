"""Real people among up to a million distractors, through a real server and database.

    python benchmarks/large_gallery.py DATASET KIND [SIZE...]

Half of the identities lend their skin to the distractors. Of the others three in four are enrolled, and the rest come
as strangers. A million hands take about 7 GB of disk.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from distractors import Distractors
from serving import megabytes_used, one_shot, served, thinned, timed
from sqlalchemy import text

from handid.capture.sample import Sample
from handid.features.short_code import BITS, Query, arranged
from handid.gallery.shortlist import distances
from handid.names import DEFAULT_FPIR
from handid.parallel import on_all_cores
from handid.pipeline.recogniser import local_recogniser
from handid.service.context import find_gallery, open_context
from handid.settings import load_settings

folder, kind, *sizes = sys.argv[1:]
MOST_PROBES, STORED_AT_ONCE = 1200, 25_000
dataset, split = one_shot(Path(folder), kind)
# Enrolled, donor or stranger. Palm sets list left and right hands in turn, and each role needs both.
run = 2 if kind == "palm" else 1
role = {entry.identity: "edededsd"[number // run % 8] for number, entry in enumerate(split.enrolled)}
enrolled = [entry for entry in split.enrolled if role[entry.identity] == "e"]
probes = thinned([entry for entry in split.probes if role[entry.identity] != "d"], MOST_PROBES)
recogniser = local_recogniser()
matcher = recogniser.matchers[kind]


def captures(entries):
    return list(
        on_all_cores(
            lambda one: recogniser.examine(kind, Sample([dataset.read(one.name)]), enrolling=False)[0], entries
        )
    )


def compare_with_real_strangers(distractors, donors):
    """The upper tails of what the search and the score see, for the same probes."""
    real = [matcher.probe(one) for one in donors]
    kinds = {
        "real strangers": ([matcher.template(one) for one in real], [matcher.index_code(one) for one in real]),
        "distractors": [[row.tobytes() for row in rows] for rows in distractors.make(2000)],
    }
    shown = [matcher.probe(one).first for one in captures(thinned(probes, 250))]
    part = matcher.parts[0]
    queries = [Query.of(reading[0].lines, part.shape, part.layout.reach) for reading in shown]
    for name, (templates, codes) in kinds.items():
        stored = matcher.format.read(templates)
        codes = arranged(np.frombuffer(b"".join(codes), np.uint8).reshape(-1, BITS // 8), part.shape).view(np.uint64)
        scores = [matcher.calibration.score(matcher.fused(matcher.evidence(reading, stored))) for reading in shown]
        apart = [distances(query.fine, codes) for query in queries]
        shares = np.array([0.5, 0.1, 0.01, 0.001])
        print(f"{name}, reached by {shares}: score", np.quantile(scores, 1 - shares).round(1), end="; ")
        print("index distance", np.quantile(apart, shares).round(), flush=True)


def searching_ms(client):
    """All the time so far from an encoded probe to ranked scores."""
    sums = re.findall(r'stage_seconds_sum\{stage="(?:search|compare)"\} (\S+)', client.http.get("/metrics").text)
    return 1000 * sum(map(float, sums))


def measure(server, client, size):
    _, starting = timed(server.start)
    named, wrong = set(), 0
    times, searched = [], [searching_ms(client)]
    for entry in probes:
        answer, spent = timed(client.identify, dataset.read(entry.name), kind=kind)
        times.append(spent)
        searched.append(searching_ms(client))
        wrong += answer.subject_id not in (None, entry.identity)
        named |= {entry} if answer.subject_id == entry.identity else set()
    # Comparing with everyone finds a mate when comparing with the mate alone reaches the same threshold.
    findable = {
        one for one in mated if client.verify(one.identity, dataset.read(one.name), kind=kind, far=DEFAULT_FPIR / size)
    }

    def come_and_go(entry):
        _, enrolling = timed(client.enroll, "passing", dataset.read(entry.name), kind=kind)
        return enrolling, timed(client.delete, "passing")[1]

    with ThreadPoolExecutor(1) as writer:
        writes = writer.submit(
            lambda: list(map(come_and_go, [one for one in split.enrolled if role[one.identity] == "s"][:12]))
        )
        beside = []
        while not writes.done():
            beside.append(timed(client.identify, dataset.read(mated[len(beside) % len(mated)].name), kind=kind)[1])
    memory = megabytes_used(server) / 1024
    enrolling, deleting = np.median(writes.result(), axis=0)
    search = np.percentile(np.diff(searched), [50, 95])
    print(
        f"| {size:,} | {len(named)} of {len(mated)} | {len(named & findable)} of {len(findable)} "
        f"| {wrong} of {len(probes)} "
        f"| {search[0]:.0f} / {search[1]:.0f} | {np.median(times):.0f} / {np.median(beside):.0f} "
        f"| {enrolling:.0f} | {deleting:.0f} | {starting / 1000:.0f} | {memory:.1f} |",
        flush=True,
    )


mated = [entry for entry in probes if role[entry.identity] == "e"]
lenders = [entry for entry in dataset.entries if role[entry.identity] == "d"]
donors = captures(thinned(lenders, 400))
distractors = Distractors(matcher, donors)
compare_with_real_strangers(distractors, donors)
print("| Enrolled | Named | Of those that a full comparison names | Wrong names | Search ms, median / p95 ", end="")
print("| /identify ms, alone / beside enrolments | /enroll ms | DELETE ms | Ready s | GB, with PostgreSQL |")
with served() as (server, client):
    for entry in enrolled:
        client.enroll(entry.identity, dataset.read(entry.name), kind=kind)
    held = len(enrolled)
    for size in map(int, sizes or (1000, 10_000, 100_000, 1_000_000)):
        server.stop()
        with open_context(load_settings(data_dir=server.folder), share=False) as context:
            with context.engine.connect() as connection:
                gallery = find_gallery(connection, "default").id
            batches = np.diff([*range(held, size, STORED_AT_ONCE), size]).tolist()
            for count in batches:
                distractors.store(context, gallery, kind, count)
            with context.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                connection.execute(text("VACUUM ANALYZE"))  # as PostgreSQL would have done while the gallery grew
        held = size
        measure(server, client, size)
