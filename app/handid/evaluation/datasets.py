"""Says whose each image is: by its folder, by a CSV manifest or by a pattern of file names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from handid.errors import InvalidRequest
from handid.evaluation.files import Files
from handid.tables import IDENTITY_COLUMN, IMAGE_COLUMN, read_table

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"}
Label = tuple[str, str]  # identity, capture session

READY_PATTERNS: dict[str, tuple[str, Callable[[re.Match[str]], Label]]] = {
    "tongji": (r"session(\d)/(\d{5})\.\w+", lambda found: (f"{(int(found[2]) - 1) // 10 + 1:03}", found[1])),
    "iitd": (r"(left|right)[^/]*/(\d{3})_\d+\.\w+", lambda found: (f"{found[2]}-{found[1].lower()}", "")),
    "casia": (r"(\d{4})_[mf]_([lr])_\d+\.\w+", lambda found: (f"{found[1]}-{found[2].lower()}", "")),
    "polyu-fkp": (r"(\d{3}_[^/]+)/(\d\d)(?:ROI)?\.\w+", lambda found: (found[1], "1" if int(found[2]) <= 6 else "2")),
}


@dataclass(frozen=True)
class Entry:
    """One sample: an image, or the folder of a 3D stack."""

    name: str
    identity: str
    session: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    entries: list[Entry]  # by identity, then in the order they were taken
    lights: list[list[float]] | None
    read: Callable[[str], bytes]


def is_image(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES


def in_natural_order(name: str) -> list[object]:
    """A sort key that puts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def load(
    files: Files,
    *,
    stacks: bool = False,
    manifest: bytes | None = None,
    pattern: str | None = None,
    unwrap: bool = True,
) -> Dataset:
    images = sorted((name for name in files.names if is_image(name)), key=in_natural_order)
    samples = defaultdict(list)
    for name in images:
        samples[str(PurePosixPath(name).parent) if stacks else name].append(name)
    root = ""
    if manifest is None and not pattern and (found := _nearest_root(files, "manifest.csv")):
        manifest, root = files.read(found), found[: -len("manifest.csv")]
    if manifest is not None:
        labels = _by_manifest(manifest, root, list(samples))
    else:
        labels = _by_pattern(pattern, list(samples)) if pattern else _by_folder(list(samples), unwrap)
    entries = [Entry(name, identity, session, tuple(samples.get(name, [name]))) for name, (identity, session) in labels]
    if not entries:
        raise InvalidRequest("No images were found. Use a folder for each identity, a manifest or a file-name pattern.")
    entries.sort(key=lambda entry: (entry.identity, in_natural_order(entry.session)))
    return Dataset(entries, _lights(files) if stacks else None, files.read)


def _nearest_root(files: Files, wanted: str) -> str | None:
    return min((name for name in files.names if name.lower().split("/")[-1] == wanted), key=len, default=None)


def _lights(files: Files) -> list[list[float]]:
    name = _nearest_root(files, "lights.txt")
    try:
        lines = files.read(name).decode("utf-8-sig").replace(",", " ").splitlines() if name else []
        lights = [[float(part) for part in line.split()] for line in lines if line.strip()]
    except ValueError:
        lights = []
    if not lights or any(len(light) != 3 for light in lights):
        raise InvalidRequest("A 3D data set needs lights.txt at its root, with a line `x y z` for each light.")
    return lights


def _by_folder(names: list[str], unwrap: bool) -> Iterator[tuple[str, Label]]:
    paths = [name.split("/") for name in names]
    # An archive often wraps the set in one more folder.
    while unwrap and paths and all(len(parts) > 2 and parts[0] == paths[0][0] for parts in paths):
        paths = [parts[1:] for parts in paths]
    for name, (identity, *rest) in zip(names, paths, strict=True):
        if rest:
            numbered = re.match(r"s(\d+)_", rest[-1])
            yield name, (identity, numbered[1] if numbered else "/".join(rest[:-1]))


def _by_pattern(pattern: str, names: list[str]) -> Iterator[tuple[str, Label]]:
    expression, label = READY_PATTERNS.get(pattern.lower()) or (_expression(pattern), _labelled)
    for name in names:
        if found := re.search(f"(?:^|/){expression}$", name, re.IGNORECASE):
            yield name, label(found)


def _expression(pattern: str) -> str:
    if pattern.count("{identity}") != 1 or pattern.count("{session}") > 1 or pattern.count("*") > 3 or "**" in pattern:
        raise InvalidRequest(
            f"A pattern is one of {', '.join(READY_PATTERNS)}, or a path with one {{identity}}, "
            "at most one {session} and at most three *, such as {identity}_*.jpg."
        )
    wildcards = {"{identity}": "(?P<identity>[^/]+)", "{session}": "(?P<session>[^/]+?)", "*": "[^/]*"}
    return "".join(wildcards.get(part, re.escape(part)) for part in re.split(r"(\{identity\}|\{session\}|\*)", pattern))


def _labelled(found: re.Match[str]) -> Label:
    return found["identity"], found.groupdict().get("session", "")


def _by_manifest(manifest: bytes, root: str, names: list[str]) -> Iterator[tuple[str, Label]]:
    # A Mac's file names and a spreadsheet spell the same accent differently.
    known, identities = {unicodedata.normalize("NFC", name): name for name in names}, dict[str, str]()
    for line, row in read_table(manifest, "The manifest", {"image": IMAGE_COLUMN, "identity": IDENTITY_COLUMN}):
        row = {heading.casefold(): unicodedata.normalize("NFC", cell) for heading, cell in row.items()}
        name = known.get(str(PurePosixPath(root + row["image"].replace("\\", "/"))))
        if name is None:
            raise InvalidRequest(
                f"Line {line} of the manifest names {row['image']!r}, which is no image of the data set."
            )
        if name not in identities:
            yield name, (row["identity"], row.get("session", ""))
        if identities.setdefault(name, row["identity"]) != row["identity"]:
            raise InvalidRequest(f"Line {line} of the manifest gives {row['image']!r} a second identity.")
