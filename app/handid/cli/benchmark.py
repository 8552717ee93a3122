"""`handid benchmark`"""

import json
from pathlib import Path
from typing import Any

import click

from handid import names
from handid.cli.common import (
    FILE,
    FILE_OR_FOLDER,
    NEW_FILE,
    json_option,
    kind_option,
    local_recogniser,
    one_of,
    print_table,
    printable,
    progress_bar,
)

MOST_LISTED = 10


@click.command()
@click.argument("dataset", type=FILE_OR_FOLDER)
@kind_option
@click.option(
    "--method", type=one_of(names.Method), multiple=True, default=["handid"], help="Repeat it to compare methods."
)
@click.option("--protocol", type=one_of(names.Protocol), default="one-shot")
@click.option("--shots", type=click.IntRange(1, 100), default=3, help="Images enrolled for each identity under n-shot.")
@click.option("--manifest", type=FILE, help="A CSV file with the columns image, identity and, optionally, session.")
@click.option("--pattern", help="tongji, iitd, casia, polyu-fkp, or a file name like {identity}_*.jpg.")
@click.option("--identities", type=click.IntRange(2), help="Use only the first so many.")
@click.option(
    "--segmentation", type=one_of(names.Segmentation), help="[default: contour for pcanet-paper, else landmarks]"
)
@click.option("--fusion", type=one_of(names.Fusion), default="features", help="pcanet-paper's headline fusion.")
@click.option("--epochs", type=click.IntRange(1, 1000), default=40, help="Of fknet-paper's training.")
@click.option("--alignment/--no-alignment", default=True, help="fknet-paper's alignment.")
@click.option("--multiscale/--no-multiscale", default=True, help="fknet-paper's stack of three scales.")
@json_option
@click.option("--scores", type=NEW_FILE, help="Write the first method's raw scores to this .npz file.")
@click.option("--report", type=NEW_FILE, help="Write a report with plots to this HTML file.")
def benchmark(
    dataset: Path, manifest: Path | None, as_json: bool, scores: Path | None, report: Path | None, **chosen: Any
) -> None:
    """Measure error rates on a labelled folder, or on the images that a CSV manifest lists. Needs no server."""
    from handid.evaluation import benchmark as library
    from handid.evaluation import files
    from handid.evaluation import report as reports
    from handid.evaluation.options import Options

    for output in filter(None, (scores, report)):
        output.parent.mkdir(parents=True, exist_ok=True)  # now, rather than failing after the work
    if dataset.is_file():
        dataset, manifest = dataset.parent, dataset
    options = Options(**chosen)
    loaded = library.load(files.in_folder(dataset), options, manifest.read_bytes() if manifest else None)
    with progress_bar("Measuring") as progress:
        outcome = library.run(local_recogniser(), loaded, options, progress)
    if scores:
        with scores.open("wb") as file:
            library.save_scores(outcome.trial, file)
    if report:
        report.write_text(reports.as_html(outcome.figures, dataset.resolve().name), encoding="utf-8", errors="replace")
    if as_json:
        click.echo(json.dumps(outcome.figures))
        return
    for table in filter(None, (reports.main_table(outcome.figures), reports.region_table(outcome.figures))):
        print_table(table)
    for heading, items in reports.findings(outcome.figures).items():
        more = [f"and {len(items) - MOST_LISTED} more; --report and --json list them all"] * (len(items) > MOST_LISTED)
        click.echo("\n  ".join([f"{heading} ({len(items)}):", *map(printable, items[:MOST_LISTED]), *more]))
