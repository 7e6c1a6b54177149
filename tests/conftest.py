import warnings
from uuid import uuid4

import chromadb
import pytest
from hypothesis import HealthCheck, settings

from langchain_taoctx import Memory
from langchain_taoctx.core.text.counting import default_counter
from tests.servers import chroma_server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def count():
    """The default counter, chosen up front so that its one warning lands in no test."""
    with warnings.catch_warnings(action="ignore"):
        return default_counter()


@pytest.fixture
def memory(tmp_path):
    """An empty memory with the real default model in a real Chroma folder."""
    with Memory(tmp_path / "memory") as memory:
        yield memory


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    with chroma_server(tmp_path_factory.mktemp("server")) as (url, _):
        yield url


@pytest.fixture(params=["folder", "server"])
def location(request, tmp_path):
    """An empty database: a folder, and a client of a real server."""
    if request.param == "folder":
        return tmp_path / "database"
    client, name = chromadb.HttpClient(request.getfixturevalue("server_url")), uuid4().hex
    chromadb.AdminClient(client.get_settings()).create_database(name)
    client.set_database(name)
    return client
