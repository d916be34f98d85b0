"""Formats an Office equation (OMML) as linear text, such as (a+b)/2 or x²."""

import re
from collections.abc import Callable
from typing import Any

from ctrlkit_plugins.readers.outline import SUPERSCRIPT_TABLE
from ctrlkit_plugins.readers.word_parts.package import M, W

_ATOM = re.compile(r"\d+(?:[.,]\d+)?|[^\W\d]+|.|\([^()]*\)|")
_SEPARATORS = {"m": "; ", "mr": ", ", "eqArr": "; ", "oMathPara": "; "}


def format_equation(element: Any, read_run: Callable[[Any], str]) -> str:
    """Return the text of the math `element`. `read_run` gives the visible text of a run."""

    def format_child(name: str) -> str:
        child = element.find(M + name)
        return "" if child is None else format_equation(child, read_run)

    def get_property(name: str, default: str) -> str:
        node = element.find(f"{element.tag}Pr/{M}{name}")
        return default if node is None else str(node.get(f"{M}val", ""))

    def format_scripts() -> str:
        lower, upper = format_child("sub") or format_child("lim"), format_child("sup")
        is_numeric = re.fullmatch(r"[-+−]?[0-9]*", upper)
        return (lower and f"_{_parenthesize_compound(lower)}") + (
            upper.translate(SUPERSCRIPT_TABLE) if is_numeric else f"^{_parenthesize_compound(upper)}"
        )

    if element.tag in (f"{M}r", f"{W}r"):
        return read_run(element)
    match name := element.tag.removeprefix(M):
        case "f":
            numerator, denominator = format_child("num"), format_child("den")
            if get_property("type", "bar") == "noBar":
                return f"{numerator}, {denominator}"
            previous = element.getprevious()
            is_mixed_number = previous is not None and "".join(previous.itertext())[-1:].isdigit()
            return f"{' ' * is_mixed_number}{_parenthesize_compound(numerator)}/{_parenthesize_compound(denominator)}"
        case "sSup" | "sSub" | "sSubSup" | "limLow" | "limUpp":
            return format_child("e") + format_scripts()
        case "sPre":
            return format_scripts() + format_child("e")
        case "nary":
            return f"{get_property('chr', '∫')}{format_scripts()} {format_child('e')}"
        case "rad":
            return f"{format_child('deg').translate(SUPERSCRIPT_TABLE)}√{_parenthesize_compound(format_child('e'))}"
        case "func":
            argument = format_child("e")
            return format_child("fName") + (argument if argument.startswith("(") else f" {argument}")
        case "acc":
            return format_child("e") + get_property("chr", "\u0302")
        case "bar":
            return format_child("e") + "\u0304"
        case "d":
            arguments = (format_equation(child, read_run) for child in element.iterchildren(f"{M}e"))
            return (
                get_property("begChr", "(") + get_property("sepChr", "|").join(arguments) + get_property("endChr", ")")
            )
    texts = (format_equation(child, read_run) for child in element.iterchildren("{*}*"))
    return _SEPARATORS.get(name, "").join(filter(None, texts))


def _parenthesize_compound(text: str) -> str:
    return text if _ATOM.fullmatch(text) else f"({text})"
