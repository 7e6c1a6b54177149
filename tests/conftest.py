import warnings

import pytest
from hypothesis import HealthCheck, settings

from langchain_taoctx import Memory
from langchain_taoctx.core.text.counting import default_counter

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
