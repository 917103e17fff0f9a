"""Formulas are written once, in Typst's syntax. Typst also turns them into MathML for the HTML."""

import re

import typst

from innerproduct.base.errors import UserError


def to_mathml(formulas: list[tuple[str, bool]]) -> dict[tuple[str, bool], str]:
    """Each formula comes with whether it stands on a line of its own."""
    source = "\n\n".join(f"$ {text} $" if block else f"${text}$" for text, block in formulas)
    try:
        page = typst.compile(source.encode(), format="html", ignore_system_fonts=True) if formulas else b""
    except typst.TypstError as error:
        for formula in formulas if len(formulas) > 1 else []:
            to_mathml([formula])  # to name the one at fault
        mend = "Formulas are in Typst's syntax, not LaTeX's. Write a dollar sign as \\$."
        raise UserError(f"the formula {source[:80]} in a template is not valid: {error}. {mend}") from None
    assert isinstance(page, bytes)
    return dict(zip(formulas, re.findall(r"<math\b.*?</math>", page.decode(), re.DOTALL), strict=True))
