"""`handid demo`"""

import tempfile
from pathlib import Path

import click

PEOPLE = 5


@click.command()
def demo() -> None:
    """Enroll generated hands in a throw-away service, then verify, identify and turn a stranger away."""
    from handid.answers import Verdict
    from handid.client import Client
    from handid.errors import HandidError
    from handid.launching import LocalServer
    from handid.training.hands import jpeg, photograph

    def show(question: str, verdict: Verdict, right: bool, answer: str) -> None:
        click.echo(
            f"{question:<50} {answer if verdict else 'no match'} "
            f"(score {verdict.score:.0f}; {verdict.threshold:.0f} is needed)"
        )
        if not right:
            raise HandidError("That answer is wrong. `handid doctor` checks this installation.")

    click.echo("Starting a throw-away service. The first time, this fetches 36 MB of models.")
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalServer(Path(folder), "--no-worker") as server,
        Client(server.url, server.key, trust_env=False) as client,
    ):
        for number in range(1, PEOPLE + 1):
            enrolled = client.enroll(f"person-{number}", jpeg(photograph(number, 0)))
            click.echo(f"Enrolled person-{number} from a generated hand (quality {enrolled.samples[0]['quality']})")
        own = client.verify("person-1", jpeg(photograph(1, 1)))
        show("Verify person-1 with a new photo of their hand:", own, own.match, "match")
        other = client.verify("person-1", jpeg(photograph(2, 1)))
        show("Verify person-1 with the hand of person-2:", other, not other.match, "match")
        known = client.identify(jpeg(photograph(3, 1)))
        show("Identify a new photo of person-3:", known, known.subject_id == "person-3", str(known.subject_id))
        stranger = client.identify(jpeg(photograph(PEOPLE + 1, 0)))
        show("Identify a stranger:", stranger, not stranger.match, str(stranger.subject_id))
    click.echo("`handid serve` starts a service that keeps its data, with a console for your own camera.")
