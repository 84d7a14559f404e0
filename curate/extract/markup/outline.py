"""A page as the engines see it: its blocks of text, what each is made of, and the elements that hold them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from webtext.curate.extract.block import Block
from webtext.curate.extract.markup.nodes import Node


class Box(NamedTuple):
    """An element that holds the blocks from `start` up to `end`."""

    parent: int
    start: int
    end: int
    name: str  # its tag, classes, id and role, as words
    style: str  # its tag and first class, which it shares with elements of its kind


class Makeup(NamedTuple):
    """What a block is made of, beside its text."""

    box: int
    linked: int  # characters
    bold: int
    italic: int
    links: int
    pictures: int  # since the block before
    controls: int
    rules: int


@dataclass
class Outline:
    blocks: list[Block] = field(default_factory=list)
    makeup: list[Makeup] = field(default_factory=list)  # of each block
    leads: list[str] = field(default_factory=list)  # of each block: the elements that open it, and its first link
    boxes: list[Box] = field(default_factory=list)  # in the order of their start tags; the first is the body
    listings: list[tuple[Node, Block]] = field(default_factory=list)  # the elements of the code blocks and tables
    hidden: list[Node] = field(default_factory=list)  # the inline elements that were passed over
