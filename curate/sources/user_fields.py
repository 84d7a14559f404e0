"""The fields that name the users of a site. They stay out of the metadata, unless input.keep_fields asks for them."""

import fnmatch
import functools
import re
from collections.abc import Mapping
from typing import Any

_USER = re.compile(
    r"(?:\w+_)?(?:user_?(?:name|id)s?(?:_str)?|screen_?name)|user(?:_(?:handle|login|url|mentions|display_?name))?"
)
# Elsewhere an author is a byline, which a licence may ask us to keep.
_REDDIT_USER = re.compile(
    r"(?:\w+_)?author(?:s|_\w+)?|(?:approved|banned|removed|mod_reason)_by|(?:mod|user)_reports(?:_dismissed)?|awarders"
)
_OF_REDDIT = frozenset({"subreddit", "subreddit_id", "is_self", "selftext", "created_utc", "author_fullname"})
_NAMING_A_PROFILE = frozenset({"subreddit", "subreddit_name_prefixed", "permalink", "full_link"})


def is_from_reddit(fields: Mapping[Any, Any]) -> bool:
    return "subreddit" in fields or not _OF_REDDIT.isdisjoint(map(_in_snake_case, fields))


def without_users(fields: Mapping[str, Any], kept: tuple[str, ...], is_post: bool) -> dict[str, Any]:
    """`kept` has globs. Fields inside others count too: a crosspost holds the whole post that it repeats."""
    top = dict(fields)
    waiting: list[tuple[Any, bool]] = [(top, is_post)]  # copies, which are edited in place
    for holder, is_post in waiting:
        if isinstance(holder, dict):
            is_post = is_post or is_from_reddit(holder)
            is_on_profile = str(holder.get("subreddit")).startswith("u_")  # the subreddit of one user
            for name in _user_names(tuple(holder), kept, is_post, is_on_profile):
                del holder[name]
        elif isinstance(holder[0], tuple):  # Arrow gives a map as pairs
            names = _user_names(tuple(str(name) for name, _ in holder), kept, is_post, False)
            holder[:] = [list(pair) for pair in holder if pair[0] not in names]
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if type(value) in (dict, list) and value:
                holder[key] = value.copy()
                waiting.append((holder[key], is_post))
    return top


@functools.lru_cache(maxsize=1024)
def _user_names(names: tuple[Any, ...], kept: tuple[str, ...], is_post: bool, is_on_profile: bool) -> list[Any]:
    def is_left_out(name: Any) -> bool:
        snake_name = _in_snake_case(name)
        is_user = _USER.fullmatch(snake_name) or (is_post and _REDDIT_USER.fullmatch(snake_name))
        is_asked_for = any(fnmatch.fnmatchcase(str(name), glob) for glob in kept)
        return bool(is_user or (is_on_profile and snake_name in _NAMING_A_PROFILE)) and not is_asked_for

    return [name for name in names if is_left_out(name)]


@functools.lru_cache(maxsize=4096)
def _in_snake_case(name: Any) -> str:
    """
    >>> [_in_snake_case(name) for name in ("authorFullname", "User Name", "post.author")]
    ['author_fullname', 'user_name', 'post_author']
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s.-]+", "_", str(name).strip()).lower()
