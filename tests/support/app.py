"""The web app, as the real command serves it."""

import json
import signal
import urllib.request
from http.cookiejar import CookieJar
from urllib.error import HTTPError
from urllib.parse import urlencode

from tests.support.s3 import free_port

PHONE = {"viewport": {"width": 390, "height": 700}}


class Served:
    """`assay ui` or `assay review`, on a port that stays the same when it is started again."""

    def __init__(self, project, *command):
        self.project, self.port, self.command = project, free_port(), command or ("ui",)
        self.origin = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.process = self.project.start(*self.command, "--json", "--port", self.port)
        said = json.loads(self.process.stdout.read())
        assert "url" in said, said
        self.url = said["url"]
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def stop(self, how=signal.SIGINT):
        """Gives what it printed."""
        if self.process.poll() is not None:
            return ""
        self.process.send_signal(how)
        return self.process.communicate(timeout=60)[1]

    def invite(self, name, *options):
        return self.project.cli("invite", name, *options, "--url", self.origin, "--json", code=0).json["url"]

    def client(self, link=None):
        return Client(self.origin, link)


class Client:
    def __init__(self, origin, link):
        self.origin = origin
        self._opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(CookieJar()))
        if link:
            self._opener.open(link.partition("#")[0])

    def ask(self, path, place=(), body=None, **headers):
        """The status and the text."""
        data = None if body is None else json.dumps(body).encode()
        headers = {name: value for name, value in ({"Origin": self.origin} | headers).items() if value}
        try:
            reply = self._opener.open(urllib.request.Request(f"{self.origin}{path}?{urlencode(place)}", data, headers))
        except HTTPError as error:
            reply = error
        return reply.status, reply.read().decode(errors="replace")

    def get(self, path, **place):
        status, text = self.ask(f"/api/{path}", place)
        assert status == 200, text
        return json.loads(text)

    def label(self, place, by, item, said, question=0):
        asked = item["questions"][question]
        label = {"by": by, "ref": item["ref"], "name": asked["name"], "question": asked["text"], "note": ""}
        return self.ask("/api/labels", place, label | {"said": said})[0]


def at(**place):
    return "#" + urlencode(place)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
