"""The command line. Commands import what they need when they run, so that --help is instant."""

import signal
import sys

import click

from handid.cli import benchmark, demo, importing, models, operating, remote
from handid.errors import HandidError, ImageRefused

FAULT, REFUSED_IMAGE = 2, 3


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="handid")
def handid() -> None:
    """Enroll, verify and identify people from a photo of a palm or a knuckle."""


for command in (
    operating.serve, operating.worker, operating.keys, operating.backup, operating.restore, demo.demo,
    remote.enroll, remote.verify, remote.identify, importing.import_people, benchmark.benchmark,
    models.models, models.doctor,
):  # fmt: skip
    handid.add_command(command)


def main() -> None:
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            # As an exception, so that the embedded database is stopped on the way out.
            signal.signal(stop, lambda number, frame: sys.exit(0 if "serve" in sys.argv[1:2] else 128 + number))
    try:
        handid()
    except HandidError as error:
        remote.report_error(error)
        sys.exit(REFUSED_IMAGE if isinstance(error, ImageRefused) else FAULT)
    except OSError as error:
        click.echo(f"handid: {error}", err=True)
        sys.exit(FAULT)
