"""The stored form of a sample's codes. docs/formats.md gives the layout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handid.arrays import Array
from handid.features.codes import CodeMap
from handid.matching.elastic import Layout

MAGIC, FORMAT_VERSION = b"HIDT", 1


class BadTemplate(ValueError):
    """The bytes are not a template of this format and model version."""


@dataclass(frozen=True)
class Templates:
    """Templates stacked for the kernel: for each region, their words and their validity."""

    regions: list[tuple[Array, Array]]
    mirrored: Array

    def __len__(self) -> int:
        return len(self.mirrored)

    def __getitem__(self, rows: Array | slice) -> "Templates":
        return Templates([(words[rows], valid[rows]) for words, valid in self.regions], self.mirrored[rows])


class TemplateFormat:
    def __init__(self, model_version: str, layouts: Sequence[Layout]) -> None:
        self._layouts = layouts
        self._header = (MAGIC, FORMAT_VERSION, model_version.encode())
        fields: list[tuple[str, str] | tuple[str, str, tuple[int, ...]]] = [
            ("magic", "S4"),
            ("format", "<u2"),
            ("model", "S16"),
            ("mirrored", "<u2"),
        ]
        for number, layout in enumerate(layouts):
            fields.append((f"words{number}", "<u8", (layout.layers, layout.rows, layout.columns)))
            fields.append((f"valid{number}", "u1", (-(-layout.rows * layout.columns // 8),)))
        self._record = np.dtype(fields)

    def write(self, maps: Sequence[CodeMap], mirrored: bool) -> bytes:
        values: list[object] = [*self._header, mirrored]
        for codes, layout in zip(maps, self._layouts, strict=True):
            words, valid = codes.cells(layout.rows, layout.columns)
            values += [words, np.packbits(valid)]
        return np.array(tuple(values), self._record).tobytes()

    def read(self, templates: Sequence[bytes]) -> Templates:
        if any(len(template) != self._record.itemsize for template in templates):
            raise BadTemplate(f"A template of this kind has {self._record.itemsize} bytes.")
        records = np.frombuffer(b"".join(templates), self._record)
        for name, expected in zip(("magic", "format", "model"), self._header, strict=True):
            if (records[name] != expected).any():
                raise BadTemplate(f"A template's {name} is not {expected!r}, so it cannot be compared.")
        regions = []
        for number, layout in enumerate(self._layouts):
            valid = np.unpackbits(records[f"valid{number}"], axis=1, count=layout.rows * layout.columns)
            regions.append(
                (records[f"words{number}"].copy(), valid.view(bool).reshape(-1, layout.rows, layout.columns))
            )
        return Templates(regions, records["mirrored"] > 0)
