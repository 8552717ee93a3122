"""What `handid doctor` checks."""

import numpy as np
import onnxruntime

from handid import timing
from handid.capture.regions import PALM
from handid.capture.sample import Sample
from handid.features.short_code import BITS, Query
from handid.gallery.shortlist import Shortlist, search_device
from handid.matching.matcher import everyone
from handid.names import Device, Kind
from handid.pipeline.recogniser import Recogniser
from handid.settings import load_settings
from handid.training import hands

CHECKED_KINDS: tuple[Kind, ...] = ("hand", "hand_back")
PLANTED = [1, 5000, 9999]
ROUNDS = 5
LEAST_EQUAL_BITS = 0.99  # rounding differs between devices, which flips the odd bit


def run() -> tuple[list[list[str]], bool]:
    settings = load_settings()
    chosen, searching = Recogniser(settings.model_dir, settings.device), search_device(settings.device)
    rows = [
        ["ONNX Runtime providers", ", ".join(onnxruntime.get_available_providers())],
        ["Graphs run on", chosen.device],
        ["FAISS runs on", searching],
    ]
    verdicts: dict[str, bool] = {}
    for kind in CHECKED_KINDS:
        first, second = (Sample([hands.jpeg(hands.photograph(0, shot, back=kind == "hand_back"))]) for shot in (0, 1))
        template = _template(chosen, kind, first)
        verdicts[f"A generated {kind} matches itself"] = _score(chosen, kind, template, second) > 50
        with timing.recording() as seconds:
            for _ in range(ROUNDS):
                _score(chosen, kind, template, second)
        stages = (f"{name} {1000 * spent / ROUNDS:.1f}" for name, spent in seconds.items())
        rows.append([f"Milliseconds for a {kind}", ", ".join(stages)])
        if chosen.device == "cuda":
            pair = template, _template(Recogniser(settings.model_dir, "cpu"), kind, first)
            differing = np.unpackbits(np.bitwise_xor(*(np.frombuffer(one, np.uint8) for one in pair))).mean()
            verdicts[f"The GPU's {kind} template equals the CPU's"] = differing < 1 - LEAST_EQUAL_BITS
    verdicts[f"The search on the {searching} finds what was stored"] = sorted(_searched(searching)) == PLANTED
    return rows + [[name, "yes" if passed else "NO"] for name, passed in verdicts.items()], all(verdicts.values())


def _score(recogniser: Recogniser, kind: Kind, template: bytes, sample: Sample) -> float:
    matcher = recogniser.matchers[kind]
    probe = matcher.probe(recogniser.accept(kind, sample, enrolling=False)[0])
    return matcher.rank(probe, everyone(matcher.format.read([template])))[0].score


def _searched(device: Device) -> list[int]:
    """The nearest in a gallery that holds three codes of the query among random ones."""
    rng = np.random.default_rng(0)
    query = Query.of(rng.standard_normal(PALM.padded, np.float32), PALM, (7, 7))
    codes = rng.integers(256, size=(10_000, BITS // 8), dtype=np.uint8)
    codes.view(np.uint64)[PLANTED] = query.fine[:, 5, 3:8:2].T
    return list(Shortlist(device).adding(np.arange(len(codes)), codes).nearest(query, 3)[0])


def _template(recogniser: Recogniser, kind: Kind, sample: Sample) -> bytes:
    matcher = recogniser.matchers[kind]
    return matcher.template(matcher.probe(recogniser.accept(kind, sample, enrolling=True)[0]))
