"""Made-up English, pages and input files."""

import io
import json
import random
import tarfile
import zipfile

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

WORDS = (  # noqa: SIM905
    "the of and to that for with was they this have from which their would about river morning village market "
    "garden window teacher question history machine weather journey kitchen mountain picture library evening "
    "children walked found thought carried opened believed watched remembered brought answered quiet bright "
    "heavy ancient careful simple strange narrow gentle slowly often never together between through against"
).split()


def prose(seed, words=200):
    generator = random.Random(seed)
    sentences = (" ".join(generator.choices(WORDS, k=10)).capitalize() + "." for _ in range(words // 10))
    return " ".join(sentences)


def page(text, head="", footer=""):
    paragraphs = "".join(f"<p>{paragraph}</p>" for paragraph in text.split("\n"))
    return f"<html><head>{head}</head><body><article>{paragraphs}</article><footer>{footer}</footer></body></html>"


def similar_pair(seed, shared, each_alone):
    """Return two texts with `shared` 5-grams in common, and `each_alone` more of their own."""
    common = [f"c{seed}x{n}" for n in range(shared + 4)]
    return tuple(" ".join(common + [f"{side}{seed}x{n}" for n in range(each_alone)]) for side in "ab")


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_texts(path, texts):
    return write_jsonl(path, ({"id": number, "text": text} for number, text in enumerate(texts)))


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def pack(kind, members):
    """Return a "zip", "tar" or "tar.gz" archive of these bytes, by their paths."""
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return file.getvalue()
    with tarfile.open(fileobj=file, mode="w:gz" if kind == "tar.gz" else "w") as archive:
        for name, data in members.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def warc(pages, gzip=True):
    """`pages` holds (url, body) or (url, body, headers, status)."""
    file = io.BytesIO()
    writer = WARCWriter(file, gzip=gzip)
    for number, (url, body, *rest) in enumerate(pages):
        headers, status = rest or ([("Content-Type", "text/html")], "200 OK")
        record = writer.create_warc_record(
            url,
            "response",
            io.BytesIO(body.encode() if isinstance(body, str) else body),
            warc_headers_dict={"WARC-Record-ID": f"<urn:test:{number}>"},
            http_headers=StatusAndHeaders(status, headers, protocol="HTTP/1.1"),
        )
        writer.write_record(record)
    return file.getvalue()


# Words to draw from, what joins them, and what ends a clause and a sentence.
_OTHER_WORDS = {
    "es": (
        "el la los que para con una pueblo mañana río ventana niños historia camino siempre también",
        " ",
        ", ",
        ". ",
    ),
    "hi": ("के में है और की से नदी गाँव सुबह बाज़ार खिड़की बच्चे इतिहास मौसम यात्रा हमेशा नहीं किया लोगों", " ", ", ", "। "),
    "zh": (
        "我们 他们 这个 没有 因为 所以 已经 时候 村庄 早晨 市场 老师 问题 历史 天气 孩子 发现 认为 的 了 在 是",
        "",
        ",",
        "。",
    ),
    "th": ("ของ และ ที่ ใน การ เป็น แม่น้ำ หมู่บ้าน ตอนเช้า ตลาด หน้าต่าง เด็ก อากาศ เดินทาง เสมอ ไม่ ความ", "", " ", " "),
}


def prose_in(language, seed, sentences=20):
    generator, (words, gap, comma, stop) = random.Random(seed), _OTHER_WORDS[language]
    clauses = [gap.join(generator.choices(words.split(), k=8)) for _ in range(2 * sentences)]
    return "".join(f"{first}{comma}{second}{stop}" for first, second in zip(*[iter(clauses)] * 2, strict=True)).strip()
