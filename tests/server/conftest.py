import pytest
from prefect.settings import temporary_settings

from assay.server.servers import stop_local, stop_temporary


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    """Shared, since making Prefect's database takes seconds."""
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture
def home(migrated_home, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(migrated_home))
    for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_LOGGING_LEVEL"):
        monkeypatch.delenv(name, raising=False)
    with temporary_settings({"home": migrated_home, "api.url": None}):
        yield migrated_home
        stop_local()
        stop_temporary()
