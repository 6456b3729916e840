"""Sending a notice through Apprise. A recipient's URL is a secret, so it goes by its place in `notify`."""

import logging
import re
import time

from assay.report.lines import inert

PAUSES_BETWEEN_TRIES = (0.5, 2)
SEND_SECONDS = 20

# Apprise escapes text for HTML and Markdown, but chat services find mentions and links in plain text too.
_BRACKETS = str.maketrans("<>", "‹›")
_LIVE_SPOT = re.compile(r"(?<=@)(?=[\w&!])|(?<=\])(?=\()")


def defused(text: str) -> str:
    return _LIVE_SPOT.sub("\u200b", inert(text).translate(_BRACKETS))


class Recipient:
    def __init__(self, url: str) -> None:
        import apprise

        # Its log lines may quote the URL.
        logging.getLogger("apprise").propagate = False
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(http_redirects=False))
        self.service = str(self._apprise[0].service_name) if self._apprise.add(url) else None

    def send(self, title: str, body: str, *, is_good_news: bool = False) -> bool:
        kind = "success" if is_good_news else "failure"
        for pause in (0, *PAUSES_BETWEEN_TRIES) if self.service else ():
            time.sleep(pause)
            if self._apprise.notify(defused(body), defused(title), kind, body_format="text", timeout=SEND_SECONDS):
                return True
        return False
