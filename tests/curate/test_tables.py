import pytest

from tests.support.runs import read
from webtext.curate.sources.streams import Damaged, Unreadable

A, B, C = LINKS = ["http://a.example/café", "https://b.example/0,12,3.html?x=1;y=2", "http://c.example/"]
LAYOUTS = {
    "clean": f"{A}\n{B}\n{C}",
    "untidy": f"# my links\n\n  {A}\xa0\n\t{B}  # good one\n,,\n\ufeff{C}\n\n",
    "quoted": f'"{A}"\n"{B}"\n<{C}>\n',
    "one column": f"URL\n{A}\n{B}\nURL\n{C}\n",
    "title and header": f'Links\nSaved on Monday,,\n\nTitle, Link ,Rank\nx,{A},1\n"y,\nz","{B}",2\n,,\nw, {C} ,3\n',
    "semicolons": f'sep=;\nid;Url\n1;{A}\n2;"{B}"\n3;{C}\n',
    "tabs": f"href\tnote\n{A}\ta, b\n{B}\tc; d\n{C}\n",
    "bars": f"name|URL\nx|{A}\n# a comment\ny|{B}\n#3|{C}\n",
    "no header": f"one\t{A}\ntwo\t{B}\nthree\t{C}\n",
    "unknown header": f'Nom;Adresse du site\nun;{A}\ndeux;"{B}"\ntrois;{C}\n',
    "a link in the title": f'Source:,https://export.example/\nid,url\n1,{A}\n2,"{B}"\n3,{C}\n',
    "some titles missing": f"{A}\n{B}\tA title\n{C}\n",
    "empty columns": f'{A},,\n"{B}",,\n{C},,\n',
}


def links(tmp_path, text, encoding="utf-8", **settings):
    (tmp_path / "list").write_bytes(text.encode(encoding, "ignore"))
    return [r if isinstance(r, str) else r.drop or r.url for r in read(tmp_path / "list", **settings)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_encoding_and_line_end_gives_the_clean_list(tmp_path, layout):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"):
        for line_end in ("\n", "\r\n", "\r"):
            assert links(tmp_path, LAYOUTS[layout].replace("\n", line_end), encoding) == LINKS, (encoding, line_end)


def test_windows_1252_in_a_header_and_long_after_the_first_bytes(tmp_path):
    assert links(tmp_path, f"{C}\n" * 5000 + A, "cp1252")[-1] == A
    (tmp_path / "list").write_bytes(f"url;Größe\n{A};„groß“\n".encode("cp1252"))
    assert [record.metadata for record in read(tmp_path / "list")] == ['{"Größe":"„groß“"}']


def test_links_without_a_scheme(tmp_path):
    assert links(tmp_path, "rank,link\n1,a.example/x\n2,b.example\n") == ["a.example/x", "b.example"]


def test_a_list_keeps_its_lines_that_are_no_links_for_the_ledger(tmp_path):
    assert links(tmp_path, f"not a link\n{A}\n") == ["not a link", A]


def test_reddit_export(tmp_path):
    text = f"URL;Score;Is Self;Over18\n{A};1.430;FALSE;FALSE\n{C};2;FALSE;FALSE\n{C};9;TRUE;FALSE\n{C};9;;TRUE\n"
    assert links(tmp_path, text) == [A, "low_score", "self_post", "over_18"]


def test_a_table_of_texts(tmp_path):
    (tmp_path / "table").write_text(f'id,Text,url\n7,"# One,\ntwo",{A}\n')
    (record,) = read(tmp_path / "table")
    assert (record.kind, record.source_id, record.body, record.url) == ("text", "7", b"# One,\ntwo", A)


def test_two_columns_of_links_need_a_choice(tmp_path):
    text = f"from,to\n{A},{C}\n"
    with pytest.raises(Unreadable, match=r'"from".*"to".*input\.url_field'):
        links(tmp_path, text)
    assert links(tmp_path, text, url_field="To") == links(tmp_path, text, url_field="2") == [C]


def test_a_comma_that_could_be_part_of_the_link_needs_a_choice(tmp_path):
    text = f"{A},12\n{C},7\n"
    with pytest.raises(Unreadable, match=r"input\.separator"):
        links(tmp_path, text)
    assert links(tmp_path, text, separator=",") == [A, C]
    assert links(tmp_path, text, separator="none") == [f"{A},12", f"{C},7"]


def test_a_link_that_lacks_its_quotes_is_not_cut_short(tmp_path):
    _, drop = links(tmp_path, f"id,url\n1,{A}\n2,{B}\n")
    assert drop.detail.startswith("line 3: 4 cells")


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("last_title", ["plain", 'a 5" disk', 'a 5"'])
def test_a_stray_quote_swallows_no_row(tmp_path, separator, last_title):
    text = f'url,title\n{A},"Hello he said\n{C},plain\n{A},{last_title}\n'
    assert links(tmp_path, text.replace(",", separator)) == [A, C, A]


def test_a_stray_quote_merges_no_texts(tmp_path):
    (tmp_path / "table").write_text('id\ttext\n1\t"Hello\n2\tplain\n3\ta 5" disk\n')
    assert [record.body for record in read(tmp_path / "table")] == [b'"Hello', b"plain", b'a 5" disk']


def test_a_table_cut_inside_quotes(tmp_path):
    with pytest.raises(Damaged, match="line 3"):
        links(tmp_path, f'url,note\n{A},a\n{C},"b\nand')


@pytest.mark.parametrize("first", ["url\n", ""])
def test_links_above_a_repeated_header_are_kept(tmp_path, first):
    found = links(tmp_path, f"{first}a.example/1\nurl\nb.example/1\n")
    assert [link for link in found if link != "url"] == ["a.example/1", "b.example/1"]


def test_titles_after_a_space_need_a_choice(tmp_path):
    text = f"{A} A title\n{C} Another\n"
    with pytest.raises(Unreadable, match=r"input\.separator=' '"):
        links(tmp_path, text)
    assert links(tmp_path, text, separator=" ") == [A, C]


def test_a_score_that_is_no_karma_needs_a_choice(tmp_path):
    with pytest.raises(Unreadable, match=r"links\.min_score"):
        links(tmp_path, f"url,score\n{A},0.875\n")
