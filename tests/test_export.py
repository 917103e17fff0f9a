"""numbers.tex, in the real pdflatex."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from pypdf import PdfReader

from innerproduct.claims.export import check_exports, export_files

DOCUMENT = r"""\documentclass{article}\input{numbers}\begin{document}
\Tokens{} / \endScore{} / \innerproduct{L} / \innerproduct{Delta} / \innerproduct{fi} / $\Delta$ \section{\Tokens}
\end{document}"""


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on the PATH")
def test_any_token_and_any_name_compiles():
    numbers = {"tokens": ["\n", "\ufffd", "医", "🦊", "café", "«ð»", "--", "%#&"], "score": 12.5}
    exports = {name: {"number": "score"} for name in ("L", "Delta", "endScore", "fi")} | {
        "Tokens": {"number": "tokens"}
    }
    assert len(check_exports(exports, [])) == 2
    Path("numbers.tex").write_bytes(export_files(exports, numbers)["numbers.tex"])
    Path("paper.tex").write_text(DOCUMENT)
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0 and "The name Delta is taken" in done.stdout, done.stdout
    text = "".join(PdfReader("paper.pdf").pages[0].extract_text().split())
    assert "[U+533B],[U+1F98A]" in text and "--,%#&]/12.5/12.5/12.5/12.5/" in text


def test_no_shortcode_is_left_for_quarto_to_run():
    variables = export_files({"Token": {"number": "token"}}, {"token": "{{< var Other >}}"})["_variables.yml"]
    assert yaml.safe_load(variables)["Token"].replace("\\", "") == "{{\u2060< var Other >\u2060}}"


def exported(value, **export):
    files = export_files({"X": {"number": "x", **export}}, {"x": value})
    return files["numbers.tex"].decode().rpartition("{\\X}")[2][1:-2], yaml.safe_load(files["_variables.yml"])["X"]


@pytest.mark.parametrize(
    ("value", "style", "shown"),
    [
        (0.000004, ".1%", "0.00040%"),
        (0.99996, ".1%", "99.996%"),
        (-0.004, ".2f", "-0.004"),
        (-0.0, ".2f", "0.00"),
        (0, ".1%", "0.0%"),
        (1.0, ".1%", "100.0%"),
    ],
)
def test_only_zero_is_written_as_zero_and_only_one_as_100_percent(value, style, shown):
    assert exported(value, format=style)[1] == shown


def test_every_space_of_a_token_is_kept():
    assert exported(" a b  c ") == (" a b \\ c ", "\xa0a b\xa0\xa0c\xa0")
