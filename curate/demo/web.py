"""Serves the demo's web on loopback, as an HTTP proxy.

So its sites have names of their own and no port, which makes the demo's corpus the same on every run. And
whatever the settings, no request can leave the machine.
"""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from webtext.core.storage import Location
from webtext.curate.demo.pages import Page, make_web
from webtext.curate.settings import CurationSettings
from webtext.curate.sources.inputs import InputFile, input_file

DEMO_INPUT = "demo-posts.ndjson"


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


@contextlib.contextmanager
def serve_demo(folder: Location, settings: CurationSettings) -> Iterator[tuple[list[InputFile], CurationSettings]]:
    """Yield the demo's input, and the settings that reach its web."""
    pages, posts = make_web()
    dump = folder / DEMO_INPUT
    if not dump.exists() or dump.read_bytes() != posts:
        dump.write_bytes(posts)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            page = pages.get(self.path, Page(status=404))
            with contextlib.suppress(ConnectionError):  # a client hangs up on a body that it does not want
                self.send_response(page.status)
                for name, value in (page.headers | {"Content-Length": str(len(page.body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(page.body)

        def log_message(self, *_: object) -> None:
            """Stay quiet."""

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # Allowing private addresses also spares the DNS look-up of each made-up name.
        fetch = replace(settings.fetch, proxy=f"http://127.0.0.1:{server.server_port}", allow_private=True)
        try:
            yield [input_file(dump)], replace(settings, fetch=fetch)
        finally:
            server.shutdown()
