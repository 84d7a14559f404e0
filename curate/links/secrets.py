"""Takes passwords, tokens and signatures out of links, before they are published."""

import re
from urllib.parse import unquote

from webtext.curate.links.urls import normal_form

# A link without any of these has no secret. RE2 can read this too.
MAY_HOLD_SECRET = r"[@=]"

# A whole link; one without a scheme that has a query; or one without a scheme that has a password.
_LINK = re.compile(
    r"""\b[a-zA-Z][a-zA-Z0-9+.-]{1,20}://[^\s"<>]+
    | (?<![^\s"'(<>]) (?: [^\s"<>?]{0,2000}+\?[^\s"<>]+
                      | (?://|(?!mailto:))[\w.-]++:[^\s"<>@]{1,200}+@[\w.-]+[/:][^\s"<>]* )""",
    re.VERBOSE,
)
# The second form is a password with a bare slash. A port is none.
_USER = re.compile(r"(^\s*//|^\s*|://)(?:[^/?#\s]*@|[^/?#\s:@\[]+:(?!//|\d*(?:[/?#]|$))[^\s@]*@)")
_PARAMETER = re.compile(r"([?&;#](?:amp;)*)([^?&;#=/]+)=((?:[^&;#]|;(?![\w-]+=))*)")
_IN_PATH = re.compile(r";(?:jsessionid|phpsessid|sid)=[^/?#;]*", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"""x-(?:amz|goog|oss|ms)-.* | (?:aws|oss)accesskeyid | googleaccessid | key-pair-id
    | hdnt[sl] | rlkey | resourcekey
    | .*(?: token | secret | passw(?:or)?d | passphrase | passcode | signature | credentials?
          | sess(?:ion)?[_-]?(?:id|key)
          | (?:api|app|access|auth|client|consumer|license|private|secret|subscription)[_-]?(?:key|code) )[_\d]*
    | (?:.*[_.-])? (?: pwd | sig | hmac | jwt | auth | authorization | otp | bearer )
    | .*passw(?:or)?d[_.-].* | (?:user)?pass | pw | (?:oauth|code)_verifier | saml(?:request|response)""",
    re.VERBOSE | re.IGNORECASE,
)
# These often say which page is meant, so they go only with a value that looks like a key.
_DOUBTFUL_NAME = re.compile(r"(?:.*[_.-])?(?:key|code|sid|session|ticket|policy|appid)", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])(?!(?:[a-z0-9]{1,12}[-_+ ]){3})\S{16,}")
_WEB_TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.")


def public_url(url: str) -> str:
    """Return the link as it is written, but for its secrets. It need not be a valid one.

    >>> public_url("https://jo:hunter2@a.example/x?access_token=abc&page=2#top")
    'https://a.example/x?page=2#top'
    """
    if "@" in url:
        url = _USER.sub(r"\1", url)
    if "=" not in url:
        return url
    address, mark, fragment = _IN_PATH.sub("", url).partition("#")
    path, question, query = address.partition("?")
    return _public_parameters(path) + _public_parameters(question + query) + _public_parameters(mark + fragment)


def public_form(url: str) -> str | None:
    """The form by which a link is looked up in what was published."""
    return normal_form(public_url(url))


def has_secret_query(url: str) -> bool:
    """Unlike a password, such a secret can be all that tells one page from another."""
    return "=" in url and (public := public_url(url)) != url and normal_form(public) != normal_form(url)


def with_public_urls(text: str) -> str:
    return _LINK.sub(lambda link: public_url(link[0]), text)


def _public_parameters(part: str) -> str:
    """`part` is a path, a query or a fragment, with the mark that opens it."""
    pieces, done, opening = [], 0, ""
    for parameter in _PARAMETER.finditer(part):
        pieces.append(part[done : parameter.start()])
        done = parameter.end()
        if _is_secret(unquote(parameter[2]), unquote(parameter[3])):
            opening = parameter[1][0] if parameter[1][0] in "?#" else opening
        else:
            pieces.append(f"{opening or parameter[1]}{parameter[2]}={parameter[3]}")
            opening = ""
    rest = part[done:]
    return "".join(pieces) + (opening + rest[1:] if opening and rest else rest)


def _is_secret(name: str, value: str) -> bool:
    name = name.replace("[", "_").replace("]", "")  # as in user[password]
    if _SECRET_NAME.fullmatch(name) or _WEB_TOKEN.match(value):
        return True
    if _DOUBTFUL_NAME.fullmatch(name) and _RANDOM.fullmatch(value):
        return True
    # As in login?next=..., the value can be a link with secrets of its own.
    return ("?" in value or "://" in value) and (value.count("?") > 20 or public_url(value) != value)
