"""Notices as Apprise really sends them, and a key that a provider echoes."""

import json
import socketserver
import threading
import zipfile
from email import message_from_bytes, policy

from assay.evals.loading import load_eval
from assay.production.evidence.archive import write_archive
from assay.production.monitoring.alerting import Recipient
from assay.store.store import Store
from assay.tasks import monitor as monitoring
from tests.support.endpoint import refusal

KEY = "sk-planted-7d31b0c9e55a4f02"
BODY = "Fell most: größe 97% → 2%.\n<!channel> @all <b>bold</b> [here](http://127.0.0.1/x)"


class Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(message_from_bytes(content, policy=policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


def test_a_mail_keeps_its_text_as_text():
    with socketserver.TCPServer(("127.0.0.1", 0), Mailbox) as server:
        server.mails = []
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"mailto://127.0.0.1:{server.server_address[1]}?from=assay@example.com&to=team@example.com"
        assert Recipient(url).send("shop: quality alert\r\nBcc: other@example.com", BODY)
    [mail] = server.mails
    assert mail["Subject"].startswith("shop: quality alert") and not mail["Bcc"]
    assert "größe 97% → 2%" in mail.get_body(["plain"]).get_content()
    assert "<b>" not in mail.get_body(["html", "plain"]).get_content()


def test_a_chat_message_mentions_nobody(webhook):
    # Mattermost takes Slack's webhook format, and its URL names a host.
    assert Recipient(webhook.root.replace("http", "mmost") + "/token").send("shop: quality alert", BODY)
    text = webhook.notices[0]["text"]
    assert "quality alert" in text and "größe" in text
    assert not [live for live in ("<!channel>", "@all", "](") if live in text]


def test_an_echoed_key_reaches_no_alert_notice_event_or_archive(watched, monkeypatch):
    project, events, emit_event = watched.project, [], monitoring.emit_event
    monkeypatch.setattr(monitoring, "emit_event", lambda *given, **more: events.append(emit_event(*given, **more)))
    monkeypatch.setenv("SHOP_CREDENTIAL", KEY)
    project.change(systems={"bot": watched.endpoint.model(api_key="${SHOP_CREDENTIAL}")})
    watched.endpoint.reply = lambda call: refusal(401, f"Incorrect API key: {call.headers['Authorization']}")

    assert "errors" in watched.one_pass()

    path = write_archive(Store(project.store), load_eval(project.path), None, project.folder / "audit.zip").path
    with zipfile.ZipFile(path) as archive:
        archived = "".join(archive.read(name).decode() for name in archive.namelist())
    emitted = "".join(event.model_dump_json() for event in events)
    told = [project.table("alerts").write_json(), json.dumps(watched.webhook.notices), emitted]
    assert all("Incorrect API key: Bearer [secret:" in text for text in told) and '"kind": "errors"' in archived
    assert not [text for text in (*told, archived) if KEY in text or "s3cr3t-t0ken" in text]
