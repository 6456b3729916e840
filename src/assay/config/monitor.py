"""The `monitor` section of the eval file."""

from pydantic import Field

from assay.config.base import Config, Share, Texts


class MonitorConfig(Config):
    cron: str | None = Field(None, description='When runs are due, as in "0 6 * * *".')
    timezone: str = Field("UTC", description="Of the schedule, as in Europe/Copenhagen.")
    notify: Texts = Field([], description="Apprise URLs.")
    max_cost_ratio: float = Field(1.5, gt=1, description="Alert past this multiple of the usual cost per case.")
    max_latency_ratio: float = Field(2, gt=1, description="Alert past this multiple of the usual median latency.")
    max_errors: Share = Field(0.1, description="Alert at once when a larger share of the results is missing.")
    spot_check_days: int = Field(90, ge=1, description="Alert when people have not checked the judge for so long.")

    @property
    def schedule(self) -> str | None:
        return f"{self.cron} ({self.timezone})" if self.cron else None
