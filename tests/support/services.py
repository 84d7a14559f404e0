"""Common Crawl and the Hugging Face Hub on loopback, with the limits that they enforce."""

import hashlib
import json
import math
import select
import threading
import time
import uuid
from collections import Counter
from urllib.parse import quote

from tests.support.web import redirect, response, served


def with_request(function):
    def handler(connection, request):
        function(connection, request)

    handler.wants_request = True
    return handler


class CommonCrawl:
    """Answers 403 to a client that has more than `limit` connections open."""

    def __init__(self, web, files, limit=10, latency=0.0, ranges=True):
        self.base, self.most_open, self.refusals = web.url(0, "/"), 0, 0
        self._limit, self._latency, self._open, self._lock = limit, latency, [], threading.Lock()
        for path, data in files.items():
            web.add(0, f"/{path}", self._limited(served(data, ranges=ranges)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection in self._open:
            connection.close()

    def _limited(self, serve):
        def answer(connection, request):
            with self._lock:
                # Only the client ends a connection, and nothing else makes one readable.
                for ended in select.select(self._open, [], [], 0)[0]:
                    self._open.remove(ended)
                    ended.close()
                self._open.append(connection.dup())
                self.most_open = max(self.most_open, len(self._open))
                is_refused = len(self._open) > self._limit
                self.refusals += is_refused
            if is_refused:
                return connection.sendall(response(status=403))
            time.sleep(self._latency)
            return serve(connection, request)

        return with_request(answer)


class Hub:
    """The dataset me/set on host 0, and its files behind signed addresses on host 1.

    When a quota is used up, the next one is a whole window of five minutes away, on a clock that runs at `speed`.
    """

    def __init__(self, web, files, quota=math.inf, speed=1):
        self.environment = {"HF_ENDPOINT": web.url(0, ""), "HF_HUB_DISABLE_TELEMETRY": "1"}
        self.resolved, self.refusals = Counter(), Counter()  # by path, and by quota
        self.left = {"api": math.inf, "resolvers": quota}
        self.readers = None  # the tokens that a gated dataset admits
        self._web, self._quota, self._speed = web, quota, speed
        self._renewed_at, self._signatures, self._lock = {}, set(), threading.Lock()
        self.commit(files)

    def commit(self, files):
        commit = hashlib.sha1(uuid.uuid4().bytes).hexdigest()
        tree = [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in files.items()
        ]
        self._add_json("?expand=sha", {"id": "me/set", "sha": commit})
        self._add_json(f"/tree/{commit}?recursive=true&expand=false", tree)
        for path, data in files.items():
            self._web.add(0, f"/datasets/me/set/resolve/{commit}/{quote(path)}", self._resolver(path, data))

    def expire_signatures(self):
        self._signatures.clear()

    def _add_json(self, path, value):
        reply = response(json.dumps(value), content_type="application/json")
        self._web.add(0, f"/api/datasets/me/set{path}", lambda client: client.sendall(self._refusal("api") or reply))

    def _refusal(self, quota):
        with self._lock:
            now = time.monotonic() * self._speed
            if now >= self._renewed_at.get(quota, math.inf):
                self.left[quota] = self._quota
                del self._renewed_at[quota]
            if self.left[quota]:
                self.left[quota] -= 1
                return None
            self.refusals[quota] += 1
            seconds = self._renewed_at.setdefault(quota, now + 300) - now
            return response(status=429, RateLimit=f'"{quota}";r=0;t={round(seconds)}')

    def _resolver(self, path, data):
        def answer(connection, request):
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
            if self.readers is not None and token not in self.readers:
                return connection.sendall(response(status=403 if token else 401, X_Error_Code="GatedRepo"))
            if refusal := self._refusal("resolvers"):
                return connection.sendall(refusal)
            self.resolved[path] += 1
            return connection.sendall(redirect(self._signed(data, request.headers.get("range"))))

        return with_request(answer)

    def _signed(self, data, only_range):
        """The signature covers the range that the Hub was asked for, if any."""
        signature, serve = uuid.uuid4().hex, served(data)
        self._signatures.add(signature)

        def answer(connection, request):
            if signature in self._signatures and only_range in (None, request.headers.get("range")):
                return serve(connection, request)
            return connection.sendall(response(status=403))

        return self._web.add(1, f"/blob?Signature={signature}", with_request(answer))
