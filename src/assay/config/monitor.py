"""The `monitor` section of the eval file."""

from pydantic import Field

from assay.config.base import Config, Texts


class MonitorConfig(Config):
    cron: str | None = None
    timezone: str = "UTC"
    notify: Texts = Field([], description="Apprise URLs.")
