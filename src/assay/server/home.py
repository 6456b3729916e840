"""Prefect's home folder, and whether the user has chosen an API.

Importing Prefect takes most of a second that a server could spend starting, so it is asked only when it may know more.
"""

import os
import sys
from pathlib import Path


def prefect_home() -> Path:
    if _prefect_may_know_more():
        from prefect.settings import get_current_settings

        return get_current_settings().home.absolute()
    return _home_from_environment()


def own_folder(home: Path) -> Path:
    """Where our servers keep their state and log. It holds a password, so only its owner may look inside."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / "assay").mkdir(mode=0o700, exist_ok=True)
    return home / "assay"


def configured_api() -> str | None:
    if not _prefect_may_know_more():
        return None
    from prefect.settings import get_current_settings

    return get_current_settings().api.url or None


def inside_users_flow() -> bool:
    if "prefect" not in sys.modules:
        return False
    from prefect.context import FlowRunContext, TaskRunContext

    return bool(FlowRunContext.get() or TaskRunContext.get())


def _home_from_environment() -> Path:
    return Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser().absolute()


def _prefect_may_know_more() -> bool:
    if "prefect" in sys.modules or os.environ.keys() & {"PREFECT_API_URL", "PREFECT_PROFILE", "PREFECT_PROFILES_PATH"}:
        return True
    if (_home_from_environment() / "profiles.toml").exists() or Path("prefect.toml").exists():
        return True
    mentions = {Path(".env"): b"prefect_", Path("pyproject.toml"): b"tool.prefect"}
    return any(path.is_file() and word in path.read_bytes().lower() for path, word in mentions.items())
