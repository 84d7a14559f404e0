import pytest

from tests.support.texts import prose
from webtext.curate.extract.page import extract_page

WALLS = [
    (
        "check for robots",
        "shop.example",
        "Please confirm that you are not a robot. Our systems noticed many requests from your network in a short time. "
        "Once you have ticked the box, your browser will be taken back to the shop.",
    ),
    (
        "check for robots",
        "Access denied",
        "Your request was blocked by the security rules of this site. Ref. 18.",
    ),
    (
        "login wall",
        "Weir keepers' forum",
        "You must be logged in to view this topic. Enter your user name and password below. If you have no account "
        "yet, registering takes only a minute and costs nothing.",
    ),
    (
        "paywall",
        "Weir to be rebuilt | The Valley Post",
        "The council voted last night to rebuild the weir. This article is only available to our subscribers. Get "
        "unlimited access for £1 a week, and cancel whenever you like. Already a subscriber? Sign in.",
    ),
    (
        "no results",
        "The Valley Post",
        "We were unable to find any results for otters. Check the spelling, try fewer keywords, or browse the archive.",
    ),
    (
        "parked domain",
        "weirs.example",
        "Are you interested in this domain? Make an offer, and our broker will answer within a day. The transfer is "
        "safe and quick, and you can pay the price in instalments.",
    ),
    (
        "no results",
        "The Valley Post",
        "Your search for otters did not match any documents. Make sure that all words are spelled correctly, or try "
        "fewer or more general keywords.",
    ),
]


def verdict(title, text):
    return extract_page(f"<title>{title}</title><main><p>{text}</p></main>".encode(), "text/html", "blocks").dead_page


@pytest.mark.parametrize(("name", "title", "text"), WALLS, ids=range(len(WALLS)))
def test_a_wall_is_dropped_and_an_article_beside_one_stays(name, title, text):
    assert verdict(title, text).detail.startswith(name)
    assert verdict("Notes from the valley", f"{prose(1, 150)} {text}") is None
    assert verdict("Notes from the valley", f"{prose(1, 20)} The page said “{text[:190]}” {prose(2, 10)}") is None


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("Just a moment", prose(1, 50)),
        ("Search", "The search for the missing walker went on all night. " + prose(1, 30)),
        ("Trial ends", "No results were published from the trial, which the company stopped in May. " + prose(1, 20)),
        (
            "How to change your password",
            "Open the settings of your account. Choose a password that you use nowhere else, and type it twice. We "
            "then send an email to every member of the account. It holds a link that is good for one hour. If the "
            "email does not come, look among your junk mail, or ask the owner of the account. Please log in again.",
        ),
    ],
    ids=range(4),
)
def test_a_short_text_that_only_sounds_like_one_stays(title, text):
    assert verdict(title, text) is None
