"""A comparison's tables as CSV and as LaTeX."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence

from ctrlkit.toolkit import Comparison, Estimate, list_fields, remove_control_characters
from ctrlkit_plugins.writers.tables import escape_cell

_LATEX_ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "-": "-{}",
    # After a line break or a rule, these two would start an argument.
    "[": "{[}",
    "*": "{*}",
}
_UNICODE_MACRO = (
    "% pdfLaTeX prints the second argument for a character that it lacks. LuaLaTeX and XeLaTeX print the character.\n"
    r"\providecommand{\ctrlkitchar}[2]{\ifdefined\Umathcode#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else#2\fi\fi}"
    "%\n"
)
_DOCUMENT = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[landscape,margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\newsavebox{\tablebox}
\newcommand{\showtable}[2]{\par\noindent #1\par\nopagebreak\medskip\sbox{\tablebox}{\input{#2}}\noindent
  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\usebox{\tablebox}}\par\bigskip}
\begin{document}
%s\end{document}
"""


def render_comparison_files(comparison: Comparison) -> dict[str, bytes]:
    """Return the tables by file name, with `report.tex`, a LaTeX document that includes the `.tex` ones."""
    files = {"table.csv": _render_csv(comparison, comparison.estimates), "table.tex": _render_latex_means(comparison)}
    body = f"\\showtable{{{comparison.means_caption}. The best value is in bold.}}{{table}}\n"
    if comparison.differences:
        files["differences.csv"] = _render_csv(comparison, comparison.differences)
        files["differences.tex"] = _render_latex_differences(comparison)
        body += "\\showtable{Differences from the first recipe, with paired 95\\% intervals.}{differences}\n"
    files["report.tex"] = _DOCUMENT % body
    return {name: text.encode(errors="replace") for name, text in files.items()}


def _render_csv(comparison: Comparison, estimates: Mapping[str, Mapping[str, Estimate]]) -> str:
    has_deviations = estimates is comparison.estimates and any(comparison.standard_deviations.values())
    suffixes = ("", "_low", "_high", *["_sd"] * has_deviations)
    fields, buffer = list_fields(estimates), io.StringIO()
    buffer.write("\ufeff")  # Without this mark, Excel reads UTF-8 as Windows-1252.
    writer = csv.writer(buffer)
    writer.writerow(["recipe", "documents", "seeds", "failed", *(escape_cell(f + s) for f in fields for s in suffixes)])
    for label, row in estimates.items():
        cells = [escape_cell(label), comparison.documents, comparison.seed_counts[label], comparison.failed[label]]
        for field in fields:
            values = [*row.get(field, [None] * 3), comparison.standard_deviations[label].get(field)]
            cells += [None if value is None else f"{value:z.10g}" for value in values[: len(suffixes)]]
        writer.writerow(cells)
    return buffer.getvalue()


def _render_latex_means(comparison: Comparison) -> str:
    fields = list_fields(comparison.estimates)
    rows = {label: [_format_mean(comparison, label, field) for field in fields] for label in comparison.estimates}
    if any(comparison.failed.values()):
        fields.append("failed")
        rows = {label: [*cells, f"${comparison.failed[label]}$"] for label, cells in rows.items()}
    arrows = {True: r" $\uparrow$", False: r" $\downarrow$", None: ""}
    return _render_tabular([escape_latex(f) + arrows[comparison.is_higher_better.get(f)] for f in fields], rows)


def _format_mean(comparison: Comparison, label: str, field: str) -> str:
    """Every mean that prints the same as the best one is bold."""
    if field not in comparison.estimates[label]:
        return ""
    text = comparison.format_number(field, comparison.estimates[label][field].mean)
    means = [row[field].mean for row in comparison.estimates.values() if field in row]
    if field in comparison.is_higher_better and len(means) > 1:
        best_mean = max(means) if comparison.is_higher_better[field] else min(means)
        text = rf"\mathbf{{{text}}}" if text == comparison.format_number(field, best_mean) else text
    deviation = comparison.standard_deviations[label].get(field)
    return f"${text}$" if deviation is None else rf"${text} \pm {comparison.format_number(field, deviation)}$"


def _render_latex_differences(comparison: Comparison) -> str:
    def format_difference(field: str, estimate: Estimate) -> str:
        return r"${}\;[{}, {}]$".format(*(comparison.format_number(field, value) for value in estimate))

    fields = list_fields(comparison.differences)
    rows = {
        label: [format_difference(field, row[field]) if field in row else "" for field in fields]
        for label, row in comparison.differences.items()
    }
    return _render_tabular(list(map(escape_latex, fields)), rows)


def _render_tabular(headers: Sequence[str], cells_by_label: Mapping[str, Sequence[str]]) -> str:
    rows = [["recipe", *headers], *([escape_latex(label), *cells] for label, cells in cells_by_label.items())]
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{l{'r' * len(headers)}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    text = "\n".join([*lines, "\\end{tabular}%\n"])
    preamble = "% For \\input in a document with \\usepackage{booktabs}, such as report.tex.\n"
    return preamble + ("" if text.isascii() else _UNICODE_MACRO) + text


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` literally, on one line."""
    line = " ".join(remove_control_characters(unicodedata.normalize("NFC", text)).split())
    escaped = "".join(_LATEX_ESCAPES.get(c, c) if c.isascii() else _escape_non_ascii(c) for c in line)
    # A hyphen needs its group only before another, with which it would form a dash.
    escaped = re.sub(r"-\{\}(?!-)", "-", escaped)
    # A parenthesis that starts a row would be read as an argument of the rule above it.
    return f"{{}}{escaped}" if escaped.startswith("(") else escaped


def _escape_non_ascii(character: str) -> str:
    if "α" <= character <= "ω" and character not in "ος":
        return f"$\\{unicodedata.name(character).split()[-1].lower().replace('lamda', 'lambda')}$"
    return rf"\ctrlkitchar{{{character}}}{{[U+{ord(character):04X}]}}"
