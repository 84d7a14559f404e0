"""Object stores on loopback, and a proxy in front of them that counts requests and injects faults."""

import contextlib
import http.client
import http.server
import itertools
import json
import multiprocessing.managers
import os
import re
import socket
import struct
import sys
import threading
import time
import uuid
from urllib.parse import unquote

import pytest
from pyarrow import fs

from tests.support.ports import free_port
from tests.support.runs import program, wait_for
from tests.support.servers import running

S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_REGION": "us-east-1",
}
# A client that does look for credentials must find none, and ask no metadata server.
_GCS_ENVIRONMENT = {"GOOGLE_APPLICATION_CREDENTIALS": os.devnull, "GCE_METADATA_ROOT": "127.0.0.1:1"}
_S3_CODES = {403: "AccessDenied", 404: "NoSuchBucket", 429: "TooManyRequests", 500: "InternalError", 503: "SlowDown"}


@contextlib.contextmanager
def s3_server(folder, bucket):
    """Start SeaweedFS, and yield its endpoint. S3_ENVIRONMENT must be set."""
    keys = {"accessKey": S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"], "secretKey": S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = [free_port() for _ in names]
    command = [program("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=40", *map("{}={}".format, names, ports)]
    with running(command, folder / "weed.log", ports[0], cwd=folder):
        endpoint = f"http://127.0.0.1:{ports[0]}"
        store = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)

        def is_writable():
            with contextlib.suppress(OSError):
                store.create_dir(bucket)
                with store.open_output_stream(f"{bucket}/ready") as file:
                    return file.write(b"ready")
            return False

        wait_for(is_writable)
        yield endpoint


@contextlib.contextmanager
def gcs_server(folder, bucket):
    """Start gcp-storage-emulator, and yield its endpoint."""
    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host", "127.0.0.1", "--port", port]
    with running(
        [*command, "--in-memory", "--quiet", "--default-bucket", bucket], folder / "gcs.log", port, cwd=folder
    ):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def proxied_bucket(scheme, folder):
    """Start a store behind a proxy, point the environment at the proxy, and yield the bucket's URL and the proxy."""
    name = f"bucket-{uuid.uuid4().hex}"
    server, variable = {"s3": (s3_server, "AWS_ENDPOINT_URL_S3"), "gs": (gcs_server, "STORAGE_EMULATOR_HOST")}[scheme]
    # The proxy needs a process of its own, because pyarrow holds the GIL during one kind of request to GCS.
    with pytest.MonkeyPatch.context() as patch, _ProxyProcess(ctx=multiprocessing.get_context("spawn")) as process:
        for key, value in (S3_ENVIRONMENT | _GCS_ENVIRONMENT).items():
            patch.setenv(key, value)
        with server(folder, name) as endpoint:
            proxy = process.Proxy(endpoint)
            patch.setenv(variable, proxy.endpoint())
            yield f"{scheme}://{name}", proxy


class Proxy(http.server.ThreadingHTTPServer):
    """It knows a request by one line: its method, its unquoted path and query, and its range if it has one."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self._lock = upstream.removeprefix("http://"), threading.Lock()
        self.clear()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def endpoint(self):
        return f"http://127.0.0.1:{self.server_port}"

    def clear(self):
        self._log, self._rules = [], []

    def inject(self, pattern, faults, repeat=False):
        """Give the next requests that match these faults: None, a status, "reset", "cut" halfway, or "slow"."""
        self._rules.append((pattern, itertools.cycle(faults) if repeat else iter(faults)))

    def requests(self, pattern=""):
        return [line for line, _ in self._log if re.search(pattern, line)]

    def faults(self, pattern=""):
        return [fault for line, fault in self._log if fault and re.search(pattern, line)]

    def next_fault(self, line):
        with self._lock:
            fault = next((next(faults, None) for pattern, faults in self._rules if re.search(pattern, line)), None)
            self._log.append((line, fault))
        return fault

    def handle_error(self, *arguments):
        if not isinstance(sys.exception(), OSError):  # a client that was killed, or a connection that we reset
            super().handle_error(*arguments)


class _ProxyProcess(multiprocessing.managers.BaseManager):
    pass


_ProxyProcess.register("Proxy", Proxy)


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.body()
        fault = self.server.next_fault(f"{self.command} {unquote(self.path)} {self.headers.get('Range', '')}".strip())
        if fault == "slow":
            time.sleep(1)
        status, headers, content = self.refusal(fault) if isinstance(fault, int) else self.forward(body)
        if fault == "reset" or (fault == "cut" and not content):
            self.reset()
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("connection", "transfer-encoding", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", headers.get("Content-Length", len(content)))
        self.end_headers()
        if fault == "cut":
            self.wfile.write(content[: len(content) // 2])
            self.reset()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline() or b"1", 16):
            chunks.append(self.exactly(size + 2)[:-2])
        self.exactly(2)
        return b"".join(chunks)

    def exactly(self, size):
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError
        return data

    def forward(self, body):
        # The Host header stays, since S3's signature covers it and the emulator builds its upload addresses from it.
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        chunked = "Transfer-Encoding" in self.headers
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body or None, headers, encode_chunked=chunked)
            reply = upstream.getresponse()
            if reply.status == 308 and reply.headers["Range"] == "bytes=0-0":
                del reply.headers[
                    "Range"
                ]  # the emulator claims one byte of an upload that has none; GCS sends no range
            return reply.status, reply.headers, reply.read()

    def refusal(self, status):
        if "/storage/v1/" in self.path:
            return status, {}, json.dumps({"error": {"code": status, "message": "Not\nnow."}}).encode()
        return status, {}, f"<Error><Code>{_S3_CODES[status]}</Code><Message>Not\nnow.</Message></Error>".encode()

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        raise ConnectionResetError
