"""`webtext compare`: what sets finished corpora apart, and which trains the better model. Start at experiment.py."""

SIDES = ("a", "b")  # of any pair, in JSON


def letter(number: int) -> str:
    """Name a corpus by its place in the call.

    >>> [letter(number) for number in (0, 1, 25, 26)]
    ['A', 'B', 'Z', 'AA']
    """
    return (letter(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)
