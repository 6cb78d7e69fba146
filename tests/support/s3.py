"""An S3 server on 127.0.0.1: moto, with a log of requests and a way to fail some."""

import logging
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import boto3
from moto.server import create_backend_app
from werkzeug.serving import make_server

KEYS = {
    "AWS_ACCESS_KEY_ID": "made-up",
    "AWS_SECRET_ACCESS_KEY": "made-up",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class LoopS3:
    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.log = []
        self.intercept = None  # given (method, path), it may return a status to answer with
        self._moto = create_backend_app("s3")
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = KEYS | {"AWS_ENDPOINT_URL": url}
        self.client = boto3.client(
            "s3",
            endpoint_url=url,
            aws_access_key_id="made-up",
            aws_secret_access_key="made-up",
            region_name="us-east-1",
        )

    def _serve(self, environ, start_response):
        request = (environ["REQUEST_METHOD"], environ["PATH_INFO"])
        self.log.append(request)
        if status := self.intercept and self.intercept(*request):
            start_response(f"{status} Injected", [("Content-Length", "0")])
            return []
        return self._moto(environ, start_response)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def copy_in(self, folder, bucket, prefix):
        """Returns the URL to use as root."""
        self.client.create_bucket(Bucket=bucket)

        def put(path):
            key = f"{prefix}/{path.relative_to(folder).as_posix()}"
            self.client.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, [path for path in folder.rglob("*") if path.is_file()]))
        return f"s3://{bucket}/{prefix}"


def in_bucket(s3, project):
    s3.intercept = None
    project.bucket = f"b{uuid.uuid4().hex}"
    project.options["root"] = s3.copy_in(project.root, project.bucket, "some/data")
    s3.log.clear()
    return project
