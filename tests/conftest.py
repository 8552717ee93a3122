import os
import uuid
from pathlib import Path

import pytest
from driving import Api
from hypothesis import settings
from sqlalchemy import create_engine, text

from handid.gallery.embedded import embedded_database
from handid.launching import LocalServer
from handid.pipeline.recogniser import Recogniser
from handid.settings import load_settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
for name in ("HANDID_DATABASE_URL", "HANDID_ENCRYPTION_KEY", "HANDID_ADMIN_KEY", "HANDID_URL", "HANDID_API_KEY"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def recogniser():
    return Recogniser(load_settings().model_dir)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.exists():
        pytest.skip("the real images are not here")
    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    with LocalServer(tmp_path_factory.mktemp("shared server"), dataset_root=str(root)) as running:
        yield running


@pytest.fixture
def api(server):
    """An admin of the shared server, with a new gallery."""
    with Api(server, gallery=uuid.uuid4().hex) as client:
        client.post("/admin/galleries", json={"name": client.gallery}).raise_for_status()
        yield client


@pytest.fixture
def remote(server):
    """An environment in which commands talk to the shared server."""
    return os.environ | {"HANDID_URL": server.url, "HANDID_API_KEY": server.key}


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A PostgreSQL apart from any handid: Debian's where it is installed, else the bundled one."""
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    with embedded_database(tmp_path_factory.mktemp("postgres"), debian and debian.parent, share=False) as url:
        yield url


@pytest.fixture
def database_url(postgres):
    name, engine = f"test_{uuid.uuid4().hex}", create_engine(postgres, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
    engine.dispose()
    return postgres.set(database=name).render_as_string()
