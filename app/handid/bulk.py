"""Enrolls many people from a folder or a CSV file, in parallel. Running it again resumes."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from handid.client import Client
from handid.errors import Conflict, ImageRefused, InvalidRequest
from handid.evaluation import datasets, files
from handid.names import Kind, is_3d
from handid.tables import IDENTITY_COLUMN, IMAGE_COLUMN, read_table


@dataclass(frozen=True)
class Item:
    subject_id: str
    name: str  # as the report shows it
    paths: list[Path]
    metadata: dict[str, str] | None = None


@dataclass
class Summary:
    enrolled: int = 0
    already_enrolled: int = 0
    refused: list[dict[str, str]] = field(default_factory=list)
    possible_duplicates: list[dict[str, str]] = field(default_factory=list)


def read_items(source: Path, kind: Kind) -> tuple[list[Item], list[list[float]] | None]:
    """What to enroll and, for a 3D kind, the lights."""
    if source.is_dir() and not (source / "manifest.csv").exists():
        listing = files.in_folder(source)
        dataset = datasets.load(listing, stacks=is_3d(kind), unwrap=False)
        items = [Item(entry.identity, entry.name, [source / name for name in entry.files]) for entry in dataset.entries]
        loose = [
            Item("", name, [source / name]) for name in listing.names if "/" not in name and datasets.is_image(name)
        ]
        return items + loose, dataset.lights
    if is_3d(kind):
        raise InvalidRequest("Import 3D samples from a folder for each person, with lights.txt at the root.")
    table = source / "manifest.csv" if source.is_dir() else source
    items = []
    for _, row in read_table(table.read_bytes(), table.name, {"subject_id": IDENTITY_COLUMN, "image": IMAGE_COLUMN}):
        subject_id, name = row.pop("subject_id"), row.pop("image")
        items.append(
            Item(subject_id, name, [files.as_spelled_on_disk(table.parent / name.replace("\\", "/"))], row or None)
        )
    return items, None


def enroll_all(
    client: Client, items: list[Item], *, parallel: int, progress: Callable[[float], None], **options: Any
) -> Summary:
    people, summary, done = defaultdict(list), Summary(), 0
    for item in items:
        people[item.subject_id].append(item)

    def enroll(item: Item) -> Any:
        try:
            if not item.subject_id:
                raise InvalidRequest("The image is in nobody's folder.")
            if any("\ud800" <= letter <= "\udfff" for letter in item.subject_id):
                raise InvalidRequest("The folder's name is not UTF-8. Rename it.")
            images = [files.read_image(path) for path in item.paths]
            # The same content gives the same key, so the server knows a repeat and stores nothing.
            content = repr(
                (item.subject_id, options["kind"], item.metadata, [hashlib.sha256(image).digest() for image in images])
            )
            key = hashlib.sha256(content.encode()).hexdigest()
            return client.enroll(item.subject_id, *images, metadata=item.metadata, idempotency_key=key, **options)
        except (ImageRefused, Conflict, InvalidRequest) as refusal:
            return type(refusal)(refusal.detail)  # the original holds the image

    pool = ThreadPoolExecutor(parallel)
    try:
        # One person's images go in order, since each must match those before it.
        for outcomes in pool.map(lambda theirs: [(item, enroll(item)) for item in theirs], people.values()):
            for item, outcome in outcomes:
                _count(summary, item, outcome)
            done += len(outcomes)
            progress(done / len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return summary


def _count(summary: Summary, item: Item, outcome: Any) -> None:
    about = {"subject_id": item.subject_id, "image": item.name}
    if isinstance(outcome, ImageRefused | Conflict | InvalidRequest):
        summary.refused.append({**about, "code": outcome.code, "detail": outcome.detail})
    elif outcome.repeated:
        summary.already_enrolled += 1
    else:
        summary.enrolled += 1
        summary.possible_duplicates += [
            {**about, "resembles": other["subject_id"]} for other in outcome.possible_duplicates
        ]
