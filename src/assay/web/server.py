"""The app's server. Only its own page, under its own name, and only someone with a valid link gets past the guard."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, Literal
from urllib.parse import urlsplit

import orjson
from aiohttp import web

from assay.core.errors import AssayError, InputError, StoreError
from assay.core.masking import describe, mask
from assay.evals.cases.attachments import PDF
from assay.report.page import asset, script, view_styles
from assay.web import evals, labelling, runs, traffic
from assay.web.invitations import Person, invited, own_key
from assay.web.library import Library
from assay.web.visit import Visit

USUAL_PORT = 8765
LARGE_RUN, MOST_READ_AHEAD = 100_000, 3
COOKIE_SECONDS = 90 * 86400
_LOOPBACK = {"127.0.0.1", "localhost", "::1"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
NO_LINK = "This needs a personal link, and yours is missing or no longer valid. Ask whoever runs assay for a new one."


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST"]
    path: str
    handle: Callable[[Visit], Any]
    needs: Literal["look", "label"] = "look"


STATIC: dict[str, tuple[str, Callable[[], str]]] = {
    "/": ("text/html", lambda: asset("web", "index.html")),
    "/app.js": ("text/javascript", lambda: script("web", "app.js")),
    "/app.css": ("text/css", lambda: view_styles() + asset("web", "app.css")),
}
ROUTES = [
    Route("GET", "/api/me", lambda visit: {"name": visit.person.name, "may_label": visit.person.role == "label"}),
    Route("GET", "/api/evals", evals.glance),
    Route("GET", "/api/eval", evals.one_eval),
    Route("GET", "/api/workflow", evals.workflow),
    Route("GET", "/api/runs", evals.run_choices),
    Route("GET", "/api/run", runs.one_run),
    Route("GET", "/api/trend", runs.trend),
    Route("GET", "/api/comparison", runs.comparison),
    Route("GET", "/api/board", runs.board),
    Route("GET", "/api/rows", runs.rows),
    Route("GET", "/api/search", runs.search),
    Route("GET", "/api/case", runs.case),
    Route("GET", "/api/case-history", runs.case_history),
    Route("GET", "/api/attachment", runs.attachment),
    Route("GET", "/api/days", traffic.days),
    Route("GET", "/api/requests", traffic.requests),
    Route("GET", "/api/request", traffic.request),
    Route("GET", "/api/review", labelling.review, "label"),
    Route("POST", "/api/labels", labelling.save_label, "label"),
    Route("POST", "/api/acknowledgements", evals.acknowledge_alert, "label"),
    Route("POST", "/api/cases", traffic.make_case, "label"),
]


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class App:
    """With an `owner`, it serves this machine alone. Without one, it serves only those who are invited."""

    library: Library
    owner: Person | None
    host: str = "127.0.0.1"
    # Where a proxy makes it public.
    url: str | None = None
    saved_labels: int = 0
    # Each as the person, the answer and the question.
    unsaved_labels: set[tuple[str, str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._own_key = self.owner and own_key(self.library.store, self.owner)
        self._names = {*_LOOPBACK, self.host.lower(), *([] if self.owner else [socket.gethostname().lower()])}
        self._names |= {str(urlsplit(self.url).hostname)} if self.url else set()
        self._cookie = "assay"

    def _person(self, key: str) -> Person:
        if (
            self.owner
            and self._own_key
            and secrets.compare_digest(key.encode(errors="replace"), self._own_key.encode())
        ):
            return self.owner
        if key and (person := invited(self.library.store, key)):
            return person
        raise Refused(403, NO_LINK)

    def _require_own_site(self, request: web.Request) -> None:
        """Another site's name can be made to resolve to this machine, and any site can post a form here."""
        reached = request.transport and request.transport.get_extra_info("sockname")[0]
        try:
            name = urlsplit(f"//{request.headers.get('Host', '')}").hostname
        except ValueError:
            name = None
        if not name or name not in {*self._names, reached}:
            raise Refused(
                403, "The app is not served under this name. Start it with --url and the address that people use."
            )
        origins = (f"http://{request.host}", self.url)
        is_foreign = request.path.startswith("/api/") and request.headers.get("Sec-Fetch-Site") in (
            "cross-site",
            "same-site",
        )
        if is_foreign or (request.method not in ("GET", "HEAD") and request.headers.get("Origin", "") not in origins):
            raise Refused(403, "Only the app's own page may do this.")

    async def _respond(self, request: web.Request) -> web.Response:
        self._require_own_site(request)
        if request.method == "GET" and request.path in STATIC:
            kind, text = STATIC[request.path]
            return web.Response(text=text(), content_type=kind)
        if request.method == "GET" and request.path.startswith("/join/"):
            await asyncio.to_thread(self._person, key := request.path.removeprefix("/join/"))
            # The key leaves the address, so that people can send each other any other.
            response = web.Response(status=303, headers={"Location": "/"})
            is_tls = bool(self.url and self.url.startswith("https:"))
            response.set_cookie(self._cookie, key, max_age=COOKIE_SECONDS, httponly=True, samesite="Lax", secure=is_tls)
            return response
        person = await asyncio.to_thread(self._person, request.cookies.get(self._cookie, ""))
        route = next((each for each in ROUTES if (each.method, each.path) == (request.method, request.path)), None)
        if not route:
            raise Refused(404, "There is nothing at this address.")
        if route.needs == "label" and person.role != "label":
            raise Refused(403, "Your link is for looking only. Ask for one that allows labelling.")
        return await asyncio.to_thread(
            self._run, route, Visit(self.library, person, request.query, await request.read())
        )

    def _run(self, route: Route, visit: Visit) -> web.Response:
        if route.handle is labelling.save_label:
            form = visit.form(labelling.NewLabel)
            self.unsaved_labels.add(label := (form.by, form.ref, form.name))
        result = route.handle(visit)
        if route.handle is labelling.save_label:
            self.unsaved_labels.discard(label)
            self.saved_labels += 1
        return result if isinstance(result, web.Response) else _json(result)

    async def handle(self, request: web.Request) -> web.Response:
        try:
            response = await self._respond(request)
        except Refused as refusal:
            is_page = not request.path.startswith("/api/")
            response = (
                web.Response(text=str(refusal), status=refusal.status)
                if is_page
                else _error(refusal.status, str(refusal))
            )
        except AssayError as error:
            response = _error(503 if isinstance(error, StoreError) else 400, str(error))
        except web.HTTPRequestEntityTooLarge:
            response = _error(413, "That is too long. Shorten it.")
        except Exception as error:
            # Only on the server's terminal, since it could quote hidden text.
            logging.getLogger(__name__).error("Internal fault in %s: %s", request.path[:40], describe(error))
            response = _error(500, "Something went wrong in assay. The terminal that runs it says what.")
        response.headers.update(_HEADERS)
        # A browser's PDF viewer doesn't start under that policy.
        if response.content_type == PDF:
            del response.headers["Content-Security-Policy"]
        return response

    @asynccontextmanager
    async def serving(self, port: int | None) -> AsyncIterator[str]:
        """Gives its address, with the owner's key where there is one. Without a port, the usual or a free one."""
        application = web.Application()
        application.router.add_route("*", r"/{path:[\s\S]*}", self.handle)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=10)
        await runner.setup()
        try:
            await self._listen(runner, [USUAL_PORT, *[0] * bool(self.owner)] if port is None else [port])
            port = runner.addresses[0][1]
            # A browser sends a host's cookies to all its ports.
            self._cookie = f"assay-{port}"
            warming = asyncio.create_task(asyncio.to_thread(self._warm_up))
            yield f"{self.url or local_url(self.host, port)}/{f'join/{self._own_key}' if self.owner else ''}"
            warming.cancel()
        finally:
            await runner.cleanup()

    async def _listen(self, runner: web.AppRunner, ports: list[int]) -> None:
        for port in ports:
            try:
                return await web.TCPSite(runner, self.host, port).start()
            except OSError as error:
                cause = error.strerror
        raise InputError(f"{self.host}, port {ports[0]}, can't be used ({cause}). Give another with --host or --port.")

    def _warm_up(self) -> None:
        """Reads ahead what the latest run of each eval needs, where it is large enough to keep someone waiting."""
        with suppress(AssayError):
            latest = {point.eval: point for point in self.library.points()}.values()
            for point in [point for point in latest if point.answers > LARGE_RUN][-MOST_READ_AHEAD:]:
                visit = Visit(self.library, Person("", "look"), {"run": point.run_id}, b"")
                runs.board(visit)
                # A run without criteria has nothing to label.
                with suppress(InputError):
                    labelling.review_of_run(visit, point.run_id)


def is_loopback(host: str) -> bool:
    return host.lower() in _LOOPBACK


def local_url(host: str, port: int) -> str:
    with suppress(ValueError):
        address = ip_address(host)
        host = socket.gethostname() if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    return f"http://{host}:{port}"


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(text=mask(orjson.dumps(value).decode()), status=status, content_type="application/json")


def _error(status: int, message: str) -> web.Response:
    return _json({"error": message}, status)
