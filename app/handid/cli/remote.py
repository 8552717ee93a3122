"""Commands that talk to a running service. They exit with 0 for yes, 1 for no, 2 for a fault and 3 for a bad image."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from handid.cli.common import FILE, gallery_option, json_option, kind_option, one_of, printable
from handid.errors import HandidError
from handid.names import Surface

if TYPE_CHECKING:
    from handid.answers import Verdict
    from handid.client import Client


def connect(**options: Any) -> "Client":
    from platformdirs import user_data_path

    from handid.client import Client

    key = os.environ.get("HANDID_API_KEY")
    own_key = Path(os.environ.get("HANDID_DATA_DIR") or user_data_path("handid")) / "admin.key"
    # Only for the default address: this machine's admin key must not go to another server.
    if not key and not os.environ.get("HANDID_URL") and own_key.exists():
        key = own_key.read_text()
    return Client(key=key, **options)


def report_error(error: HandidError) -> None:
    if "--json" in sys.argv:
        click.echo(json.dumps({"code": error.code, "detail": error.detail, **error.fields}))
    click.echo("\n".join(map(printable, f"handid: {error.detail}".split("\n"))), err=True)


class JsonText(click.ParamType[Any]):
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return json.loads(value)
        except ValueError:
            self.fail("must be valid JSON", param, ctx)


def image_options(command: Any) -> Any:
    for decorate in (
        click.argument("images", type=FILE, nargs=-1, required=True),
        click.option("--lights", type=JsonText(), help="3D kinds: [[x, y, z], ...], one for each image."),
        click.option("--surface", type=one_of(Surface), help="3D kinds: the image is this sort of map."),
        json_option,
        gallery_option,
        kind_option,
    ):
        command = decorate(command)
    return command


def _conclude(verdict: "Verdict", yes: str, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(verdict.json))
    else:
        score = "" if verdict.score is None else f" (score {verdict.score:.0f}; {verdict.threshold:.0f} is needed)"
        click.echo(
            " ".join(
                [f"{printable(yes) if verdict else 'No match'}{score}.", *(tip["message"] for tip in verdict.advice)]
            )
        )
    sys.exit(0 if verdict else 1)


@click.command()
@click.argument("subject_id")
@image_options
@click.option("--metadata", type=JsonText(), help="A JSON object to keep with the subject.")
@click.option("--new-hand", is_flag=True, help="The images need not match the subject's others.")
@click.option("--allow-duplicate", is_flag=True, help="Enroll even if the hand is known under another id.")
def enroll(subject_id: str, images: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Enroll a person from one or more images."""
    answer = connect().enroll(subject_id, *images, **options)
    qualities = ", ".join(str(sample["quality"]) for sample in answer.samples)
    similar = "".join(f" The hand resembles {one['subject_id']}'s." for one in answer.possible_duplicates)
    click.echo(
        json.dumps(answer.json)
        if as_json
        else printable(f"Enrolled {answer.subject_id} (quality {qualities}).{similar}")
    )


@click.command()
@click.argument("subject_id")
@image_options
@click.option("--far", type=float, help="Tighten the chance of accepting a stranger.")
def verify(subject_id: str, images: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Is this that person? Exits with 0 for a match and 1 for none."""
    _conclude(connect().verify(subject_id, *images, **options), "Match", as_json)


@click.command()
@image_options
@click.option("--top-k", default=5)
@click.option("--fpir", type=float, help="Tighten the chance of naming a stranger.")
def identify(images: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Who is this? Exits with 0 for a match and 1 for none."""
    answer = connect().identify(*images, **options)
    _conclude(answer, f"This is {answer.subject_id}", as_json)
