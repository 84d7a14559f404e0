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


def test_a_thread_keeps_its_replies():
    text = webtext.extract(page(f'<h1>{TITLE}</h1><div class="thread">{posts("post")}</div>')).text
    assert all(remark in text for remark in REMARKS)
