"""What the model keeps of small pages of common kinds."""

import pytest

import webtext

STORY = [
    "The footbridge at the lower weir will be closed from Monday, the river authority said today, after divers found "
    "that floods had washed the gravel from under one of its piers.",
    "Walkers will have to cross at the mill, half a mile upstream. The repair is expected to take six weeks.",
]
REMARKS = [
    "I cross that bridge every morning with the dog, and I have been telling them about that pier for two years now.",
    "Six weeks? They said the same about the lock gates, and those took all summer. I will believe it when I see it.",
    "Does anyone know whether the path on the far bank stays open? My mother cannot manage the steps at the mill.",
    "Thanks for the warning. We had planned a walk there on Sunday with the children, and will go elsewhere instead.",
    "My grandfather helped to build it after the war, and he always said that the piers had not been sunk deep enough.",
]
OTHERS = [
    ("School choir wins the county prize again", "The singers beat eleven other choirs on Saturday, with a song that"),
    ("New bus timetable starts in the spring", "Evening services will run later, but two villages lose their Sunday"),
    ("Baker retires after forty years in the square", "Customers queued round the corner for a last loaf from the man"),
    ("Otters are seen on the river after a long absence", "A camera that volunteers set up in May has caught a mother"),
]
TITLE = "Footbridge to close for six weeks"


def page(main, after=""):
    return f"""<title>{TITLE} | The Valley Post</title><nav><a href="/">Home</a> <a href="/news">News</a></nav>
        <main>{main}{after}</main><footer><a href="/about">About us</a></footer>"""


def posts(name):
    return "".join(
        f'<div class="{name}"><div class="meta"><a href="/u/{n}">walker{n}</a> <time>{n + 3} May 2021</time></div>'
        f'<div class="text"><p>{text}</p></div><a href="#reply">Reply</a></div>'
        for n, text in enumerate(REMARKS)
    )


TEASERS = "".join(
    f'<div class="card"><h3><a href="/{n}">{title}</a></h3><p>{start} …</p></div>'
    for n, (title, start) in enumerate(OTHERS)
)
TAGS = " ".join(f'<a href="/tag/{word}">{word}</a>' for word in " ".join(title for title, _ in OTHERS).lower().split())


@pytest.mark.parametrize(
    "after",
    [
        f'<section id="comments"><h2>5 comments</h2>{posts("comment")}</section>',
        f"<section><h2>More from the valley</h2>{TEASERS}</section>",
        f"<div><h3>Topics</h3><p>{TAGS}</p></div>",
    ],
    ids=["comments", "teasers", "tags"],
)
def test_a_short_article_comes_without_what_follows_it(after):
    story = f"<article><h1>{TITLE}</h1><p>{STORY[0]}</p><p>{STORY[1]}</p></article>"
    assert webtext.extract(page(story, after)).text.split("\n\n") == [TITLE, *STORY]


@pytest.mark.parametrize("label", ["READ MORE:", "<b>Related:</b>", "Lesen Sie auch:"])
def test_a_link_to_another_story_between_the_paragraphs_is_left_out(label):
    teaser = f'<p>{label} <a href="/news/otters">{OTHERS[3][0]}</a></p>'
    story = f"<article><h1>{TITLE}</h1><p>{STORY[0]}</p>{teaser}<p>{STORY[1]}</p></article>"
    assert webtext.extract(page(story)).text.split("\n\n") == [TITLE, *STORY]


def story_with(amid="", last=""):
    story = f"<h1>{TITLE}</h1><p>{STORY[0]}</p>{amid}<p>{STORY[1]}</p><p>{REMARKS[4]}</p>{last}"
    return webtext.extract(page(f"<article>{story}</article>")).text.split("\n\n")


@pytest.mark.parametrize("place", ["amid", "last"])
@pytest.mark.parametrize(
    "clutter",
    [
        '<p>Never miss the news from the valley: <a href="/letter">sign up for our Friday newsletter</a> today.</p>',
        '<p>Need a bridge surveyed? <a href="/contact">Contact our engineers today</a> for a free estimate.</p>',
        '<p><a href="/shop">Shop our boots now</a> and get 10% off your first pair!</p>',
        "<p>Some links in this report are affiliate links, and we may earn a commission if you buy through them.</p>",
        '<p><a href="/weirs">Learn more about our weirs</a></p>',
        '<p><a href="/map">View the map</a></p>',
    ],
    ids=["sign up", "contact", "buy", "disclosure", "lone link", "button"],
)
def test_an_appeal_or_a_lone_link_in_an_article_is_left_out(clutter, place):
    assert story_with(**{place: clutter}) == [TITLE, *STORY, REMARKS[4]]


def test_the_heading_of_a_closing_appeal_goes_with_it():
    appeal = '<h2>Ready to go walking?</h2><p><a href="/shop">Shop our boots now</a> and get 10% off!</p>'
    assert story_with(last=appeal) == [TITLE, *STORY, REMARKS[4]]


@pytest.mark.parametrize("place", ["amid", "last"])
@pytest.mark.parametrize(
    "line",
    [
        "Anyone who saw the barrier being moved on Sunday night is asked to contact the police.",
        "More than 300 walkers have signed up to a petition for a ferry, its organiser said today.",
        "Call the emergency services at once if you see someone in the water.",
    ],
)
def test_a_sentence_that_only_has_the_words_of_an_appeal_stays(line, place):
    assert line in story_with(**{place: f"<p>{line}</p>"})


def test_a_headline_that_sounds_like_an_appeal_stays():
    headline = "Sign up for our newsletter"
    markup = f"<title>{headline}</title><article><h1>{headline}</h1><p>{STORY[0]}</p><p>{STORY[1]}</p></article>"
    assert webtext.extract(markup).text.split("\n\n") == [headline, *STORY]


def test_a_thread_keeps_its_replies():
    text = webtext.extract(page(f'<h1>{TITLE}</h1><div class="thread">{posts("post")}</div>')).text
    assert all(remark in text for remark in REMARKS)
