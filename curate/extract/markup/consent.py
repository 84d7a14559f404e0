"""Takes the dialogs that ask for consent to cookies out of a page."""

import re

from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import Node, attribute, is_inside, names_of

_CANDIDATES = (
    "button, dialog, [role$=dialog], [aria-modal], [aria-label*=cookie], [class*=cookie], [class*=consent], "
    "[class*=gdpr], [id*=cookie], [id*=consent], [id*=gdpr], [id*=onetrust], [id*=didomi], [id*=cmp]"
)
_CONSENT_NAME = re.compile(
    r"onetrust|didomi|(?:cookies?|consent|gdpr)[-_]*(?:banner|bar|consent|dialog|modal|notice|overlay|popup|wall)", re.I
)
_CONSENT_WORDS = re.compile(
    r"cookie|consent|privacy|partners|personal (?:data|information)|einwillig|datenschutz|ciasteczk|çerez|куки", re.I
)
_AGREEMENT = re.compile(
    r"\b(?:ac+e[pi]?t|agree|allow|reject|decline|got it|ok\b|okay|i understand|ak[zc]ept|akkoord|zustimm|ablehn"
    r"|einverstanden|refus|rechaz|kabul|godk|прин|соглас)|同意|接受|동의",
    re.IGNORECASE,
)
_CHARACTERS_PER_CONSENT_WORD = 600
_LONGEST_LABEL, _SHORTEST_DIALOG, _LONGEST_DIALOG = 40, 100, 2000  # characters
_MOST_BUTTONS = 10  # that agree and are followed up, since each can cost a reading of the whole page


def remove_consent_dialogs(elements: Elements) -> None:
    """A name alone does not tell, since a recipe or a policy can be about cookies, and a wrapper can note consent."""
    candidates = elements.select(_CANDIDATES)
    for node in candidates:
        if node.tag != "button" and _is_named_a_dialog(node):
            _remove_if_on_consent(node)
    buttons = [node for node in candidates if node.tag == "button" and _agrees(node)]
    for button in buttons[:_MOST_BUTTONS]:
        if dialog := _dialog_around(button):
            _remove_if_on_consent(dialog)


def _is_named_a_dialog(node: Node) -> bool:
    if node.tag in ("body", "main", "article", "a") or node.css_first("main, article") is not None:
        return False
    if node.tag == "dialog" or "dialog" in attribute(node, "role") or "aria-modal" in node.attrs:
        return True
    if node.css_first("h1") is not None:
        return False
    is_named = _CONSENT_NAME.search(names_of(node)) and not is_inside(node, "main", "article")
    return bool(is_named) or any(map(_agrees, node.css("button, a, input, [role]")))


def _dialog_around(button: Node) -> Node | None:
    """One whose names say nothing is the smallest element that has the button, and a text to agree to."""
    if is_inside(button, "main", "article"):
        return None
    around = button.parent
    while around is not None and len(around.text(strip=True)) < _SHORTEST_DIALOG:
        around = around.parent
    if around is None or len(text := around.text(strip=True)) > _LONGEST_DIALOG:
        return None
    is_apart = around.tag not in ("body", "html") and around.css_first("h1, main, article") is None
    return around if is_apart and len(_CONSENT_WORDS.findall(text)) > 1 else None


def _agrees(control: Node) -> bool:
    label = control.text() + attribute(control, "value")
    return len(label.strip()) < _LONGEST_LABEL and bool(_AGREEMENT.search(label))


def _remove_if_on_consent(node: Node) -> None:
    text = " ".join(node.text(separator=" ").split())
    if _CHARACTERS_PER_CONSENT_WORD * len(_CONSENT_WORDS.findall(text)) >= len(text):
        node.decompose(recursive=False)
