import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Set before anything imports Prefect or boto: tests reach only loopback, and leave the user's home alone.
_home = tempfile.TemporaryDirectory(prefix="assay-tests-", ignore_cleanup_errors=True)
for _name in [
    name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "ASSAY_")) or name.endswith("_API_KEY")
]:
    if _name not in ("ASSAY_REFERENCE_DATA", "ASSAY_DEBUG"):
        del os.environ[_name]
os.environ |= {
    "PREFECT_HOME": _home.name,
    "XDG_CACHE_HOME": f"{_home.name}/cache",
    "XDG_CONFIG_HOME": f"{_home.name}/config",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "assay-tests",
    "AWS_SECRET_ACCESS_KEY": "assay-tests-secret-key",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_DEFAULT_REGION": "us-east-1",
    "NO_PROXY": "127.0.0.1,localhost",
    "ASSAY_USER": "tester",
}

from assay.server.servers import ensure_local, stop_local  # noqa: E402
from tests.support.endpoint import Endpoint  # noqa: E402
from tests.support.project import Project  # noqa: E402
from tests.support.s3 import S3Server  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def prefect_server():
    """A real Prefect server, which commands and `assay.run()` find through PREFECT_HOME."""
    yield ensure_local(idle_minutes=10)
    stop_local()


@pytest.fixture
def project(tmp_path, prefect_server):
    # It stops by itself while long tests run that don't use it.
    ensure_local(idle_minutes=10)
    return Project(tmp_path)


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """MinIO where it is installed, else moto."""
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The s3:// URI of a new bucket, with the environment set to reach it."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.url)
    return s3_server.new_bucket()


@pytest.fixture(scope="session")
def reference_data():
    if not os.environ.get("ASSAY_REFERENCE_DATA"):
        pytest.skip("ASSAY_REFERENCE_DATA is not set")
    return Path(os.environ["ASSAY_REFERENCE_DATA"]).absolute()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens an address or a file. A script error, a dialog or a request to anywhere else fails the test."""
    contexts, complaints = [], []

    def open_page(address, fragment="", *, beside=None, **options):
        url = address if isinstance(address, str) else address.as_uri()
        own = url.partition("/join/")[0]
        contexts.append(beside.context if beside else browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: complaints.append(dialog))
        page.on("console", lambda said: "Failed to load" in said.text or complaints.append(said.text))
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.goto(url + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not complaints
