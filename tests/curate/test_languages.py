"""Detection, the codes of filter.languages, and language.model."""

import gzip
import json
import random
import shutil
import string

import fasttext
import numpy as np
import pytest
from langdetect import detector_factory

from tests.support.filters import make_chain
from tests.support.texts import prose, prose_in
from webtext import Document
from webtext.core.errors import UsageError
from webtext.curate.filters.language import check_wanted
from webtext.curate.languages import langdetect_profiles, profiles
from webtext.curate.languages.detection import detect_language
from webtext.curate.languages.fasttext_model import codes_of
from webtext.curate.languages.ngrams import hash_n_grams
from webtext.curate.languages.norms import norms_of
from webtext.curate.languages.training import train
from webtext.curate.records import Drop, Reason

# Model-written.
SENTENCES = {
    "en": "The old bridge was closed for repairs, so we had to take the long way through the village.",
    "de": "Die alte Brücke war wegen Bauarbeiten gesperrt, also mussten wir den Umweg durch das Dorf nehmen.",
    "fr": "Le vieux pont était fermé pour travaux, alors nous avons dû faire le détour par le village.",
    "ru": "Старый мост был закрыт на ремонт, поэтому нам пришлось ехать в объезд через деревню.",
    "ja": "古い橋は修理のため閉鎖されていたので、村を通って遠回りしなければなりませんでした。",
    "ko": "오래된 다리가 수리 중이어서 우리는 마을을 지나 먼 길로 돌아가야 했습니다.",
    "zh-tw": "那座舊橋因為維修而關閉,所以我們只好繞遠路穿過這個村莊。",
    "ga": "Bhí an seandroichead dúnta le haghaidh deisiúcháin, mar sin b'éigean dúinn dul tríd an mbaile.",
    "gd": "Bha an t-seann drochaid dùinte airson càradh, agus mar sin thàinig oirnn a dhol an rathad fada tron bhaile.",
    "hy": "Հին կամուրջը փակ էր վերանորոգման համար",
    "be": "Стары мост быў зачынены на рамонт, таму нам прыйшлося ехаць у аб'езд праз вёску ўначы.",
    "is": "Gamla brúin var lokuð vegna viðgerða, svo við þurftum að fara lengri leiðina í gegnum þorpið.",
    "ka": "ძველი ხიდი შეკეთების გამო დაკეტილი იყო, ამიტომ სოფლის გავლით მოგვიწია წასვლა.",
    "sr": "Стари мост је био затворен због поправке, па смо морали да идемо дужим путем кроз село.",
    "eu": "Zubi zaharra itxita zegoen konponketengatik, beraz herrian zehar bide luzea hartu behar izan genuen.",
    "ar": "كَانَ الْجِسْرُ الْقَدِيمُ مُغْلَقًا لِلْإِصْلَاحِ، لِذَلِكَ سَلَكْنَا الطَّرِيقَ الطَّوِيلَ عَبْرَ الْقَرْيَةِ.",
}


@pytest.mark.parametrize("language", SENTENCES)
def test_languages(language):
    assert detect_language(SENTENCES[language]) == language


@pytest.mark.parametrize(
    "text",
    [
        "Gallia est omnis divisa in partes tres, quarum unam incolunt Belgae, aliam Aquitani, tertiam qui ipsorum "
        "lingua Celtae, nostra Galli appellantur. Hi omnes lingua, institutis, legibus inter se differunt.",
        "ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ ᎠᏂᏴᏫᏯ ᎤᏂᏬᏂᎯᏍᏗ ᎨᏒ ᎢᏳᏍᏗ. Read more",
        "".join(random.Random(0).choices(string.ascii_lowercase + "    ", k=500)),
        "1234 5678 !!!",
        "\ud800 🙂 '",
        "",
    ],
    ids=["Latin", "Cherokee", "letters", "figures", "signs", "empty"],
)
def test_what_fits_no_profile_is_undetermined(text):
    assert detect_language(text) == "und"


def test_foreign_names_and_terms_do_not_change_the_language():
    assert detect_language(SENTENCES["ru"] + " Microsoft Windows") == "ru"
    assert detect_language(SENTENCES["fr"] * 2 + " Wałęsa, Αθήνα") == "fr"
    assert detect_language("请先安装 Docker Desktop 和 Kubernetes,然后在终端里运行 deployment 命令。") == "zh-cn"
    assert detect_language(SENTENCES["en"] + " 北京大学") == "en"


def test_english_in_capitals_and_behind_a_foreign_opening():
    assert detect_language(SENTENCES["en"].upper()) == "en"
    assert detect_language(SENTENCES["de"] * 5 + prose(1, 2000)) == "en"


def test_a_table_of_abbreviations_is_english():
    table = "Shr 12 cts vs 31 cts\nNet 412,000 vs 977,000\nRevs 8.1 mln vs 9.6 mln\nAvg shrs 3,400,000\nNine mths\n"
    assert detect_language(table * 3) == "en"


def test_terse_reports_of_earnings_are_english(real_data):
    with gzip.open(real_data / "text/reuters.jsonl.gz") as lines:
        reports = [text for line in lines if b" cts vs " in line and len(text := json.loads(line)["text"]) > 200]
    assert len(reports) > 1000
    assert sum(detect_language(report) != "en" for report in reports) <= len(reports) / 500


def test_the_fast_sum_is_the_plain_one():
    latin = profiles.load_profiles("Latn")
    assert latin.weights.max() <= profiles.HEAVIEST
    heaviest = np.full(21, latin.weights[:, 0].argmax(), np.uint32)
    for rows in (heaviest, heaviest[:3], np.arange(1003, dtype=np.uint32)):
        assert latin.scores(rows).tolist() == latin.weights[rows, : len(latin.codes)].astype(int).sum(axis=0).tolist()


def test_n_grams_stay_inside_their_words():
    def hashes(*words):
        spaced = np.array([*map(ord, f" {' '.join(words)} ")], np.uint32)
        return sorted(np.concatenate(hash_n_grams(spaced)).tolist())

    assert hashes("a", "bridge", "to") == sorted(hashes("a") + hashes("bridge") + hashes("to"))
    assert len(set(hashes("bridge"))) == 6 + 7 + 6 + 5 + 4 + 1


def test_training_makes_each_language_the_best_for_its_own_new_text():
    write = {"en": lambda seed: prose(seed, 20), "es": lambda seed: prose_in("es", seed, 1)}
    arrays = train({"Latn": {code: [text(seed) for seed in range(20)] for code, text in write.items()}})
    weights = arrays["Latn.weights"]
    for column, text in enumerate(write.values()):
        hashes = np.concatenate(hash_n_grams(np.array([*map(ord, f" {text(99).lower()} ")], np.uint32)))
        assert weights[profiles.rows_of(hashes, len(weights))].sum(axis=0).argmax() == column


@pytest.mark.parametrize("language", ["de", "fr", "ru"])
def test_a_lead_is_what_langdetect_sees(language):
    detector_factory.init_factory()
    detector = detector_factory._factory.create()
    detector.append(SENTENCES[language])
    chances = np.array([detector.word_lang_prob_map[gram] for gram in detector._extract_ngrams()])
    scores = dict(zip(detector.langlist, np.log(chances + 0.5 / 10_000).sum(axis=0), strict=True))
    lead = langdetect_profiles.lead(SENTENCES[language], language, "en")
    assert lead == pytest.approx(scores[language] - scores["en"], rel=1e-3)


def test_every_old_code_is_still_given_and_every_language_has_stop_words():
    codes = {code for codes in profiles.load_scripts().values() for code in codes}
    assert codes >= langdetect_profiles.LANGUAGES
    assert [code for code in codes if len(norms_of(code).stop_words) < 8] == []
    assert profiles.FILE.stat().st_size < 12e6


@pytest.mark.parametrize(
    ("wanted", "kept"),
    [
        ("zh", "zh-cn zh-tw"),
        ("zh-Hant", "zh-tw"),
        ("sr", "sr sr-Latn"),
        ("sr-Cyrl", "sr"),
        ("sr-Latn", "sr-Latn"),
        ("no", "no nn"),
        ("nb", "no"),
        ("ar", "ar"),
        ("und", "und"),
    ],
)
def test_what_a_code_keeps(wanted, kept):
    make_chain({"filter.languages": wanted})
    languages = ["zh-cn", "zh-tw", "sr", "sr-Latn", "no", "nn", "ar", "ar-Latn", "und"]
    assert [language for language in languages if not check_wanted(language, [wanted])] == kept.split()
    assert (check_wanted("de", [wanted]), check_wanted("de", [])) == (Drop(Reason.LANGUAGE, "de"), None)


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [("english", "mean en"), ("deu", "mean de"), ("jp", "no code"), ("la", "set language.model"), ("de-Cyrl", "know")],
)
def test_wrong_codes(wanted, cause):
    with pytest.raises(UsageError, match=cause):
        make_chain({"filter.languages": wanted})


def test_the_labels_of_a_model_become_our_codes():
    labels = {"arz_Arab": "ar", "hin_Latn": "hi-Latn", "jpn_Jpan": "ja", "cmn_Hani": "zh", "lat_Latn": "la"}
    labels |= {"und_Copt": "und", "als_Latn": "sq", "als": "als", "chv_Cyrl": "cv", "srp_Cyrl": "sr", "en": "en"}
    assert list(codes_of([f"__label__{label}" for label in labels]).values()) == list(labels.values())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It calls Spanish Latin, so that its answers cannot be taken for ours."""
    folder = tmp_path_factory.mktemp("fasttext")
    lines = [f"__label__{'en' if seed % 2 else 'eng_Latn'} {prose(seed, 20)}" for seed in range(200)]
    lines += [f"__label__lat_Latn {prose_in('es', seed, 1)}" for seed in range(200)]
    lines += ["__label__cmn_Hani 我们 我們"] * 200
    random.Random(0).shuffle(lines)
    (folder / "lines").write_text("\n".join(lines))
    trained = fasttext.train_supervised(str(folder / "lines"), dim=100, epoch=20, lr=1.0, thread=10, verbose=0)
    trained.save_model(str(folder / "model.bin"))
    return folder / "model.bin"


def test_a_fasttext_model_takes_the_place_of_the_profiles(model):
    own = {"sources.own.language.model": "", "sources.own.filter.languages": ["es"]}
    chain = make_chain({"language.model": model, "filter.languages": ["en", "la", "zh-tw"], **own})
    documents = [
        Document(text=text) for text in (f"{prose(900)}\n{prose(901)}", prose_in("es", 900), "我們", "我们", "12")
    ]
    outcomes = chain.run([*documents, Document(text=prose_in("es", 900), source="own")])
    assert [(document.language, bool(drop)) for document, drop, _ in outcomes] == [
        *(("en", False), ("la", False), ("zh-tw", False), ("zh-cn", True), ("und", True), ("es", False))
    ]


def test_a_model_on_the_hub(model, monkeypatch):
    def download(repository, file):
        return {("owner/lid", "model.bin"): model, ("owner/other", "v2.ftz"): model}[repository, file]

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for name in ("owner/lid", "owner/other/v2.ftz"):
        [(document, _, _)] = make_chain({"language.model": name}).run([Document(text=prose_in("es", 1))])
        assert document.language == "la"
    with pytest.raises(UsageError, match=r"the Hub gave no model\.bin of owner/other"):
        make_chain({"language.model": "owner/other"})


def test_wrong_models(model, tmp_path):
    with pytest.raises(UsageError, match=r"'de', which language\.model, .* does not know"):
        make_chain({"language.model": model, "filter.languages": "de"})
    with pytest.raises(UsageError, match="is no fastText model"):
        make_chain({"language.model": shutil.copy(__file__, tmp_path)})
    with pytest.raises(UsageError, match="does not exist"):
        make_chain({"language.model": tmp_path / "missing.bin"})
