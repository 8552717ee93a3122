"""The operator's commands: serving, keys, backup and restore."""

import os
import sys
import threading
from pathlib import Path
from typing import Any
from uuid import UUID

import click

from handid.cli.common import FILE, NEW_FILE, data_dir_option, existing_service, one_of, print_table
from handid.names import Role


@click.command()
@data_dir_option
@click.option("--host", default="127.0.0.1")
@click.option("--port", type=click.IntRange(0, 65535), default=8000)
@click.option(
    "--certificate", type=FILE, help="A PEM certificate, to serve HTTPS. Phones give the camera only over HTTPS."
)
@click.option("--private-key", type=FILE, help="The certificate's key, if it is in a file of its own.")
@click.option("--worker/--no-worker", default=True, help="Run benchmarks in a child process.")
def serve(data_dir: Path | None, **options: Any) -> None:
    """Prepare all that is needed, and serve."""
    from handid import logs
    from handid.api import server
    from handid.settings import load_settings

    logs.configure(structured=True)
    server.serve(load_settings(data_dir=data_dir), **options)


@click.command()
@data_dir_option
@click.option("--attached", is_flag=True, hidden=True)
def worker(data_dir: Path | None, attached: bool) -> None:
    """Run queued benchmarks, apart from any server."""

    def exit_with_parent() -> None:
        sys.stdin.read()
        os._exit(0)

    os.nice(15)  # requests come first
    if attached:
        threading.Thread(target=exit_with_parent, daemon=True).start()
    from handid import logs
    from handid.service.worker import work_forever

    logs.configure(structured=True)
    with existing_service(data_dir) as context:
        work_forever(context)


@click.group()
def keys() -> None:
    """Manage API keys and the encryption key."""


@keys.command()
@data_dir_option
@click.option("--role", type=one_of(Role), required=True)
@click.option("--name", default="", help="Shown in the audit log.")
@click.option("--gallery", "galleries", multiple=True, help="Limit the key to this gallery; may be repeated.")
def create(data_dir: Path | None, role: Role, name: str, galleries: tuple[str, ...]) -> None:
    """Make an API key and print it, this once."""
    from handid.service.callers import OPERATOR
    from handid.service.keys import create_key

    with existing_service(data_dir) as context:
        click.echo(create_key(context, OPERATOR, name=name, role=role, galleries=list(galleries) or None)["key"])


@keys.command("list")
@data_dir_option
def list_all(data_dir: Path | None) -> None:
    """List the API keys."""
    from handid.service.keys import list_keys

    with existing_service(data_dir) as context:
        rows = [
            [
                str(key["id"]),
                key["name"],
                key["role"],
                ", ".join(key["galleries"] or ["all"]),
                "revoked" if key["revoked_at"] else "live",
            ]
            for key in list_keys(context)
        ]
    print_table([["Id", "Name", "Role", "Galleries", "State"], *rows])


@keys.command()
@data_dir_option
@click.argument("key_id", type=click.UUID)
def revoke(data_dir: Path | None, key_id: UUID) -> None:
    """Revoke an API key, on all servers at once."""
    from handid.service.callers import OPERATOR
    from handid.service.keys import revoke_key

    with existing_service(data_dir) as context:
        revoke_key(context, OPERATOR, key_id)


@keys.command()
def new_encryption_key() -> None:
    """Print a random key for HANDID_ENCRYPTION_KEY."""
    from handid.gallery.vault import new_key

    click.echo(new_key())


@keys.command()
@data_dir_option
def rotate_encryption_key(data_dir: Path | None) -> None:
    """Encrypt everything again under a new key.

    A key file gets a new first line. With HANDID_ENCRYPTION_KEY, first set it to NEW,OLD here and on every server.
    """
    from handid.gallery.rotation import rotate
    from handid.service.callers import OPERATOR, audited

    with existing_service(data_dir) as context, audited(context, OPERATOR, "rotate_encryption_key") as event:
        if context.vault.key_file:
            context.vault.add_key()
        count = rotate(context.engine, context.vault)
        with context.engine.begin() as connection:
            event.record(connection)
    click.echo(f"Encrypted {count} values under the new key. Keep a copy of it; older backups still need the old one.")


@click.command()
@data_dir_option
@click.argument("file", type=NEW_FILE)
def backup(data_dir: Path | None, file: Path) -> None:
    """Write the whole database to FILE. The server may keep running."""
    from handid.gallery.backup import back_up

    with existing_service(data_dir) as context:
        back_up(context.engine, file)
    key = context.vault.key_file or "HANDID_ENCRYPTION_KEY"
    click.echo(
        f"Wrote {file}. It cannot be restored without the encryption key in {key}: keep a copy of that elsewhere."
    )


@click.command()
@data_dir_option
@click.argument("file", type=FILE)
@click.option("--key-file", type=FILE, help="The encryption.key of the service that was backed up.")
def restore(data_dir: Path | None, file: Path, key_file: Path | None) -> None:
    """Fill an empty database from the backup FILE."""
    from handid.gallery import backup as backups
    from handid.gallery.database import open_database
    from handid.gallery.vault import Vault
    from handid.settings import load_settings

    settings = load_settings(data_dir=data_dir)
    with open_database(settings, share=False) as engine, file.open("rb") as content:
        vault = Vault(settings)
        if key_file:
            vault.adopt(key_file.read_text(errors="replace").split())
        backups.restore(engine, vault, content)
    click.echo("Restored. The API keys are those of the backup; `handid keys create --role admin` makes another.")
