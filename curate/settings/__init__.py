"""The settings of `webtext dataset`. docs/make_settings.py turns the docstrings of the fields into the manual."""

import dataclasses
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from webtext.core.errors import require
from webtext.core.settings import PATH, Section, build_section, idle_settings, without_folders
from webtext.curate.settings import block_lists

Engine = Literal["blocks", "trafilatura", "resiliparse"]
Format = Literal[
    "", "jsonl", "json", "csv", "links", "text", "html", "xml", "pdf", "parquet", "arrow", "warc", "zip", "tar", "paths"
]
TextFormat = Literal["text", "markdown"]


@dataclass(frozen=True)
class InputSettings:
    text_field: str = "text"
    """The field of a record that holds its text."""
    url_field: str = ""
    """The field, or the column's number, that holds links. Default: found by its name or its values."""
    id_field: str = "id"
    """The field that holds a record's own id, which is kept as `source_id`."""
    separator: str = ""
    """What separates a table's columns: one character, `tab` or `none`. Default: found from the first rows."""
    encoding: str = ""
    """The character encoding of text files. Default: found from the first bytes."""
    keep_damaged: bool = False
    """Use the readable part of a file that is cut short or corrupt."""
    max_record_bytes: int = 16_000_000
    """The largest size of one line, text or WARC record."""
    keep_truncated: bool = False
    """Keep pages that were cut off, with a note in the ledger. For downloads, this cannot be set by source."""
    format: Format = ""
    """The format of the files, or of those inside an archive. Default: found from each file."""
    base: str = ""
    """The folder or URL under which the files in a list of paths lie."""
    drop_fields: tuple[str, ...] = ()
    """Fields to leave out of the metadata, such as `["selftext", "media*"]`. `["*"]` leaves out all."""
    keep_fields: tuple[str, ...] = ()
    """Fields that name users are left out of the metadata, unless they match one of these, such as `["author"]`."""
    html_field: str = ""
    """The field that holds a page's HTML. `none` says that markup in a text is meant to stay."""
    connections: int = 8
    """The connections that all workers together open to one server of input files. Common Crawl refuses more than
    about ten."""

    def __post_init__(self) -> None:
        require(bool(self.text_field), "input.text_field cannot be empty.")
        plain = len(self.separator) <= 1 and self.separator not in ('"', "\n", "\r")
        require(plain or self.separator in ("tab", "none"), 'input.separator must be one character, "tab" or "none".')
        require(self.connections > 0, "input.connections must be 1 or more.")
        require(0 < self.max_record_bytes <= 10**9, "input.max_record_bytes must be between 1 and 1 GB.")
        try:
            b"a".decode(self.encoding or "utf-8", "ignore")
        except LookupError:
            require(False, f"input.encoding {self.encoding!r} is no text encoding. Try utf-8, utf-16 or cp1252.")

    def for_corpus(self) -> "InputSettings":
        """A finished corpus has its own format and fields, whatever the files beside it have."""
        fields: dict[str, Any] = {"drop_fields": self.drop_fields, "keep_fields": self.keep_fields}
        return InputSettings(max_record_bytes=10**9, keep_damaged=self.keep_damaged, html_field="none", **fields)

    @property
    def stated_format(self) -> Format:
        """That of the data. "paths" is the format of their list."""
        return "" if self.format == "paths" else self.format

    @property
    def page_field(self) -> str:
        """The field that holds HTML, or nothing."""
        return "" if self.html_field == "none" else self.html_field

    @property
    def document_fields(self) -> tuple[str, ...]:
        """Those that hold a record's document. The first one that it has counts."""
        return (self.page_field, self.text_field) if self.page_field else (self.text_field,)

    def named_fields(self) -> dict[str, str]:
        """Return the field settings that differ from their defaults."""
        names = ("text_field", "url_field", "id_field")
        named = {name: getattr(self, name) for name in names if getattr(self, name) != getattr(InputSettings, name)}
        return named | ({"html_field": self.page_field} if self.page_field else {})


@dataclass(frozen=True)
class LinkSettings:
    min_score: int = 3
    """The karma that a link in a Reddit dump needs."""
    min_length: int = 11
    """The fewest characters that a URL may have. `http://t.co` is as short as a real address gets."""
    blocked_domains: tuple[str, ...] = block_lists.DOMAINS
    """Links to these domains and their subdomains are dropped. Default: a list of media sites, apps and shops."""
    extra_blocked_domains: tuple[str, ...] = ()
    """More domains to block, on top of that list."""
    blocked_extensions: tuple[str, ...] = block_lists.EXTENSIONS
    """Links to files with these endings are dropped. Default: a list of file types that hold no prose."""
    extra_blocked_extensions: tuple[str, ...] = ()
    """More endings to block, on top of that list."""

    def __post_init__(self) -> None:
        for domain in self.blocked_domains + self.extra_blocked_domains:
            plain = bool(domain.strip(".*")) and not set(domain) & set("/ ,")
            require(plain, f'Blocked domains are listed by name, as in ["example.com"]; {domain!r} is not one.')


@dataclass(frozen=True)
class FetchSettings:
    allow_private: bool = False
    """Allow loopback, private and link-local addresses."""
    host_delay: float = 1.0
    """The seconds between two requests to one host. A port or `www.` does not make another host."""
    deadline: float = 30.0
    """The seconds that one download may take, with its redirects but without the pauses."""
    max_bytes: int = 10_000_000
    """The largest size of one page after decompression. It applies to WARC inputs too."""
    user_agent: str = "webtext/0.1 (collects text to train language models; obeys robots.txt)"
    """The User-Agent header. Its first word, or the word after `compatible;`, is looked up in robots.txt."""
    proxy: str = ""
    """The URL of an HTTP proxy, which may have a private address. Default: from the environment."""
    connections: int = 128
    """The requests that one worker makes at a time."""
    retries: int = 2
    """How often a link is tried again after a failure that may pass. A time-out counts twice."""
    max_crawl_delay: float = 30.0
    """The longest pause, in seconds, that a robots.txt can ask for with Crawl-delay."""
    max_retry_after: float = 120.0
    """The longest wait, in seconds, after a Retry-After header or a failure."""
    outage_links: int = 50
    """After this many unanswered links in a row, a worker checks whether its own network is down. 0 never checks."""
    outage_wait: float = 120.0
    """The seconds to wait for the network to come back."""
    keep_pages: bool = True
    """Keep the downloaded pages. `false` discards each page once its text is stored."""
    archive: str = "off"
    """A Wayback server to ask for links that are gone. It may have a private address."""

    def __post_init__(self) -> None:
        for name in ("host_delay", "retries", "max_crawl_delay", "max_retry_after", "outage_links", "outage_wait"):
            require(0 <= getattr(self, name) < math.inf, f"fetch.{name} must be 0 or more.")
        for name in ("deadline", "max_bytes", "connections"):
            require(0 < getattr(self, name) < math.inf, f"fetch.{name} must be more than 0.")
        agent = self.user_agent
        printable = agent.isascii() and agent.isprintable() and agent[:1].isalpha()
        require(printable, "fetch.user_agent must be printable ASCII that starts with the crawler's name.")
        is_url = not self.proxy or self.proxy.startswith(("http://", "https://"))
        require(is_url, "fetch.proxy must be a URL such as http://proxy.example:3128.")
        is_server = self.archive.startswith(("http://", "https://")) and not set(self.archive) & set("@?# ")
        require(
            is_server or self.archive == "off",
            "fetch.archive must be off, or the address of a Wayback server, such as https://web.archive.org/web.",
        )


@dataclass(frozen=True)
class ExtractSettings:
    engine: Engine = "blocks"
    """What finds the main text of a page. If you set none, a folder whose pages were discarded keeps its engine."""
    watchdog: float = 60.0
    """The most CPU-seconds that extracting one page may take."""
    format: TextFormat = "text"
    """How the text is written."""
    pdf: bool = False
    """Download and read PDFs."""

    def __post_init__(self) -> None:
        require(0 < self.watchdog < 10**6, "extract.watchdog must be a number of seconds above 0.")


@dataclass(frozen=True)
class RepairSettings:
    enabled: bool = True
    """Repair broken characters in the text, with ftfy."""


class Writing(NamedTuple):
    """How an extracted text is written out. This happens with the filters, so a change extracts nothing again."""

    format: TextFormat = "text"
    repair: bool = True


@dataclass(frozen=True)
class FilterSettings:
    languages: tuple[str, ...] = ("en",)
    """The languages to keep, by codes such as `de`, `ceb` or `sr-Latn`. `[]` keeps all."""
    min_tokens: int = 128
    """Documents with fewer tokens are dropped."""
    wikipedia: bool = True
    """Drop Wikipedia and its copies."""
    dead_pages: bool = True
    """Drop "not found" pages that come with status 200, parked domains, checks for robots, login walls, paywalls,
    empty searches and redirects to a home page."""
    adult: Literal["marked", "text", "off"] = "marked"
    """Which adult pages to drop. `marked` drops those that say so themselves, and `text` also those whose words show
    it."""
    custom: tuple[str, ...] = field(default=(), metadata=PATH)
    """Your own filters, each as `FILE.py:NAME`. They run in this order."""
    stages: tuple[str, ...] = field(default=(), metadata=PATH)
    """Your own corpus stages, each as `FILE.py:NAME`. Unlike a filter, a stage can compare documents with each
    other."""

    def __post_init__(self) -> None:
        for key, names in (("custom", self.custom), ("stages", self.stages)):
            for name in names:
                file, _, function = name.rpartition(":")
                require(
                    file.endswith(".py") and function.isidentifier(),
                    f"filter.{key} names a file and its function or class, as in filters.py:my_rule, not {name!r}.",
                )


@dataclass(frozen=True)
class BoilerplateSettings:
    enabled: bool = False
    """Remove lines that a site repeats, such as cookie notices and footers."""
    min_pages: int = 5
    """A line counts as repeated if this many pages of one site have it."""

    def __post_init__(self) -> None:
        require(self.min_pages >= 2, "boilerplate.min_pages must be 2 or more.")


@dataclass(frozen=True)
class DedupSettings:
    threshold: float = 0.9
    """The similarity at which two documents are duplicates, from 0.1 to 1."""
    priority: tuple[str, ...] = ()
    """Sources in order of preference, which decides whose copy of a duplicate stays. The others follow in the order
    of the inputs."""
    paragraphs: bool = False
    """Keep only one copy of each repeated paragraph."""
    paragraph_characters: int = field(default=120, metadata={"needs": "paragraphs"})
    """A paragraph with fewer characters is never cut."""
    paragraph_documents: int = field(default=3, metadata={"needs": "paragraphs"})
    """A paragraph counts as repeated if this many documents have it."""

    def __post_init__(self) -> None:
        require(self.paragraph_characters >= 1, "dedup.paragraph_characters must be 1 or more.")
        require(self.paragraph_documents >= 2, "dedup.paragraph_documents must be 2 or more.")
        require(0.1 <= self.threshold <= 1, f"dedup.threshold must be between 0.1 and 1, not {self.threshold}.")


@dataclass(frozen=True)
class SplitSettings:
    validation: float = 0.05
    """The share of the documents that go to the validation split."""
    seed: int = 0
    """Another seed picks other documents for validation."""

    def __post_init__(self) -> None:
        require(0 <= self.validation <= 1, f"split.validation is a share from 0 to 1, not {self.validation}.")


@dataclass(frozen=True)
class TokenizerSettings:
    name: str = "openai-community/gpt2"
    """A name on the Hugging Face Hub, the path of a `tokenizer.json`, or `bytes`, which needs no download."""
    end_of_text: str = ""
    """The token that ends a document.
    Default: the `eos_token` in `tokenizer_config.json`, or else a usual one such as `</s>`."""
    train: bool = False
    """Train a tokenizer on the train split. `tokenizer.name` then only counts lengths, and is the baseline to
    compare with."""
    vocab_size: int = field(default=32_768, metadata={"needs": "train"})
    """The largest vocabulary of a trained tokenizer."""
    sample_bytes: int = field(default=200_000_000, metadata={"needs": "train"})
    """How much text the tokenizer is trained on."""

    def __post_init__(self) -> None:
        require(257 < self.vocab_size <= 1 << 20, "tokenizer.vocab_size must be between 258 and 1,048,576.")
        require(
            not (self.train and self.end_of_text), "A trained tokenizer has its own end: unset tokenizer.end_of_text."
        )
        require(self.sample_bytes > 0, "tokenizer.sample_bytes must be more than 0.")


@dataclass(frozen=True)
class OutputSettings:
    shard_bytes: int = 256_000_000
    """About this much text goes into one train shard and its validation shard together."""
    format: Literal["parquet", "jsonl"] = "parquet"
    """The format of the files of documents."""
    tokens: bool = True
    """Write the token files that training reads."""
    measures: tuple[Literal["language", "gopher", "gopher_repetition", "c4", "fineweb"], ...] = ()
    """The rules whose measured values become columns, whether those rules are on or not."""

    def __post_init__(self) -> None:
        require(self.shard_bytes >= 1000, "output.shard_bytes must be at least 1,000.")


@dataclass(frozen=True)
class CardSettings:
    title: str = ""
    """The card's heading, and the name on the Hub."""
    license: str = ""
    """One of the Hub's ids, such as `odc-by` or `cc-by-4.0`. It is not checked. A value with spaces is listed as
    `other`, and spelt out in the card."""
    contact: str = ""
    """Where to ask questions, or to have a text removed."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value.isprintable(), f"card.{name} must be one line of plain text.")


@dataclass(frozen=True)
class ScoreSettings:
    model: str = ""
    """The scorer: `builtin`, a Hugging Face classifier, a fastText model, a file from `webtext classifier`, or
    `FILE.py:NAME`.
    Default: required."""
    label: str = ""
    """For a model with several labels, the one whose probability is the score."""
    min: float | None = None
    """Drop a document that scores below this, or has no score."""
    max: float | None = None
    """Drop a document that scores above this, or has no score."""
    keep_unscored: bool = False
    """Let a document that has no score pass those two limits."""


@dataclass(frozen=True)
class CurationSettings:
    """The whole tree. `webtext.curate.configuration` builds it from dotted keys."""

    input: InputSettings = field(default_factory=InputSettings)
    links: LinkSettings = field(default_factory=LinkSettings)
    fetch: FetchSettings = field(default_factory=FetchSettings)
    extract: ExtractSettings = field(default_factory=ExtractSettings)
    repair: RepairSettings = field(default_factory=RepairSettings)
    filter: FilterSettings = field(default_factory=FilterSettings)
    boilerplate: BoilerplateSettings = field(default_factory=BoilerplateSettings)
    dedup: DedupSettings = field(default_factory=DedupSettings)
    split: SplitSettings = field(default_factory=SplitSettings)
    tokenizer: TokenizerSettings = field(default_factory=TokenizerSettings)
    output: OutputSettings = field(default_factory=OutputSettings)
    card: CardSettings = field(default_factory=CardSettings)
    # The `Settings` of each built-in filter, by its section. A tree that is made by hand has none, for the defaults.
    filters: dict[str, Section] = field(default_factory=dict, hash=False)
    scores: dict[str, ScoreSettings] = field(default_factory=dict, hash=False)  # by their column
    # custom.NAME.KEY, by name and key. The types are in the user's class, and are checked when that is loaded.
    custom: dict[str, dict[str, Any]] = field(default_factory=dict, hash=False)
    # The values that single sources have of their own, by source and dotted key. `of` applies them.
    sources: dict[str, dict[str, Any]] = field(default_factory=dict, hash=False)
    names_engine: bool = False  # if not, a folder with discarded pages keeps the engine of their text

    def section(self, name: str) -> Section:
        return getattr(self, name) if name in SECTIONS else self.filters[name]

    def with_values(self, values: Mapping[str, Any], shown_as: str = "") -> "CurationSettings":
        """Change single settings, by their dotted keys. An error puts `shown_as` before the key."""
        sections, filters = {}, dict(self.filters)
        for name in dict.fromkeys(key.partition(".")[0] for key in values):
            before = self.section(name)
            unchanged = {f"{name}.{key}": value for key, value in vars(before).items()}
            after = build_section(type(before), name, {**unchanged, **values}, shown_as)
            if name in SECTIONS:
                sections[name] = after
            else:
                filters[name] = after
        return dataclasses.replace(self, filters=filters, **sections)

    def of(self, source: str) -> "CurationSettings":
        """Return the settings that hold for one source."""
        return self.with_values(self.sources.get(source, {}), shown_as=f"sources.{source}.")

    def input_of(self, source: str) -> InputSettings:
        return self.of(source).input

    @property
    def writing(self) -> Writing:
        return Writing(self.extract.format, self.repair.enabled)

    @property
    def link_rules(self) -> LinkSettings:
        """The settings of links, with PDFs let through if they are read."""
        extensions = tuple(name for name in self.links.blocked_extensions if not (self.extract.pdf and name == "pdf"))
        return dataclasses.replace(self.links, blocked_extensions=extensions)

    def without_effect(self) -> dict[str, str]:
        """Map each changed setting that does nothing to the setting that it waits for."""
        for_a_source = any(self.of(source).boilerplate.enabled for source in self.sources)
        boilerplate = idle_settings(self.boilerplate, "boilerplate", self.boilerplate.enabled or for_a_source)
        return boilerplate | idle_settings(self.tokenizer, "tokenizer", True) | idle_settings(self.dedup, "dedup", True)

    def for_manifest(self) -> dict[str, Any]:
        """Return the sections without what describes the machine; a proxy's URL can also hold a password."""
        saved = {name: without_folders(getattr(self, name)) for name in SECTIONS}
        for name in ("proxy", "connections", "keep_pages"):
            del saved["fetch"][name]
        for name in ("base", "connections"):
            del saved["input"][name]
        if os.path.exists(self.tokenizer.name):
            saved["tokenizer"]["name"] = os.path.basename(os.path.abspath(self.tokenizer.name))
        return saved


SECTIONS: dict[str, Any] = {
    part.name: part.type for part in dataclasses.fields(CurationSettings) if dataclasses.is_dataclass(part.type)
}
