"""A Dask cluster whose workers need not reach the Prefect API."""

from typing import Any

from prefect.settings import get_current_settings, temporary_settings
from prefect_dask import DaskTaskRunner


class DaskCluster(DaskTaskRunner):  # type: ignore[misc]
    """Tasks on workers that can't reach the API still run. They only leave no task records there."""

    def submit(self, *args: Any, **kwargs: Any) -> Any:
        # A task takes the settings along. The version check is the one request whose failure stops it.
        settings: dict[Any, Any] = {"client.server_version_check_enabled": False}
        if not (get_current_settings().api.url or "").startswith("https:"):
            settings["api.ssl_cert_file"] = None  # Opened even for plain HTTP, and it names a file on this machine.
        with temporary_settings(settings):
            return super().submit(*args, **kwargs)
