"""The program behind both of our servers: `python -m assay.server.process temporary|local`.

It announces its address before it imports anything slow, because its parent waits for that line.
"""

import gc
import json
import os
import secrets
import socket
import sys
from pathlib import Path

_SETTINGS = {
    # One write per task record falls behind, and what is behind at the end is lost.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
_TEMPORARY_SETTINGS = {
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}
_LOCAL_SETTINGS = {"PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500"}


def main(kind: str) -> None:
    gc.disable()  # Start-up makes many objects and little garbage.
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    password = f"assay:{secrets.token_urlsafe(24)}"
    print(json.dumps({"url": url, "password": password, "pid": os.getpid()}), flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    home, temporary = Path(os.environ["PREFECT_HOME"]), kind == "temporary"
    os.environ.update(
        _SETTINGS | (_TEMPORARY_SETTINGS if temporary else _LOCAL_SETTINGS),
        PREFECT_SERVER_API_AUTH_STRING=password,
        PREFECT_SERVER_UI_API_URL=url,
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "assay" / "ui"),
    )

    from assay.server.lifetime import Lifetime

    lifetime = Lifetime()
    if temporary:
        lifetime.end_with_parent()
    else:
        lifetime.end_when_idle(home)

    from assay.server.app import serve

    serve(listener, home, lifetime, temporary=temporary)


if __name__ == "__main__":
    main(sys.argv[1])
