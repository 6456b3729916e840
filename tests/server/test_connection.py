import asyncio
import os
import socket
import stat
import time

import httpx
import psutil
import pytest
from prefect import flow
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings, temporary_settings

from assay.core.errors import AssayError, InputError
from assay.server import supervision
from assay.server.connection import connect
from assay.server.servers import ensure_local, find_local, state_file, stop_local
from tests.server.sample_flows import broken, echo, total


def run(start, **options):
    with connect() as connection:
        return connection.run(start, **options)


async def api_url():
    return get_current_settings().api.url


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.mark.slow
def test_the_local_server_is_private_and_serves_every_kind_of_caller(home, closed_port, monkeypatch):
    said = []
    for _ in range(2):
        with connect(keep_server=True, say=said.append) as connection:
            assert connection.run(lambda: total(3)) == 3
    server = find_local()
    assert len(said) == 1 and "assay serve --stop" in said[0]
    assert stat.S_IMODE(state_file(home).stat().st_mode) == 0o600
    assert httpx.get(f"{server.url}/hello", trust_env=False).status_code == 401
    assert "<html" in httpx.get(server.url.removesuffix("api"), trust_env=False).text
    assert run(api_url) == server.url
    assert get_current_settings().api.url is None and "PREFECT_API_URL" not in os.environ

    error = InputError("as it is")
    with pytest.raises(InputError) as raised:
        run(lambda: broken(error))
    assert raised.value is error

    async def notebook_cell():
        return run(lambda: total(4))

    assert asyncio.run(notebook_cell()) == 6

    @flow
    async def is_subflow():
        return FlowRunContext.get().flow_run.parent_task_run_id is not None

    @flow
    def users_sync_flow():
        return run(is_subflow)

    @flow
    async def users_async_flow():
        return run(is_subflow)

    assert run(lambda: asyncio.to_thread(users_sync_flow))
    assert run(users_async_flow)

    with temporary_settings({"api.url": server.url}), pytest.raises(AssayError, match="PREFECT_API_AUTH_STRING"):
        run(api_url)

    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "example.test")
    assert run(lambda: total(3)) == 3
    assert os.environ["no_proxy"] == "example.test"

    assert stop_local() and not server.process()
    assert not stop_local()


@pytest.mark.slow
def test_the_local_server_idles_out_but_not_under_a_flow_or_once_taken_over(home):
    server = ensure_local(idle_minutes=None)

    @flow
    async def slow():
        assert ensure_local(idle_minutes=2.5 / 60).pid == server.pid
        await asyncio.sleep(4)
        return find_local()

    assert run(slow).pid == server.pid
    ensure_local(idle_minutes=None)
    time.sleep(4)
    assert server.process()

    process = server.process()
    ensure_local(idle_minutes=0)
    process.wait(30)
    assert find_local() is None


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["result", None])
def test_a_server_that_dies_does_not_hold_up_the_run(home, monkeypatch, stored):
    monkeypatch.setattr(supervision, "OUTAGE_SECONDS", 3)
    server, done = ensure_local(idle_minutes=1), []

    @flow
    async def outlives_server():
        server.process().kill()
        done.extend([await echo(number) for number in range(20)])

    if stored:
        assert run(outlives_server, finished=lambda: stored if done else None) == stored
    else:
        with pytest.raises(AssayError, match="stopped answering"):
            run(outlives_server)
    assert done == list(range(20))


def test_an_unreachable_api_is_named_without_its_password(home, closed_port):
    with temporary_settings({"api.url": f"http://me:secret@127.0.0.1:{closed_port}/api"}):
        with pytest.raises(AssayError, match=rf"http://127.0.0.1:{closed_port}/api .*PREFECT_API_URL") as raised:
            run(api_url)
        assert "secret" not in str(raised.value)


@pytest.mark.slow
def test_a_temporary_server_stays_only_once_it_is_used(home):
    before = set(psutil.Process().children())
    with pytest.raises(InputError), connect():
        assert len(set(psutil.Process().children()) - before) == 1
        raise InputError("bad eval")
    assert set(psutil.Process().children()) <= before

    assert run(api_url) == run(api_url)
