"""Options and terminal output that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from handid.names import DEFAULT_GALLERY, KINDS

if TYPE_CHECKING:
    from handid.pipeline.recogniser import Recogniser
    from handid.service.context import Context

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)

kind_option = click.option("--kind", type=click.Choice(KINDS), default="hand", help="What the images show.")
gallery_option = click.option("--gallery", default=DEFAULT_GALLERY)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
data_dir_option = click.option(
    "--data-dir", type=click.Path(file_okay=False, path_type=Path), help="[default: the user's data folder]"
)


def one_of(literal: object) -> "click.Choice[str]":
    return click.Choice(get_args(literal))


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def print_table(rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*rows[0], box=box.SIMPLE_HEAD)
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False, width=None if Console().is_terminal else 200).print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=1)
        yield lambda share: progress.update(task, completed=share)


def local_recogniser() -> "Recogniser":
    from handid import logs
    from handid.pipeline import recogniser

    logs.configure(structured=False)
    return recogniser.local_recogniser()


@contextmanager
def existing_service(data_dir: Path | None) -> Iterator["Context"]:
    """The service's database, whether or not a server is running on it."""
    from handid.errors import SetupError
    from handid.service.context import open_context
    from handid.settings import load_settings

    settings = load_settings(data_dir=data_dir)
    if not settings.database_url and not (settings.data_dir / "postgres").exists():
        raise SetupError(f"There is no handid data in {settings.data_dir}. Pass the server's --data-dir.")
    with open_context(settings) as context:
        yield context
