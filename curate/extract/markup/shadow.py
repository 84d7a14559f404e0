"""Puts the content of declarative shadow roots where a browser shows it."""

from collections import defaultdict

from webtext.curate.extract.markup.nodes import Node, attribute


def compose_shadow_roots(roots: list[Node]) -> None:
    """A host shows its shadow root in place of its children, and those only through slots. Inner hosts go first."""
    for root in reversed(roots):
        if (host := root.parent) is None:
            continue
        root.strip_tags(["style", "script", "svg"])
        if not root.text().strip():  # it only arranges the children, so they need not be copied
            root.decompose(recursive=False)
            continue
        by_slot = defaultdict[str, list[Node]](list)
        for child in [*host.iter(include_text=True)]:
            if child.mem_id != root.mem_id:
                by_slot[attribute(child, "slot") if child.is_element_node else ""].append(child)
                child.decompose(recursive=False)
        for slot in root.css("slot"):
            children = by_slot.pop(attribute(slot, "name"), [])
            if all(child.is_empty_text_node for child in children):
                slot.unwrap(delete_empty=True)  # its own content is the default
            else:
                for child in children:
                    slot.insert_before(child)
                slot.decompose(recursive=False)
        root.unwrap()
