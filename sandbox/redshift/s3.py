"""A fake S3 server: moto, on a loopback socket."""

import json
import logging
from typing import Any

import boto3
from botocore.config import Config
from moto.server import ThreadedMotoServer

from sandbox.stack.ports import HOST
from sandbox.stack.service import Service

ACCESS_KEY_ID, SECRET_ACCESS_KEY, REGION = "sandbox-key", "sandbox-secret", "us-east-1"


def create_s3_client(url: str) -> Any:
    """Return a boto3 client for the server at `url`, without proxies or retries."""
    config = Config(proxies={}, retries={"total_max_attempts": 1})
    return boto3.client(
        "s3",
        REGION,
        endpoint_url=url,
        aws_access_key_id=ACCESS_KEY_ID,
        aws_secret_access_key=SECRET_ACCESS_KEY,
        config=config,
    )


class FakeS3Server(Service):
    def start(self) -> None:
        """Start moto and set `url` and `client`."""
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = ThreadedMotoServer(HOST, port=0, verbose=False)
        self._server.start()
        self.url = f"http://{HOST}:{self._server.get_host_and_port()[1]}"
        self.client = create_s3_client(self.url)

    def stop(self) -> None:
        """Stop moto."""
        self._server.stop()

    def list_keys(self, bucket: str) -> list[str]:
        """Return the keys of all objects in `bucket`."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return [file["Key"] for page in pages for file in page.get("Contents", ())]

    @property
    def airflow_connection(self) -> str:
        """The Airflow connection for this server, as JSON."""
        extra = {"endpoint_url": self.url, "region_name": REGION, "config_kwargs": {"proxies": {}}}
        return json.dumps({"conn_type": "aws", "login": ACCESS_KEY_ID, "password": SECRET_ACCESS_KEY, "extra": extra})
