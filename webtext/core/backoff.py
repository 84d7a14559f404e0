"""How long to stay away from a busy web server."""

import email.utils
import random
import re
import time
from collections.abc import Mapping

BUSY = (408, 425, 429, 500, 502, 503, 504)

_PAUSES = (0.5, 1, 2, 4, 8, 16, 32, 60, 60, 60)  # mean seconds between attempts
_LONGEST_WAIT = 600.0
_QUOTA_PARAMETER = re.compile(r";\s*([rt])=(\d{1,9})\b")


class Backoff:
    """The pauses between the attempts at one request."""

    def __init__(self) -> None:
        self.failures = 0

    def wait(self, asked: float) -> bool:
        """Wait after a failure, at least as long as the server has asked. Return False if it is time to give up."""
        if self.failures == len(_PAUSES):
            return False
        # A long pause on top of the server's own would leave all of its new quota to the other workers.
        jitter = random.uniform(0.5, 1.5)
        time.sleep(max(min(asked, _LONGEST_WAIT) + _PAUSES[0] * jitter, _PAUSES[self.failures] * jitter))
        self.failures += 1
        return True


def asked_wait(headers: Mapping[str, str]) -> float:
    """Return the seconds that a server asks us to stay away. `headers` must ignore case.

    RateLimit is an IETF draft. For each quota, `r` is what remains of it, and `t` the seconds until it is renewed.

    >>> asked_wait({"ratelimit": '"api";r=12;t=280, "resolvers";r=0;t=55'})
    55.0
    """
    waits = [retry_after(headers.get("retry-after", ""))]
    for quota in headers.get("ratelimit", "").split(","):
        parameters = {name: float(value) for name, value in _QUOTA_PARAMETER.findall(quota)}
        if not parameters.get("r"):
            waits.append(parameters.get("t", 0.0))
    return max(waits)


def retry_after(value: str) -> float:
    """Return the seconds that a Retry-After header gives, as a number or as a date."""
    try:
        if value.strip()[:1].isdecimal():
            return float(value)
        return max(email.utils.parsedate_to_datetime(value).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return 0.0
