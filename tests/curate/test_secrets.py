import pytest

from webtext.curate.links.secrets import public_url, with_public_urls


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://jo:pw@a.example/x", "https://a.example/x"),
        ("https://ghp_abc@a.example/", "https://a.example/"),
        ("https://jo:p@ss@a.example:8/x", "https://a.example:8/x"),
        ("ftp://jo:p/s#s@a.example/x", "ftp://a.example/x"),
        ("jo:pw@a.example/x", "a.example/x"),
        ("http://a.example/?access_token=1", "http://a.example/"),
        ("http://a.example/?Access%5FToken=1&p=2&apiKey=3&q#top", "http://a.example/?p=2&q#top"),
        ("http://a.example/?password=1&q", "http://a.example/?q"),
        ("http://a.example/?p=1&amp;token=2&amp;q=3", "http://a.example/?p=1&amp;q=3"),
        ("http://a.example/?X-Amz-Credential=1&X-Amz-Security-Token=2&X-Amz-Signature=3", "http://a.example/"),
        ("http://a.example/?Expires=1&Signature=2&Key-Pair-Id=3", "http://a.example/?Expires=1"),
        ("http://a.example/?user[password]=1&token%5B%5D=2&password_confirmation=3", "http://a.example/"),
        ("http://a.example/?password=a;b&p=1;q=2", "http://a.example/?p=1;q=2"),
        ("http://a.example/x&access_token=1", "http://a.example/x"),
        ("http://a.example/?sv=1&sig=2", "http://a.example/?sv=1"),
        ("http://a.example/#access_token=1&state=2", "http://a.example/#state=2"),
        ("http://a.example/x;jsessionid=1?p=2&PHPSESSID=3", "http://a.example/x?p=2"),
        ("http://a.example/?key=AIzaSyD4xk29dm3Lq81nv7", "http://a.example/"),
        ("http://a.example/?t=eyJhbGciOi.eyJzdWIi.c2ln", "http://a.example/"),
        ("http://a.example/in?next=%2Fx%3Ftoken%3D1&p=2", "http://a.example/in?p=2"),
        ("http://a.example/in?next=/x?token=1", "http://a.example/in"),
        (
            "http://old.example/2020id_/https://jo:pw@a.example/?token=1",
            "http://old.example/2020id_/https://a.example/",
        ),
    ],
)
def test_secrets_go(url, public):
    assert public_url(url) == public == public_url(public)


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example/@jo/post?author=jo&design=1&compass=2&passage=3&bypass=4",
        "https://a.example:8080/@jo",
        "https://a.example?from=jo@b.example",
        "https://a.example/?key=colour&code=404&session=2019&keyword=token&",
        "https://a.example/?key=a-story-of-2019-in-words",
        "https://a.example/token=1/x?next=https://b.example/?p=1#sig",
    ],
)
def test_all_else_stays_as_it_is_written(url):
    assert public_url(url) == url


def test_links_inside_a_text():
    text = "Mail jo@a.example, see http://jo:pw@a.example/?token=1&p=2 or /x?sig=1"
    assert with_public_urls(text) == "Mail jo@a.example, see http://a.example/?p=2 or /x"
    text = "a.example/x?token=1 jo:pw@a.example/x //jo:pw@a.example/ mailto:jo@a.example/ Why? a=b"
    assert with_public_urls(text) == "a.example/x a.example/x //a.example/ mailto:jo@a.example/ Why? a=b"
