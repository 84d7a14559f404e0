"""Writes the kept blocks as one text that holds both formats, so that a change of format extracts nothing again.

What only Markdown shows stands between two MARKDOWN_MARKs, and code between two CODE_MARKs.
"""

import re
from collections.abc import Iterable

from webtext.curate.extract.block import Block, Shape
from webtext.curate.settings import TextFormat
from webtext.curate.text.code import CODE_MARK

MARKDOWN_MARK = "\x03"
_BACKTICKS = re.compile("`+")
_INLINE_CODE = re.compile(f"{CODE_MARK}([^{CODE_MARK}]*){CODE_MARK}")


def lay_out(blocks: Iterable[Block]) -> str:
    parts, before = [], None
    for block in (block for block in blocks if block.kept):
        if before and block.starts_post:
            parts += ["\n\n", _markdown("---\n"), "\n"]
        elif before:
            is_one_list = block.list_number and block.list_number == before.list_number
            parts.append(
                "\n"
                if is_one_list and block.starts_item and before.starts_item and before.shape is Shape.PARAGRAPH
                else "\n\n"
            )
        parts.append(_written(block))
        before = block
    return "".join(parts)


def in_format(text: str, text_format: TextFormat) -> str:
    """The marks of code stay, for the repair."""
    pieces = text.split(MARKDOWN_MARK)
    return "".join(pieces if text_format == "markdown" else pieces[::2])


def _markdown(text: str) -> str:
    return f"{MARKDOWN_MARK}{text}{MARKDOWN_MARK}"


def _code(opening: str, code: str, closing: str) -> str:
    return f"{CODE_MARK}{_markdown(opening)}{code}{_markdown(closing)}{CODE_MARK}"


def _written(block: Block) -> str:
    text = block.text.replace(MARKDOWN_MARK, "")  # a page can hold the marks too
    if block.shape is Shape.CODE:
        fence, opening = _fence(text, 3), f"{block.marker.rstrip()}\n" if block.marker.strip(" -") else ""
        return opening + _code(f"{fence}{block.language}\n", text.replace(CODE_MARK, ""), f"\n{fence}")
    if block.shape is Shape.TABLE:
        rows = [[_with_backticks(cell) for cell in row.split("\t")] for row in text.split("\n")]
        return _table(rows)
    if block.shape is Shape.HEADING:
        return _markdown(f"{'#' * block.level} ") + block.marker.lstrip(" -") + _with_backticks(text.replace("\n", " "))
    return block.marker + _with_backticks(text)


def _fence(code: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _BACKTICKS.findall(code))])


def _with_backticks(text: str) -> str:
    if CODE_MARK not in text:
        return text
    return text.replace(CODE_MARK, "") if text.count(CODE_MARK) % 2 else _INLINE_CODE.sub(_quoted, text)


def _quoted(code: re.Match[str]) -> str:
    fence, gap = _fence(code[1], 1), " " if "`" in code[1] else ""
    return _code(fence + gap, code[1], gap + fence)


def _table(rows: list[list[str]]) -> str:
    lines = []
    for row in rows:
        cells = " | ".join(cell.replace("|", _markdown("\\") + "|") for cell in row)
        lines.append(_markdown("| ") + cells.strip() + _markdown(" |"))
    lines[0] += _markdown("\n|" + " --- |" * len(rows[0]))
    return "\n".join(lines)
