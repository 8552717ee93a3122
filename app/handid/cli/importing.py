"""`handid import`"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from handid.cli.common import FILE_OR_FOLDER, gallery_option, json_option, kind_option, printable, progress_bar
from handid.cli.remote import connect


@click.command("import")
@click.argument("source", type=FILE_OR_FOLDER)
@kind_option
@gallery_option
@click.option("--new-hand", is_flag=True, help="A person's images may show both of their hands.")
@click.option("--allow-duplicate", is_flag=True, help="Enroll even hands that are known under another id.")
@click.option("--parallel", type=click.IntRange(1, 64), default=4, help="Requests at once.")
@json_option
def import_people(source: Path, as_json: bool, **options: Any) -> None:
    """Enroll everyone in SOURCE: a folder for each person, or a CSV file with the columns subject_id and image.

    Run it again to resume; nothing is stored twice. Exits with 1 if any image was refused.
    """
    from handid import bulk

    items, lights = bulk.read_items(source, options["kind"])
    with connect(retries=7) as client, progress_bar("Enrolling") as progress:
        summary = bulk.enroll_all(client, items, progress=progress, lights=lights, **options)
    lines = [f"Refused {one['image']} ({one['subject_id']}), {one['code']}: {one['detail']}" for one in summary.refused]
    lines += [
        f"Check {one['image']} ({one['subject_id']}): it resembles {one['resembles']}."
        for one in summary.possible_duplicates
    ]
    lines.append(
        f"{summary.enrolled} images enrolled, {summary.already_enrolled} enrolled before, "
        f"{len(summary.refused)} refused."
    )
    click.echo(json.dumps(asdict(summary)) if as_json else "\n".join(map(printable, lines)))
    sys.exit(1 if summary.refused else 0)
