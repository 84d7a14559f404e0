"""Everything that the core computes from a page, in a form that two processes can compare."""

from dataclasses import replace

from webtext.curate.dedup.shingles import shingles
from webtext.curate.dedup.signatures import signature
from webtext.curate.document import Document
from webtext.curate.extract.page import extract_page
from webtext.curate.languages.detection import detect_language
from webtext.curate.languages.ngrams import FIRST_SCRIPT, hash_n_grams
from webtext.curate.languages.profiles import distinct_rows, load_alphabet, load_profiles, load_scripts, rows_of
from webtext.curate.settings import Writing


def results_of(body):
    try:
        extracted = extract_page(body, "text/html", "blocks")
    except RecursionError:
        return "too deep"
    blocks = [replace(block, list_number=bool(block.list_number)) for block in extracted.blocks]  # it is an address
    found = shingles(text := extracted.as_document(Document(), Writing("markdown")).text)
    return extracted, blocks, text, found.tobytes(), signature(found).tobytes(), _language_of(text)


def _language_of(text):
    alphabet, latin = load_alphabet(), load_profiles("Latn")
    words = alphabet.words(alphabet.characters(f"a {text}"), FIRST_SCRIPT + [*load_scripts()].index("Latn"))
    short, long = (rows_of(hashes, len(latin.weights)) for hashes in hash_n_grams(words))
    rows = [sorted(part.tolist()) for part in (short, long, distinct_rows(long, len(latin.weights)))]
    return detect_language(text), words.tolist(), rows, latin.scores(short).tolist()
