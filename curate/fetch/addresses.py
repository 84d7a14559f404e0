"""Name resolution with a cache, and the rule against private addresses."""

import functools
import ipaddress
import socket
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future

from publicsuffixlist import PublicSuffixList

DNS_SECONDS = 600.0  # for which an answer is used
_CACHED_HOSTS = 20_000
_LISTED_BUT_NOT_PUBLIC = (".arpa", ".onion")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_IPV4_COMPATIBLE = ipaddress.ip_network("::/96")


def is_private(address: str) -> bool:
    """Tell whether an address is anything but a public one, however IPv6 wraps it.

    >>> [is_private(address) for address in ("10.0.0.1", "::ffff:127.0.0.1", "64:ff9b::a00:1", "8.8.8.8")]
    [True, True, True, False]
    """
    parsed = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(parsed, ipaddress.IPv6Address):
        if parsed in _NAT64 or parsed in _IPV4_COMPATIBLE:
            parsed = ipaddress.IPv4Address(int(parsed) & 0xFFFFFFFF)
        elif parsed.is_site_local or (parsed.is_reserved and not parsed.ipv4_mapped):
            return True
        else:
            parsed = parsed.ipv4_mapped or parsed.sixtofour or parsed
    return not parsed.is_global or parsed.is_multicast


def is_private_name(host: str) -> bool:
    """Tell whether a host is a name under no public suffix, which only a private network can give a meaning.

    >>> [is_private_name(host) for host in ("intranet", "printer.local", "nas.home.arpa", "gov.uk", "8.8.8.8")]
    [True, True, True, False, False]
    """
    if ":" in host or host.rpartition(".")[2].isdecimal():  # an address
        return False
    return "." not in host or host.endswith(_LISTED_BUT_NOT_PUBLIC) or _suffixes().publicsuffix(host) is None


@functools.cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False, only_icann=True)  # the list that comes with the package


def look_up(host: str) -> list[str]:
    return list(dict.fromkeys(str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))


class Resolver:
    """Caches answers, "no such host" among them. Safe to share between threads."""

    def __init__(self) -> None:
        self._answers: OrderedDict[str, tuple[float, Future[list[str]]]] = OrderedDict()
        self._lock = threading.Lock()

    def resolve(self, host: str, timeout: float) -> list[str]:
        """Raises socket.gaierror, or TimeoutError."""
        with self._lock:
            expires, answer = self._answers.pop(host, (0.0, None))
            if answer is None or expires < time.monotonic() or _failed_for_now(answer):
                expires, answer = time.monotonic() + DNS_SECONDS, Future()
                # Nothing can interrupt getaddrinfo, so it gets a thread that we need not wait for.
                threading.Thread(target=_answer, args=(answer, host), daemon=True).start()
            self._answers[host] = expires, answer
            if len(self._answers) > _CACHED_HOSTS:
                self._answers.popitem(last=False)
        if error := answer.exception(timeout):
            raise socket.gaierror(*error.args)
        return answer.result()


def is_final(error: BaseException) -> bool:
    """Tell a name that does not exist from a name server that did not answer."""
    return error.args[:1] in ((socket.EAI_NONAME,), (socket.EAI_NODATA,))


def _failed_for_now(answer: Future[list[str]]) -> bool:
    error = answer.exception() if answer.done() else None
    return error is not None and not is_final(error)


def _answer(answer: Future[list[str]], host: str) -> None:
    try:
        answer.set_result(look_up(host))
    except (OSError, UnicodeError) as error:
        answer.set_exception(error)
