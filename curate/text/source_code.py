"""Tells a source file from prose, by its name or else by its lines. No repair is right for one."""

import posixpath
import re

SOURCE_CODE = "text/x-source"  # the content type of a ready text that is named as a source file

# Not .php, .asp and .jsp, which are the names of saved pages too.
_NAMES = """
    .ada .adb .asm .awk .bash .bat .c .cc .cfg .cjs .clj .cljs .cmake .coffee .cpp .cr .cs .css .cu .cuh .cxx .d .dart
    .el .elm .erl .ex .exs .f90 .fish .fs .glsl .go .gradle .groovy .h .hh .hpp .hs .ini .java .jl .js .jsx .kt .kts
    .less .lisp .lua .m .mjs .mk .ml .mli .mm .nim .nix .pas .pl .pm .properties .proto .ps1 .py .pyi .pyx .r .rb .rkt
    .rs .s .sass .scala .scm .scss .sed .sh .sol .sql .sv .svelte .swift .tcl .tex .tf .toml .ts .tsx .v .vb .vhd .vim
    .vue .xsl .xslt .yaml .yml .zig .zsh makefile dockerfile gemfile rakefile cmakelists.txt
"""
_SOURCE_NAMES = frozenset(_NAMES.split())
_DECLARED = re.compile(r"\s*(?:#! ?/|<\?php\s)")
_CODE_LINE = re.compile(
    r"""(?:import\ [\w.{*"(]\S*(?:$|,|\ (?:as|from)\ )|from\ [\w.]+\ import\b
    | (?:def|func|fn|function|sub)\ [\w.]+\ ?[({]
    | class\ \w+\ ?[(:{]|\#\ ?(?:include|define)\ |package\ [\w.]+;?$|return\b[^.]*(?:\.\w.*)?$
    | (?:(?:const|let|var|my)\ )?[$@A-Za-z_][\w.\[\]]*\ ?[-+:|]?=\ ?\S|[A-Za-z_][\w.]*\(.*[(),;]$
    | (?:if|elif|for|while|with)\ .*[=<>(\[_].*:$|(?:else|try|finally):$
    | [\[\](){};,\ ]+$|["'].*["']\ ?:\ .*,$|["']\S*["'],$|.*\{$|.*(?:\w\(|=|->|::).*;$)""",
    re.VERBOSE,
)
_COMMENT = re.compile(r"//|/?\*|#(?! ?(?:include|define) )|--")
_SENTENCE = re.compile(r"(?:[^\W\d][\w'’-]*[,;:]? ){7}")
_LOOKED_AT = 2000  # characters


def is_named_as_source(path: str) -> bool:
    name = posixpath.basename(path).lower()
    return name in _SOURCE_NAMES or posixpath.splitext(name)[1] in _SOURCE_NAMES


def declares_its_language(text: str) -> bool:
    return bool(_DECLARED.match(text))


def is_source_code(text: str) -> bool:
    """For a text without a name: most of its first lines have the syntax of code, and hardly any is a sentence.

    >>> is_source_code('import os\\nMARKS = [\\n    "&quot;",\\n]'), is_source_code("Let x = 1.\\nThen f(x) is 2.")
    (True, False)
    """
    start = text[:_LOOKED_AT]
    if declares_its_language(start):
        return True
    if "```" in start or not any(sign in start for sign in "={;("):
        return False
    without_docstrings = "".join(start.split('"""')[::2])
    lines = [line for line in map(str.strip, without_docstrings.split("\n")) if line and not _COMMENT.match(line)]
    if 10 * sum(len(line) for line in lines if _SENTENCE.match(line)) > sum(map(len, lines)):
        return False
    return sum(bool(_CODE_LINE.match(line[:300])) for line in lines) >= max(len(lines) / 2, 3)
