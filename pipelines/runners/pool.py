"""Beam's pool of Python workers, for a cluster that runs no containers."""

from collections.abc import Callable

from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

from webtext.core.errors import WebtextError
from webtext.pipelines.runners.log import diverted_to
from webtext.pipelines.runners.patches import loopback_only


def serve_workers(port: int, say: Callable[[str], None]) -> None:
    """Its workers are threads, which start at once. They hand their bundles to processes that last from job to job.

    Beam's tracebacks are dropped: it prints one for each channel that Spark closes, and a failure reaches the driver.
    """
    with diverted_to(lambda _: None):
        try:
            with loopback_only():
                address, server = BeamFnExternalWorkerPoolServicer.start(port=port)
        except RuntimeError as error:
            raise WebtextError(f"Cannot listen on port {port}. Is another pool running?") from error
        say(f"Ready. Give the run these flags: --environment_type=EXTERNAL --environment_config={address}")
        try:
            server.wait_for_termination()
        finally:
            server.stop(0)
