from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.core.errors import InputError
from assay.evals.loading import load_eval
from assay.production.monitoring.alerting import Recipient
from assay.production.monitoring.schedule import check_monitoring, schedule_gaps

START = datetime(2026, 3, 25, 6, tzinfo=UTC)


@pytest.mark.parametrize(
    ("monitor", "said"),
    [
        ({"cron": "daily"}, 'monitor.cron: "daily" names no time'),
        ({"cron": "0 0 6 * * *"}, "names no time"),
        ({"cron": "0 6 30 2 *"}, "names no time"),
        ({"timezone": "europe/copenhagn"}, "like Europe/Copenhagen"),
        ({"notify": "${NO_SUCH_URL}"}, "NO_SUCH_URL is not set"),
        ({"notify": ["json://127.0.0.1/a", "http://127.0.0.1/s3cr3t"]}, "entry 2 is not a URL"),
    ],
)
def test_a_wrong_setting_is_named(monitor, said, caplog):
    config = {"cases": "c.csv", "systems": {"a": {"model": "m"}}, "checks": {"same": {"type": "equals"}}}
    with pytest.raises(InputError) as refusal:
        check_monitoring(load_eval(config | {"monitor": monitor}))
    assert said in str(refusal.value) and "s3cr3t" not in str(refusal.value) + caplog.text


def test_users_text_in_a_notice_stays_text(webhook):
    text = "<!channel> <@U1> @everyone <a href='x'>a</a> [link](x) \x1b[2J"
    assert Recipient(webhook.address).send(text, text)
    for sent in (webhook.notices[0]["title"], webhook.notices[0]["message"]):
        assert "everyone" in sent and not any(live in sent for live in ("<", ">", "@everyone", "](", "\x1b"))


@given(st.sets(st.integers(1, 20)), st.integers(-4, 20 * 3600))
def test_gaps_hold_exactly_the_days_without_a_run(days, lateness):
    runs = [START + timedelta(days=day, seconds=lateness) for day in {0, *days}]
    gaps = schedule_gaps("0 6 * * *", "UTC", runs, START + timedelta(days=20, hours=21))
    due = {day: START + timedelta(days=day) for day in range(1, 21)}
    inside = {day for day, time in due.items() if any(a <= time and time + timedelta(hours=21) <= b for a, b in gaps)}
    assert inside == due.keys() - days


def test_summer_time_is_no_gap():
    runs = [START + timedelta(days=day, hours=-1 if day < 4 else -2) for day in range(8)]
    assert schedule_gaps("0 6 * * *", "Europe/Copenhagen", runs, runs[-1] + timedelta(hours=24, minutes=5)) == []
