"""A real S3 server on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
import uuid

import boto3
from botocore.config import Config
from s3fs import S3FileSystem


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class S3Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.is_minio = bool(shutil.which("minio"))

    def __enter__(self):
        # A cached client would go on using the address of the last server.
        S3FileSystem.clear_instance_cache()
        self.start()
        return self

    def __exit__(self, *_):
        S3FileSystem.clear_instance_cache()
        self.stop()

    def start(self):
        address = f"127.0.0.1:{self.port}"
        minio = ["minio", "server", self.folder / "data", "--address", address, "--certs-dir", self.folder / "certs"]
        moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        environment = os.environ | {
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        }
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(minio if self.is_minio else moto, env=environment, stdout=log, stderr=log)
        # A session of its own: the default one keeps the keys of whichever test used it first.
        once = Config(retries={"total_max_attempts": 1})
        self.client = boto3.Session().client("s3", endpoint_url=self.url, config=once)
        deadline = time.monotonic() + 60
        while True:
            try:
                self.client.list_buckets()
                return
            except Exception as error:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    self.stop()
                    raise RuntimeError(f"the S3 server did not start: {(self.folder / 'log').read_text()}") from error
                time.sleep(0.1)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return f"s3://{name}"
