import catboost
import numpy as np

from benchmarks import clutter
from tests.support.pages import parsed
from tests.support.texts import prose
from webtext.curate.extract.selector import model, recombining, training
from webtext.curate.extract.selector.features import Features
from webtext.curate.extract.selector.labels import label_blocks
from webtext.curate.extract.selector.network import LARGEST_WEIGHT
from webtext.curate.extract.selector.network_training import fit_network


def test_a_block_is_labelled_by_the_share_of_it_that_the_reference_has():
    first, second = "one two three four five six", "seven eight nine ten eleven twelve"
    blocks = ["Home", first, "Heading", f"{second} then six more words come here", "Imprint", first]
    assert label_blocks(blocks, f"{first}\nHeading\n{second}").tolist() == [0, 1, 1, 0.5, 0, 0]


def test_chinese_is_labelled_by_characters():
    assert label_blocks(["清晨河面上有雾商人们来到广场", "首页"], "清晨河面上有雾").tolist() == [0.5, 0]


def test_a_recombined_page_is_the_page_that_its_markup_would_give():
    def labelled(paragraphs, after=""):
        text = "".join(f"<p>{one}</p>" for one in paragraphs)
        markup = f"<nav>Home</nav><main><article><h1>Weirs</h1>{text}</article>{after}</main><footer><p>Us</p></footer>"
        page = parsed(markup)
        return recombining.LabelledPage(page, np.array([one.text in paragraphs for one in page.outline.blocks]) * 1.0)

    paragraphs = [prose(n, 20) for n in range(5)]
    comments = "".join(f"<div><a href=/mara>Mara</a><p>{prose(n, 20)}</p></div>" for n in range(10, 13))
    comments = f'<section class="comments">{comments}</section>'
    [part] = recombining.side_parts(labelled([prose(9, 20)], comments))
    made = recombining.with_part(recombining.shortened(labelled(paragraphs), 200), part, steps_up=0)
    wanted = labelled(paragraphs[:2], comments)
    assert (made.page.outline, made.labels.tolist()) == (wanted.page.outline, wanted.labels.tolist())


def test_a_teaser_is_put_into_an_article_as_one_of_its_paragraphs():
    def labelled(markup):
        page = parsed(f"<article><h1>Weirs</h1>{markup}</article><footer>Us</footer>")
        return recombining.LabelledPage(page, np.array([one.text == prose(1, 30) for one in page.outline.blocks]) * 1.0)

    paragraph = f"<p class=text>{prose(1, 30)}</p>"
    teaser = "Also: <a href=/news/otters>Otters are seen on the river after a long absence</a>"
    source = labelled(f"{paragraph}<aside>{teaser}</aside>{paragraph}")
    [(at, is_amid)] = recombining.teasers(source)
    line = recombining.Line.of(source.page.outline, at)
    made = recombining.with_line(labelled(paragraph), line, np.random.default_rng(0))
    wanted = labelled(f"{paragraph}<p class=text>{teaser}</p>")
    assert is_amid and (made.page.outline, made.labels.tolist()) == (wanted.page.outline, wanted.labels.tolist())


def test_the_network_learns_what_no_line_divides():
    random = np.random.default_rng(0)
    figures = random.normal(size=(4, 3000)).astype(np.float32)
    labels = (figures[0] * figures[1] > 0).astype(float)
    network = fit_network(figures[:, :2000], labels[:2000], np.ones(2000), 300, random)
    assert np.mean((network.margins(figures[:, 2000:]) > 0) == labels[2000:]) > 0.9


def test_the_network_s_sums_are_exact_in_any_order():
    for layer, largest_input in zip(model.load().network.layers, (127, 1023, 1023), strict=True):
        assert (layer.weights == np.rint(layer.weights)).all() and layer.weights.dtype == np.float32
        assert np.abs(layer.weights).max() <= LARGEST_WEIGHT
        assert np.abs(layer.weights).sum(axis=1).max() * largest_input < 2**24


def test_our_trees_give_what_catboost_gives(monkeypatch):
    random, fitted, fit = np.random.default_rng(0), [], catboost.CatBoost.fit
    monkeypatch.setattr(catboost.CatBoost, "fit", lambda *given, **named: fitted.append(fit(*given, **named)))
    figures = random.normal(size=(12, 1200)).astype(np.float32)
    labels = (figures[0] * figures[1] + figures[2] > 0).astype(float)
    trees = training._fit_trees(figures, labels, np.ones(1200), np.ones(1200, bool), 20, training.Recipe())
    assert np.allclose(trees.margins(figures), fitted[0].predict(figures.T, "RawFormulaVal"), atol=0.003)


def example(number):
    """Only a class name tells the wanted paragraphs from the others, and only its last words tell an appeal."""
    wanted, is_appeal = np.random.default_rng(number).random((2, 12)) < [[0.5], [0.3]]
    markup = "".join(
        f'<p class="{"wheat" if own else "chaff"}">{prose(number + n, 30)} {"Ring us" if is_appeal[n] else "Rain on"}'
        for n, own in enumerate(wanted)
    )
    features = Features(parsed(markup))
    marks, kind = training.Marks(is_appeal, is_appeal, np.ones(12)), ("forum", "article")[number % 2]
    return training.Example(features, wanted * 1.0, np.ones(12), marks, f"site{number}", kind)


def test_training_learns_is_seeded_and_survives_its_file(tmp_path):
    recipe = training.Recipe(first_trees=30, second_trees=30, clutter_trees=60, network_steps=150, folds=2)
    unseen = example(100)
    for name in ("first.npz", "second.npz"):
        training.fit([*map(example, range(30))], recipe).save(tmp_path / name)
    first, second = (model.load(file).score(unseen.features) for file in tmp_path.iterdir())
    assert (first.blocks.tolist(), first.clutter.tolist()) == (second.blocks.tolist(), second.clutter.tolist())
    assert ((first.blocks > 0.5) == unseen.labels).all()
    assert ((first.clutter > 0.5) == unseen.marks.is_clutter)[unseen.labels > 0].all()


def test_a_heading_is_marked_as_clutter_with_the_appeal_under_it():
    appeal = clutter.written()[0][1].page.outline.blocks[0].text
    markup = f"<h2>Weirs</h2><p>{prose(1, 30)}<p>{appeal}<h2>Before you go</h2><p>{appeal}"
    marks = clutter.marks_of(recombining.LabelledPage(parsed(markup), np.ones(5)))
    assert marks.is_clutter.tolist() == [False, False, True, True, True]
