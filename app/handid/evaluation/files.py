"""The files of a data set, in a folder or in an archive."""

import os
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from handid.errors import InvalidRequest, TooLarge, UnreadableImage
from handid.limits import MAX_ARCHIVE_FILES, MAX_IMAGE_BYTES, MAX_UNPACKED_BYTES

STRAYS = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


@dataclass(frozen=True)
class Files:
    names: list[str]  # relative, with forward slashes
    read: Callable[[str], bytes]


def is_stray(name: str) -> bool:
    return any(part.startswith(".") or part.casefold() in STRAYS for part in PurePosixPath(name).parts)


def in_folder(folder: Path, *, confined: bool = False) -> Files:
    """With `confined`, links that lead out of the folder are left out."""
    if not folder.is_dir():
        raise InvalidRequest(f"{folder.name} is not a folder.")
    paths = (Path(parent, name) for parent, _, names in os.walk(folder, followlinks=not confined) for name in names)
    inside = (path for path in paths if not confined or path.resolve().is_relative_to(folder.resolve()))
    names = [name for path in inside if not is_stray(name := path.relative_to(folder).as_posix())]
    return Files(names, lambda name: read_image(folder / name))


def as_spelled_on_disk(path: Path) -> Path:
    """A Mac's file names and a spreadsheet spell the same accent differently."""
    spellings = (Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
    return next((spelling for spelling in (path, *spellings) if os.path.exists(spelling)), path)  # noqa: PTH110


def read_image(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise TooLarge(f"The file is larger than {MAX_IMAGE_BYTES >> 20} MB.")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(f"The file cannot be read: {error.strerror}.") from error


def in_archive(archive: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file of a zip or tar archive. Nothing is written to disk."""
    unpacked, seen = 0, set()
    try:
        for count, (name, size, open_member) in enumerate(_members(archive)):
            path = PureWindowsPath(name)  # which takes either kind of slash
            if path.anchor or ".." in path.parts or not name.isprintable():
                raise InvalidRequest(f"The archive holds {name!r}, which is not a path inside its own folder.")
            unpacked += size
            if size > MAX_IMAGE_BYTES or unpacked > MAX_UNPACKED_BYTES or count >= MAX_ARCHIVE_FILES:
                raise TooLarge(
                    f"An archive may unpack to {MAX_UNPACKED_BYTES >> 30} GB and {MAX_ARCHIVE_FILES:,} files of "
                    f"{MAX_IMAGE_BYTES >> 20} MB each. Put larger data sets under HANDID_DATASET_ROOT."
                )
            if open_member and path.parts and not is_stray(path.as_posix()) and path.as_posix() not in seen:
                seen.add(path.as_posix())
                yield path.as_posix(), open_member().read(size)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InvalidRequest("The file is not a whole zip or tar archive, or it has a password.") from error


def _members(archive: IO[bytes]) -> Iterator[tuple[str, int, Callable[[], IO[bytes]] | None]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for item in zipped.infolist():
                yield item.filename, item.file_size, None if item.is_dir() else lambda item=item: zipped.open(item)  # type: ignore[misc]
        return
    archive.seek(0)
    with tarfile.open(fileobj=archive, mode="r|*") as tarred:
        for member in tarred:
            if not (member.isfile() or member.isdir()):
                raise InvalidRequest(f"The archive holds {member.name!r}, a link or a device. Pack plain files only.")
            yield member.name, member.size, None if member.isdir() else lambda member=member: tarred.extractfile(member)  # type: ignore[misc]
