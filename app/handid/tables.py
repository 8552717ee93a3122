"""Reads the CSV files that people save from spreadsheets."""

import csv
import io
import re
from collections.abc import Iterator, Mapping

from handid.errors import InvalidRequest

IMAGE_COLUMN = ("image", "path", "file", "filename", "photo")
IDENTITY_COLUMN = ("subjectid", "identity", "subject", "id", "person", "label")
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # lines; titles and notes may come first


def read_table(data: bytes, name: str, columns: Mapping[str, tuple[str, ...]]) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. `columns` gives the required ones with the headings each may have.

    Other columns keep their own headings. Cells stay text, so an id keeps its leading zeros.
    """
    try:
        text = data.decode("utf-8-sig")
        for delimiter in DELIMITERS:
            rows = _rows(text, delimiter)
            for _, (_, cells) in zip(range(HEADER_WITHIN), rows, strict=False):
                if headings := _headings(cells, columns, name):
                    return [
                        (line, _row(line, cells, headings, columns, name)) for line, cells in rows if cells != headings
                    ]
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"{name} is not UTF-8 text. Save it as “CSV UTF-8”.") from error
    except csv.Error as error:
        raise InvalidRequest(f"{name} is not a CSV file: {error}.") from error
    wanted = " and ".join(f"`{column}`" for column in columns)
    raise InvalidRequest(f"{name} needs a header row with the columns {wanted}, saved as “CSV UTF-8”.")


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _headings(cells: list[str], columns: Mapping[str, tuple[str, ...]], name: str) -> list[str] | None:
    plain, headings = [re.sub(r"[\W_]", "", cell).casefold() for cell in cells], cells.copy()
    for column, spellings in columns.items():
        spelling = next((spelling for spelling in spellings if spelling in plain), None)
        if spelling is None:
            return None
        if plain.count(spelling) > 1:
            raise InvalidRequest(f"{name} has two columns named `{cells[plain.index(spelling)]}`. Remove one.")
        headings[plain.index(spelling)] = column
    return headings


def _row(line: int, cells: list[str], headings: list[str], required: Mapping[str, object], name: str) -> dict[str, str]:
    if any(cells[len(headings) :]):
        raise InvalidRequest(
            f"Line {line} of {name} has more cells than the header. Quote cells that hold the separator."
        )
    row = {heading: cell for heading, cell in zip(headings, cells, strict=False) if heading and cell}
    if missing := [column for column in required if column not in row]:
        raise InvalidRequest(f"Line {line} of {name} has no `{missing[0]}`. Fill it in, or delete the line.")
    return row
