"""The review page's server. Only this machine reaches it, only with the token, and only its own page may write."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from assay.calibration.labels import LONGEST_NOTE, Label
from assay.calibration.review import Item, Review
from assay.core.errors import AssayError, InputError, StoreError
from assay.evals.cases.attachments import PDF

_ASSETS = {
    "": ("page.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    "page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Label(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    key: str
    criterion: str
    verdict: bool | int | None
    note: str = Field("", max_length=LONGEST_NOTE)


class _Page:
    def __init__(self, review: Review, items: list[Item]) -> None:
        self.token = secrets.token_urlsafe(24)
        self._review, self._items = review, {item.key: item for item in items}
        self._given = review.given(items, review.by)
        self._attachments = {each.sha256: each for item in items for each in item.case.attachments}
        self._saving = asyncio.Lock()

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site's name can be made to resolve to this machine, and any site can post a form here.
        is_local = request.host.rsplit(":", 1)[0] in ("127.0.0.1", "localhost")
        is_own = request.method == "GET" or request.headers.get("Origin") == f"http://{request.host}"
        token = request.raw_path.split("/")[1].encode(errors="replace")
        if is_local and is_own and secrets.compare_digest(token, self.token.encode()):
            response = await handler(request)
        else:
            response = web.Response(status=403, text="Open the address that `assay review` printed last.")
        response.headers.update(_HEADERS)
        # A browser's PDF viewer doesn't start under that policy.
        if response.content_type == PDF:
            del response.headers["Content-Security-Policy"]
        return response

    async def asset(self, request: web.Request) -> web.Response:
        if request.match_info["name"] not in _ASSETS:
            raise web.HTTPNotFound
        name, kind = _ASSETS[request.match_info["name"]]
        return web.Response(
            body=(files("assay.web") / "assets" / name).read_bytes(), content_type=kind, charset="utf-8"
        )

    async def answers(self, request: web.Request) -> web.Response:
        """Nothing here tells the system, the checks' results or the judge's verdict."""
        answers = [
            {
                "key": item.key,
                "material": item.material,
                "attachments": [
                    each.model_dump(include={"name", "media_type", "sha256"}) for each in item.case.attachments
                ],
                "questions": [
                    {"name": name, "text": text, "grades": item.grades(name), "verdict": given.said, "note": given.note}
                    for name, text in item.questions.items()
                    for given in [self._given.get((item.key, name), Label(None))]
                ],
            }
            for item in self._items.values()
        ]
        return web.json_response({"eval": self._review.file.eval.name, "by": self._review.by, "answers": answers})

    async def attachment(self, request: web.Request) -> web.Response:
        if not (attachment := self._attachments.get(request.match_info["hash"])):
            raise web.HTTPNotFound
        try:
            return web.Response(body=await asyncio.to_thread(attachment.read), content_type=attachment.media_type)
        except AssayError as error:
            return web.Response(status=404, text=str(error))

    async def label(self, request: web.Request) -> web.Response:
        try:
            label = _Label.model_validate_json(await request.read())
        except ValidationError:
            return web.Response(status=400, text="This is not a label.")
        item = self._items.get(label.key)
        if not item or label.criterion not in item.questions:
            return web.Response(status=400, text="This review has no such answer or question. Reload the page.")
        try:
            given = item.label(label.criterion, label.verdict, self._review.by, label.note)
        except ValueError as error:
            return web.Response(status=400, text=f"{error}. Reload the page.")
        async with self._saving:
            try:
                await asyncio.to_thread(self._review.save, [(item, label.criterion, given)])
            except StoreError as error:
                return web.Response(status=503, text=str(error))
            self._given[label.key, label.criterion] = given
        return web.Response(status=204)


@asynccontextmanager
async def serving(review: Review, items: list[Item], port: int) -> AsyncIterator[str]:
    """Gives the page's address."""
    page = _Page(review, items)
    app = web.Application(middlewares=[page.guard])
    app.router.add_get("/{token}/answers", page.answers)
    app.router.add_get("/{token}/attachments/{hash}", page.attachment)
    app.router.add_post("/{token}/labels", page.label)
    app.router.add_get("/{token}/{name:[^/]*}", page.asset)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=10)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise InputError(
                f"Port {port} can't be used ({error.strerror}). Give another, or leave out --port."
            ) from None
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/{page.token}/"
    finally:
        await runner.cleanup()
