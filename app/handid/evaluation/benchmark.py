"""A whole benchmark: a data set and options in, figures out."""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

from handid import names
from handid.errors import InvalidRequest
from handid.evaluation import datasets, protocols
from handid.evaluation.datasets import Dataset
from handid.evaluation.figures import Figures, Pairs, averaged
from handid.evaluation.files import Files
from handid.evaluation.methods.base import HEADLINE, Method
from handid.evaluation.options import Options
from handid.evaluation.protocols import Split, Trial
from handid.evaluation.runner import Progress, Runner
from handid.parallel import widest
from handid.pipeline.recogniser import Recogniser

# Named as text, so that torch is loaded only for the two that need it.
METHODS: dict[names.Method, tuple[str, str]] = {
    "handid": ("handid.evaluation.methods.handid", "Handid"),
    "bocv": ("handid.evaluation.methods.bocv", "Bocv"),
    "pcanet-paper": ("handid.evaluation.methods.pcanet_paper", "PcanetPaper"),
    "resnet": ("handid.training.resnet_baseline", "ResnetBaseline"),
    "fknet-paper": ("handid.training.fknet_paper", "FknetPaper"),
}


@dataclass(frozen=True)
class Outcome:
    figures: Figures  # of the first method; the others' are under "others"
    trial: Trial  # of the first method, in the first split


def load(files: Files, options: Options, manifest: bytes | None = None) -> Dataset:
    dataset = datasets.load(files, stacks=names.is_3d(options.kind), manifest=manifest, pattern=options.pattern)
    chosen = set(sorted({entry.identity for entry in dataset.entries})[: options.identities])
    return Dataset([entry for entry in dataset.entries if entry.identity in chosen], dataset.lights, dataset.read)


def run(recogniser: Recogniser, dataset: Dataset, options: Options, progress: Progress = lambda share: None) -> Outcome:
    splits = protocols.splits(dataset.entries, options.protocol, options.shots)
    methods = [method_named(name, recogniser, options) for name in options.method]
    results, first = [], None

    def progress_of(number: int, share: float) -> None:
        progress((number + share) / len(methods))

    for number, (name, method) in enumerate(zip(options.method, methods, strict=True)):
        runner = Runner(method, dataset, partial(progress_of, number), widest())
        figures, trial = _measure(runner, splits, calibrated=name == "handid")
        first = first or trial
        settings = {
            "method": name,
            "kind": options.kind,
            "protocol": options.protocol,
            "segmentation": method.segmentation,
        }
        results.append({**settings, "identities": len({entry.identity for entry in dataset.entries}), **figures})
    assert first
    return Outcome({**results[0], "others": results[1:]}, first)


def method_named(name: names.Method, recogniser: Recogniser, options: Options) -> Method:
    module, member = METHODS[name]
    try:
        method: Method = getattr(import_module(module), member)(recogniser, options)
    except ModuleNotFoundError as error:
        raise InvalidRequest(f"The method {name} needs torch. Install handid with its `training` extra.") from error
    return method


def _measure(runner: Runner, splits: list[Split], calibrated: bool) -> tuple[Figures, Trial]:
    start, folds, first = time.perf_counter(), [], None
    for split, views in zip(splits, runner.scores(splits), strict=True):
        regions = {
            name: Pairs(split.trial(scores.copy())).headline() for name, scores in views.items() if name != HEADLINE
        }
        pairs = Pairs(split.trial(views[HEADLINE]))
        first = first or pairs.trial
        folds.append(
            {
                **pairs.headline(),
                "failure_to_enroll": float(np.mean([(entry, True) in runner.refusals for entry in split.enrolled])),
                "failure_to_acquire": float(np.mean([(entry, False) in runner.refusals for entry in split.probes])),
                "at_service_thresholds": pairs.at_service_thresholds() if calibrated else None,
                "regions": regions,
                **pairs.details(),
            }
        )
    assert first
    return {**averaged(folds), "folds": len(folds), **_findings(runner), "seconds": time.perf_counter() - start}, first


def _findings(runner: Runner) -> Figures:
    same_content = defaultdict(list)
    for name, digest in sorted(runner.digests.items()):
        same_content[digest].append(name)
    refused = {entry.name: refusal for (entry, _), refusal in runner.refusals.items()}
    stages = dict.fromkeys(name for seconds in runner.probe_seconds for name in seconds)
    return {
        "refused": [
            {"file": name, "code": refused[name].code, "detail": refused[name].detail} for name in sorted(refused)
        ],
        "identical_files": [group for group in same_content.values() if len(group) > 1],
        "milliseconds_per_probe": {
            name: 1000 * float(np.mean([seconds.get(name, 0) for seconds in runner.probe_seconds])) for name in stages
        },
    }


def save_scores(trial: Trial, file: object) -> None:
    np.savez(file, allow_pickle=False, scores=trial.scores, probe_ids=trial.probe_ids, gallery_ids=trial.gallery_ids)  # type: ignore[arg-type]
