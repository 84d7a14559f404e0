"""A web on loopback: one port on several addresses, with a log, and handlers that may misbehave at will."""

import contextlib
import re
import selectors
import socket
import threading
import time
import zlib
from collections import defaultdict
from typing import NamedTuple

HOSTS = [f"127.0.2.{n}" for n in range(1, 65)]


class Request(NamedTuple):
    host: str
    path: str
    at: float
    headers: dict


def response(body=b"", status=200, content_type="text/html; charset=utf-8", **headers):
    body = body.encode() if isinstance(body, str) else body
    fields = {"Content-Type": content_type, "Content-Length": len(body), "Connection": "close"}
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body


def served(data, faults=(), ranges=True):
    """Serve a file. Each request meets the next of `faults`: a status, the share of the body to send, or None."""
    left = list(faults)

    def handler(connection, request):
        fault = left.pop(0) if left else None
        if isinstance(fault, int):
            return connection.sendall(response(status=fault, Retry_After=0))
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", "")) if ranges else None
        start, end = (int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))) if asked else (0, len(data))
        sent = {"Content_Range": f"bytes {start}-{end - 1}/{len(data)}"} if asked else {}
        reply = response(data[start:end], 206 if asked else 200, "binary/octet-stream", ETag=zlib.crc32(data), **sent)
        return connection.sendall(reply[: len(reply) - int((end - start) * (1 - (fault or 1)))])

    handler.wants_request = True
    return handler


def redirect(target, status=302):
    return response(status=status, Location=target)


def in_turn(*replies):
    """Give these replies one after another, and the last from then on."""
    left = list(replies)
    return lambda connection: connection.sendall(left.pop(0) if len(left) > 1 else left[0])


def drip(start, seconds=0.1):
    def handler(connection):
        connection.sendall(start)
        for _ in range(600):
            connection.sendall(b"x")
            time.sleep(seconds)

    return handler


class Web:
    """`add` maps a path on a numbered host to the bytes of a reply, or to a function of the connection.

    A connection stays open after bytes that say "Connection: keep-alive", if the request said so too.
    """

    def __init__(self, tls=None):
        self.routes, self.log, self.latency = {}, [], 0.0
        self.opened, self.closed = [], []  # the host of each connection
        self._tls, self.port, self._thread = tls, 0, None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._stopping, listeners, port = False, [], self.port
        while len(listeners) < len(HOSTS):
            try:
                listeners.append(socket.create_server((HOSTS[len(listeners)], port), backlog=256))
                port = listeners[0].getsockname()[1]
            except OSError:  # a free port of the first address can be taken on another
                if self.port or not listeners:
                    raise
                while listeners:
                    listeners.pop().close()
                port = 0
        self.port = port
        self._thread = threading.Thread(target=self._accept, args=(listeners,), daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping = True
        self._thread.join()

    def url(self, host, path):
        return f"{'https' if self._tls else 'http'}://{HOSTS[host]}:{self.port}{path}"

    def add(self, host, path, reply):
        self.routes[HOSTS[host], path] = reply
        return self.url(host, path)

    def paths(self, host=None):
        return [request.path for request in self.log if host is None or request.host == HOSTS[host]]

    def pages_asked(self):
        return [(request.host, request.path) for request in self.log if request.path != "/robots.txt"]

    def shortest_gap(self, host=None):
        times = defaultdict(list)
        for request in self.log:
            if host is None or request.host == HOSTS[host]:
                times[request.host].append(request.at)
        return min(b - a for own in times.values() for a, b in zip(own, own[1:], strict=False))  # noqa: RUF007

    def _accept(self, listeners):
        with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
            for listener in listeners:
                selector.register(stack.enter_context(listener), selectors.EVENT_READ)
            while not self._stopping:
                for key, _ in selector.select(0.02):
                    threading.Thread(target=self._answer, args=(key.fileobj.accept()[0],), daemon=True).start()

    def _answer(self, connection):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.enter_context(connection)
            self.opened.append(host := connection.getsockname()[0])
            stack.callback(self.closed.append, host)
            if self._tls:
                connection = stack.enter_context(self._tls.wrap_socket(connection, server_side=True))
            self.serve(connection, host)

    def serve(self, connection, host):
        while self._answer_request(connection, host):
            pass

    def _answer_request(self, connection, host):
        head = b""
        while b"\r\n\r\n" not in head:
            if not (more := connection.recv(65536)):
                return False
            head += more
        first, *lines = head.decode("latin-1").strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        self.log.append(request := Request(host, first.split()[1], time.monotonic(), headers))
        time.sleep(self.latency)
        reply = self.routes.get((host, first.split()[1]), response(status=404))
        if callable(reply):
            reply(connection, *[request] * hasattr(reply, "wants_request"))
            return False
        connection.sendall(reply)
        return b"Connection: keep-alive" in reply and headers.get("connection") == "keep-alive"
