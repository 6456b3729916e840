"""A Dask cluster whose workers need not reach the Prefect API."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from distributed import Client, WorkerPlugin, get_worker
from prefect.settings import get_current_settings, temporary_settings
from prefect_dask import DaskTaskRunner

from assay.core.errors import AssayError, InputError
from assay.core.hashing import digest
from assay.core.masking import describe
from assay.evals.usercode.functions import code_file_of
from assay.results.run_spec import RunSpec

CONNECT_SECONDS = 10


class DaskCluster(DaskTaskRunner):  # type: ignore[misc]
    """Tasks on workers that can't reach the API still run. They only leave no task records there."""

    def submit(self, *args: Any, **kwargs: Any) -> Any:
        # A task takes the settings along. The version check is the one request whose failure stops it.
        settings: dict[Any, Any] = {"client.server_version_check_enabled": False}
        if not (get_current_settings().api.url or "").startswith("https:"):
            settings["api.ssl_cert_file"] = None  # Opened even for plain HTTP, and it names a file on this machine.
        with temporary_settings(settings):
            return super().submit(*args, **kwargs)


class _Code(WorkerPlugin):  # type: ignore[misc]
    """As a plugin, it also reaches a worker that replaces a dead one."""

    def __init__(self, name: str, files: dict[str, bytes]) -> None:
        self.name, self.files = name, files

    def setup(self, worker: Any) -> None:
        for name, content in self.files.items():
            path = Path(worker.local_directory, self.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def send_code(address: str, run: RunSpec) -> tuple[int, str]:
    """Gives the number of workers, and the name under which they now have the eval's Python files."""
    files = _code_files(run)
    if outside := [name for name in files if Path(name).is_absolute() or ".." in Path(name).parts]:
        raise InputError(
            f"{outside[0]} is outside the eval's folder. Install it on the workers and name it as a module."
        )
    name = f"assay-code-{digest({name: content.hex() for name, content in files.items()})}"
    try:
        with Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
            client.register_plugin(_Code(name, files))
            return len(client.nthreads()), name
    except (OSError, ValueError) as error:
        raise AssayError(f"The Dask cluster at {address} has no worker to use ({describe(error)}). Check it.") from None


def _code_files(run: RunSpec) -> dict[str, bytes]:
    """The code files that the eval names, and those of its folder that they have imported so far."""
    names = {name for text in _texts_in(run.plan.config) if (name := code_file_of(text))}
    names |= run.file.sources.code
    paths = {name: Path(run.file.sources.locate(name)) for name in names}
    return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}


def _texts_in(config: object) -> Iterator[str]:
    if isinstance(config, str):
        yield config
    elif isinstance(config, dict | list):
        for part in config.values() if isinstance(config, dict) else config:
            yield from _texts_in(part)


def received_code(name: str) -> str:
    return str(Path(get_worker().local_directory, name))
