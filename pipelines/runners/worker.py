"""A local worker process: Beam's SDK harness, once for each job that the driver names."""

import contextlib

from webtext.pipelines.engine.processes import requests


def main() -> None:
    jobs = requests()
    import grpc
    from apache_beam.runners.portability.fn_api_runner.worker_handlers import FNAPI_RUNNER_CAPABILITIES
    from apache_beam.runners.worker.sdk_worker import SdkHarness

    from webtext.pipelines.runners.patches import printing_failures

    for job in jobs:
        address, worker_id = job.decode().split()
        with contextlib.suppress(grpc.RpcError), printing_failures(lambda _: None):
            SdkHarness(address, worker_id=worker_id, runner_capabilities=FNAPI_RUNNER_CAPABILITIES).run()


if __name__ == "__main__":
    main()
