"""`assay ui` and `assay invite`."""

import asyncio
import os
import shlex
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import click

from assay.cli.output import Output, with_output
from assay.cli.run import is_interactive
from assay.core.errors import InputError
from assay.report.document import table
from assay.store.store import current_user
from assay.web import invitations
from assay.web.invitations import Person
from assay.web.library import CachingStore, Library
from assay.web.server import USUAL_PORT, App, is_loopback, local_url


def _origin(_context: click.Context, _option: click.Parameter, url: str | None) -> str | None:
    if url is None:
        return None
    parts = urlsplit(url.lower())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or parts.query:
        raise click.BadParameter("write it as https://assay.example.com, without a path.")
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")


port_option = click.option("--port", type=click.IntRange(0, 65535), metavar="N", help=f"The port. [{USUAL_PORT}]")


@click.command()
@click.argument("eval_paths", metavar="[EVAL]...", nargs=-1)
@click.option("--host", default="127.0.0.1", metavar="H", help="Listen here, for colleagues with an invitation.")
@port_option
@click.option("--url", callback=_origin, metavar="URL", help="The address that people use, as behind a TLS proxy.")
@with_output
def ui(output: Output, eval_paths: tuple[str, ...], host: str, port: int | None, url: str | None) -> None:
    """Browse runs, compare them, label answers and see alerts in a web app, until Ctrl-C.

    It finds each eval's file where its latest run had it. Name the file if it is elsewhere, or has had no run.
    """
    store, is_shared = CachingStore(output.store_uri), bool(url) or not is_loopback(host)
    if is_shared and not invitations.invitations(store).height:
        raise InputError(
            "Other computers get in only with a personal link, and this store has none. "
            f"Make one first, for yourself too: assay invite NAME --label{store.option}"
        )
    library = Library(store, list(map(os.path.abspath, eval_paths)))
    app = App(library, None if is_shared else Person(current_user(), "label"), host, url)

    def announce(address: str) -> None:
        how = "Each person opens the link that `assay invite` gave them." if is_shared else "This link is yours alone."
        plain = ["! Without TLS, anyone on this network can read the links and the answers."]
        warning = plain * (is_shared and not address.startswith("https:"))
        output.result({"url": address}, ["assay is at", f"  {address}", f"{how} Ctrl-C stops.", *warning])

    serve_app(app, port, announce)


def serve_app(app: App, port: int | None, announce: Callable[[str], None], fragment: str = "") -> None:
    """Until Ctrl-C. `fragment` names the screen to open."""

    async def serve() -> None:
        async with app.serving(port) as address:
            announce(address + fragment)
            if is_interactive() and app.owner:
                await asyncio.to_thread(webbrowser.open, address + fragment)
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())


@click.command()
@click.argument("name", required=False)
@click.option("--label", "may_label", is_flag=True, help="Also allow labelling, acknowledging alerts and adding cases.")
@click.option("--url", callback=_origin, metavar="URL", help=f"Where the app is. [this machine, port {USUAL_PORT}]")
@click.option("--revoke", is_flag=True, help="End NAME's invitation at once.")
@with_output
def invite(output: Output, name: str | None, may_label: bool, url: str | None, revoke: bool) -> None:
    """Make NAME a personal link to the web app. It replaces any that they had. Without NAME, list who has one."""
    store = output.store
    if name is None:
        if may_label or revoke:
            raise click.UsageError("Give the person's NAME.")
        rows = invitations.invitations(store).drop("key_hash").to_dicts()
        shown = [[row["name"], row["role"], f"{row['at'].astimezone():%Y-%m-%d}", row["by"]] for row in rows]
        output.result(
            {"invitations": rows}, table([["name", "may", "since", "by"], *shown]) if rows else ["Nobody is invited."]
        )
        return
    name = " ".join(name.split())
    if revoke:
        invitations.revoke(store, name)
        output.result({"revoked": name}, [f"{name}'s link no longer works."])
        return
    role: invitations.Role = "label" if may_label else "look"
    link = f"{url or local_url('0.0.0.0', USUAL_PORT)}/join/{invitations.invite(store, name, role)}"
    lines = [
        f"{name} may {'look and label' if may_label else 'look'} with this link. It is shown only now.",
        f"  {link}",
        f"To end it: assay invite {shlex.quote(name)} --revoke{store.option}",
    ]
    output.result({"name": name, "role": role, "url": link}, lines)
