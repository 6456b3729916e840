"""An S3 server behind a proxy that loses a reply, or denies what it seems to grant."""

import asyncio
import re
import threading

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from assay.store.store import Store
from assay.store.tables import RUNS
from tests.support.project import numbered_cases
from tests.support.s3 import free_port
from tests.support.scripted import CHECKS


@pytest.fixture
def proxy(s3_server):
    """Its `meddle(request, body, forward)` gives the response."""

    async def handle(request):
        if "Expect" in request.headers:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await request.read()

        async def forward():
            url = URL(s3_server.url + request.raw_path, encoded=True)
            async with (
                aiohttp.ClientSession(auto_decompress=False) as session,
                session.request(request.method, url, headers=request.headers, data=body or None) as reply,
            ):
                headers = {name: value for name, value in reply.headers.items() if name != "Transfer-Encoding"}
                return web.Response(status=reply.status, headers=headers, body=await reply.read())

        return await handle.meddle(request, body, forward)

    async def start():
        runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.05)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        return runner

    port, loop = free_port(), asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    handle.environment = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    yield handle
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)


@pytest.fixture
def on_s3(project, bucket, endpoint):
    project.store = f"{bucket}/results"
    project.eval(numbered_cases(2), systems={"app": endpoint.model()}, checks=CHECKS)
    return project


@pytest.mark.slow
def test_a_run_knows_its_own_write_when_the_reply_is_lost(on_s3, proxy):
    lost = set()

    async def lose_each_first_reply(request, body, forward):
        reply = await forward()
        if "If-None-Match" in request.headers and "/receipts/" not in request.path and request.path not in lost:
            lost.add(request.path)
            request.transport.abort()
        return reply

    proxy.meddle = lose_each_first_reply
    assert on_s3.gate(env=proxy.environment, code=0).json["verdict"] == "ungated"
    assert any("/lease/" in path for path in lost)


def test_a_purge_that_is_denied_key_by_key_fails_and_names_a_file(on_s3, proxy):
    async def deny_deleting(request, body, forward):
        if "delete" not in request.query:
            return await forward()
        denied = "".join(
            f"<Error>{key}<Code>AccessDenied</Code></Error>" for key in re.findall("<Key>.*?</Key>", body.decode())
        )
        return web.Response(text=f"<DeleteResult>{denied}</DeleteResult>", content_type="application/xml")

    proxy.meddle = deny_deleting
    run_id = on_s3.run().run_id
    denied = on_s3.cli("purge", run_id, "--yes", env=proxy.environment, code=3)
    assert f"/run={run_id}/" in denied.err and "AccessDenied" in denied.err and "Deleted" not in denied.out
    assert "Deleted 4 files" in on_s3.cli("purge", run_id, "--yes", code=0).out


@pytest.mark.slow
def test_a_query_makes_about_one_request_for_each_file(on_s3, proxy):
    requests = []

    async def count(request, body, forward):
        requests.append(request.path)
        return await forward()

    proxy.meddle = count
    on_s3.run()
    store = Store(on_s3.store)
    (key,) = store.files(RUNS)
    content = store.objects.read(key)
    for number in range(199):
        store.objects.write(key.replace(".parquet", f"-{number}.parquet"), content)
    for query in ("select count(*) as n from runs", "select count(verdict) as n from runs where eval <> ''"):
        requests.clear()
        assert "200" in on_s3.cli("sql", query, env=proxy.environment, code=0).out
        assert len(requests) <= 210
