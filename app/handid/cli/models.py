"""`handid models` and `handid doctor`"""

import sys
from pathlib import Path

import click

from handid.cli.common import (
    FOLDER,
    data_dir_option,
    existing_service,
    kind_option,
    local_recogniser,
    print_table,
    progress_bar,
)
from handid.names import Kind

out_option = click.option("--out", type=FOLDER, default="models", help="The models folder of a checkout.")


@click.group()
def models() -> None:
    """Fetch, fit and rebuild the models."""


@models.command()
def fetch() -> None:
    """Fetch the hand landmark models now, as for a machine that will be offline."""
    from handid.capture import landmark_models
    from handid.settings import load_settings

    for path in landmark_models.ensure(load_settings().model_dir).values():
        click.echo(path)


@models.command("list")
def list_all() -> None:
    """Show each kind's model version, and what it was calibrated on."""
    rows = [
        [kind, one.model_version, ", ".join(one.calibration.sets)] for kind, one in local_recogniser().matchers.items()
    ]
    print_table([["Kind", "Model version", "Calibrated on"], *rows])


@models.command()
@click.argument("dataset", type=FOLDER)
@kind_option
def fit(dataset: Path, kind: Kind) -> None:
    """Refit whitening, mean maps and calibration to your own camera, as a new model version.

    DATASET holds a folder for each of 30 or more hands. Servers use the result from their next start.
    """
    from dataclasses import replace

    from handid.evaluation import benchmark, files, fitting
    from handid.evaluation.options import Options
    from handid.settings import load_settings

    loaded = benchmark.load(files.in_folder(dataset), Options(kind=kind))
    fitted = fitting.fit_to_camera(local_recogniser(), kind, loaded)
    path = replace(fitted, calibration=replace(fitted.calibration, sets=[dataset.resolve().name])).save(
        load_settings().model_dir
    )
    click.echo(f"Wrote model version {fitted.model_version} to {path}. Delete that file to go back to the shipped one.")


@models.command()
@data_dir_option
def reencode(data_dir: Path | None) -> None:
    """Encode stored samples for this model version while the old one keeps serving. Run it again to resume."""
    from handid.service.upgrades import reencode as encode_again

    with existing_service(data_dir) as context, progress_bar("Re-encoding") as progress:
        click.echo(f"Re-encoded {encode_again(context, progress, threads=context.settings.threads)} samples.")


@models.command()
@click.argument("what", type=click.Choice(["encoders", "segmenter"]))
@out_option
def build(what: str, out: Path) -> None:
    """For maintainers: fit and export shipped graphs from generated images. Needs torch."""
    from handid import logs
    from handid.training import build as builder

    logs.configure(structured=False)
    (builder.build_encoders if what == "encoders" else builder.build_segmenter)(out)


@models.command()
@click.argument("datasets", type=FOLDER, nargs=-1)
@kind_option
@out_option
def calibrate(datasets: tuple[Path, ...], kind: Kind, out: Path) -> None:
    """For maintainers: take a kind's shipped calibration from real data sets."""
    from handid.training.calibrate import write_calibration

    write_calibration(local_recogniser(), out, kind, datasets)


@models.command()
@click.argument("datasets", type=FOLDER, nargs=-1, required=True)
@out_option
def hand_means(datasets: tuple[Path, ...], out: Path) -> None:
    """For maintainers: take the lines that all palms share from sets of whole hands. Calibrate `hand` afterwards."""
    from handid.training.calibrate import write_hand_means

    write_hand_means(local_recogniser(), out, datasets)


@models.command()
@click.option("--palms", type=FOLDER, multiple=True, required=True)
@click.option("--backs", type=FOLDER, multiple=True, required=True)
@out_option
def palm_pattern(palms: tuple[Path, ...], backs: tuple[Path, ...], out: Path) -> None:
    """For maintainers: take the mean pattern that tells a palm from a back."""
    from handid.training.calibrate import write_palm_pattern

    write_palm_pattern(local_recogniser(), out, palms, backs)


@click.command()
def doctor() -> None:
    """Show where the models run, check a GPU's results against the CPU's, and time each stage."""
    from handid import checkup

    findings, healthy = checkup.run()
    print_table([["Check", "Result"], *findings])
    sys.exit(0 if healthy else 1)
