"""What each format's folder holds."""

import re
from collections.abc import Callable
from pathlib import Path

from webtext.core.errors import require
from webtext.train.export.card import model_card
from webtext.train.export.folder import replacing
from webtext.train.export.huggingface import write_configuration, write_weights
from webtext.train.export.source import Source
from webtext.train.export.tokens import check_folder
from webtext.train.model.families import FAMILIES, require_causal


def export(source: Source, kind: str, precision: str, out: Path, say: Callable[[str], None]) -> None:
    if kind != "hf":
        require_causal(source.config, f"--format {kind}")
    shape = FAMILIES[source.config.family].write_config(source.config)  # first, since it may refuse
    if kind != "gguf" and shape["model_type"] == "qwen2" and not source.has_qwens_tokenizer:
        source = source.with_output_bias()
        shape = FAMILIES[source.config.family].write_config(source.config)
    require(
        not source.config.window or kind in ("onnx", "triton") or (kind == "hf" and "sliding_window" in shape),
        f"With --format {kind}, a model of this shape would lose its model.window. Take --format onnx.",
    )
    with replacing(out) as folder:
        if kind == "hf":
            write_weights(source, precision, folder)
        elif kind == "gguf":
            from webtext.train.export.gguf_file import write_gguf

            write_gguf(source, str(shape["model_type"]), precision, folder, say)
        else:
            from webtext.train.export.check import check_graph
            from webtext.train.export.graph import GRAPH, write_graph
            from webtext.train.export.triton import triton_configuration

            home = folder
            if kind == "triton":
                folder /= re.sub(r"[^A-Za-z0-9_-]+", "_", source.name).strip("_") or "model"
                home = folder / "1"  # the model's version
                home.mkdir(parents=True)
            write_graph(source, precision, home)
            say(check_graph(home / GRAPH, source, precision))
            if kind == "triton":
                configuration = triton_configuration(folder.name, home / GRAPH, on_cpu=precision == "int8")
                (folder / "config.pbtxt").write_text(configuration)
        if kind != "gguf":  # which holds all that itself
            write_configuration(source, shape, precision, folder)
            say(check_folder(source, folder))
        card = model_card(source, precision, kind)
        (folder / "README.md").write_bytes(card.encode(errors="replace"))
