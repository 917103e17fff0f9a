"""Values marked in an article: finding them, reading them, and rewriting them with `check --fix`."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innerproduct.base.errors import UserError
from innerproduct.claims.fix import rewrite, sentence
from innerproduct.claims.load import claims_files, read_claims, without_prose
from innerproduct.claims.markdown import Finder
from innerproduct.claims.notation import Unreadable, agrees

MARK = "<!-- m: rank.parameters -->"
FINDER = Finder({"m"}, {"rank", "foundations"})
PROBABILITY, PARAMETERS = 0.0940, 134_515_008


def marked(text):
    """¤ stands for the claim's comment."""
    return text.replace("¤", MARK)


def fixed(text, *measured):
    """The text after --fix, or None if a claim in it is left with a status other than 0."""
    text = marked(text)
    marks = FINDER.find(text).claims
    assert len(marks) == len(measured)
    try:
        if not all(mark.value for mark in marks):
            return None
        wrong = {i: right for i, right in enumerate(measured) if not agrees(marks[i].value.published, right)}
    except Unreadable:
        return None
    rewritten = rewrite(text, marks, wrong, FINDER)
    assert rewritten.marks or rewritten.text == text
    return None if rewritten.left else rewritten.text.replace(MARK, "¤")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("gets **9.4%**¤", "9.4%"),
        ('and `" the"`¤', " the"),
        ("and `␣the`¤", " the"),
        ("and ␣the¤", " the"),
        ("the token “ Paris”¤", " Paris"),
        ('the token "*"¤', "*"),
        ('a line end, `"\\n"`¤', "\n"),
        ("has _about 135 million_¤", "about 135 million"),
        ("in 2024, 65,536¤", "65,536"),
        ("a top-5¤", "5"),
        ("falls by –0.31 ¤", "–0.31"),
        ("so $9.4\\%$¤", "9.4%"),
        ("[268&nbsp;MB](https://example.org/a_(1) 'b')¤", "268\xa0MB"),
        ("9.4%[^1]¤", "9.4%"),
        ("9.4% [@lee2020]¤", "9.4%"),
        ("more\nthan **99%**¤", "more than 99%"),
        ("summed over `12`¤", "12"),
        ("has over 12¤", "over 12"),
        ("5<!-- a remark --> 6¤", "6"),
        ("3 -> 5¤", "5"),
        ("<td>1</td><td>-5¤", "-5"),
        ("5%–10%¤", "10%"),
        ("5--10¤", "10"),
        ("概率为9.4%¤", "9.4%"),
        ("(see above, 9.4%)¤", "9.4%"),
        ("of shape (2, 6, 1024)¤", "(2, 6, 1024)"),
        ("few (9.4%)¤", "9.4%"),
        ("its size (1,024)¤", "1,024"),
        ("is it tied? Yes¤", "Yes"),
        ("wrapped 3.5\n¤", "3.5"),
        ("![Paris gets 9.4%¤](a.png)", "9.4%"),
        ("1.6 × 10^-5^¤", "1.6 × 10^-5"),
        ("12.5¤%", "12.5%"),
        ("**120**¤ million", "120 million"),
    ],
)
def test_the_value_of_a_claim(written, value):
    [mark] = FINDER.find(marked(f"Text {written} more.")).claims
    assert (mark.value.published, mark.model, mark.number) == (value, "m", "rank.parameters")


@pytest.mark.parametrize(
    ("written", "measured"),
    [
        ("0.25 ± 0.09¤", 0.09),
        ("1/3¤", 3),
        ("1¤/3", 1),
        ("$\\frac{1}{3}$¤", 3),
        ("$2^{10}$¤", 10),
        ("120 million [12]¤", 12),
        ("120 million<sup>12</sup>¤", 12),
        ("$- 0.83$¤", 0.83),
        ("minus 3¤", 3),
        ("wrapped\n> 99%¤", 0.99),
        ("12%<sup>3</sup>¤", 3),
        ("not over 50%¤", 0.6),
        ("isn't more than 50%¤", 0.6),
        ("summed over 12¤ heads", 30),
        ("120¤ Mio.", 120),
        ("12¤.5", 12),
        ("not true¤", True),
        ("the end.¤", 1),
        ("{{ m.rank.parameters | fixed(2) }}¤", 2),
    ],
)
def test_a_part_of_a_quantity_is_not_reproduced(written, measured):
    assert fixed(f"It is {written}", measured) is None


@pytest.mark.parametrize(
    ("written", "measured", "new"),
    [
        ("12.5¤%", PROBABILITY, "9.4¤%"),
        ("12.5¤ per cent", PROBABILITY, "9.4¤ per cent"),
        ("120¤ million", PARAMETERS, "135¤ million"),
        ("120¤ parameters", PARAMETERS, "134515008¤ parameters"),
        ("$16\\%$¤", PROBABILITY, "$9\\%$¤"),
        ("12.5%¤", 0.000004, "0.00040%¤"),
        ("12.5%¤", 0.99996, "99.996%¤"),
        ("3 GFLOP¤", 1.64e8, "0.16 GFLOP¤"),
        ("0.25¤ ± 0.05", PROBABILITY, "0.09¤ ± 0.05"),
        ("$49{,}152$¤", 50257, "$50{,}257$¤"),
        ("**135** million¤", 81.9e6, "**82** million¤"),
        ("about [80 million](a.html)¤", 135e6, "about [140 million](a.html)¤"),
        (r"$1.6 \times 10^{-5}$¤", 0.00218, r"$2.2 \times 10^{-3}$¤"),
        ("1.6 × 10<sup>5</sup>¤", 2.18e-12, "2.2 × 10<sup>-12</sup>¤"),
        ("&minus;0.31¤", -12.5, "&minus;12.50¤"),
        ("&minus;0.31¤", 0.5, "0.50¤"),
        ("*0.31*&nbsp;%¤", -0.005, "*-0.50*&nbsp;%¤"),
        ("`12`¤ of 30", 14, "`14`¤ of 30"),
        ("(2, 6)¤", [3, 6, 1], "(3, 6, 1)¤"),
        ('`" a"`¤', " the", '`" the"`¤'),
        ("$49{,}152$¤", 512, None),
        (r"$2 \times 10^5$¤", 3e12, None),
        ("at least **5**¤", 3, None),
        ("up to 50%¤", 0.6, None),
        ("50%¤ or more", 0.6, None),
        ("50.304¤ Tokens", 49152, None),
        ("in block 3 576¤ rows", 1536, None),
        ("5¤–10%", 0.04, None),
        ("120¤ or 130 million", PARAMETERS, None),
        ("1 in 10¤", PROBABILITY, None),
        ("120 million [12](#ref)¤", PARAMETERS, None),
        ("120 million (Lee, 2020)¤", PARAMETERS, None),
        ("120 million weights (2020)¤", PARAMETERS, None),
        ("9% (see Table 2)¤", PROBABILITY, None),
        ("12.5¤ százalék", PROBABILITY, None),
        ("268¤ MB", 300, None),
        ("lower by 0.31¤", -0.5, None),
        ("最可能的词是巴黎¤", " the", None),
        ('"a"¤', "<b>", None),
        ("12.5¤", " Paris", None),
    ],
)
def test_what_is_rewritten_and_what_is_left(written, measured, new):
    assert fixed(f"It is {written}", measured) == (new and f"It is {new}")


def test_neighbours_that_are_both_claims_and_claims_that_share_a_value():
    assert fixed("0.25¤ ± 0.05¤; 5%¤–10%¤; 1¤/3¤", 0.3, 0.07, 0.04, 0.2, 2, 5) == "0.30¤ ± 0.07¤; 4%¤–20%¤; 2¤/5¤"
    assert [fixed("Both have 5¤¤.", *right) for right in ((6, 6), (5, 6), (6, 7))] == ["Both have 6¤¤.", None, None]


def test_tables():
    table = "| Model | {} |\n|---|--:|\n| a \\| b | 12.5¤ |\n"
    assert fixed(table.format("Score"), 9.4) == table.format("Score").replace("12.5", "9.4")
    assert fixed(table.format("Chance (%)"), PROBABILITY) is fixed(table.format("Size (M)"), 1e3) is None
    grid = "+------+\n| {}¤ |\n+------+\n"
    assert [fixed(grid.format("12.5"), right) for right in (13.5, 9.4)] == [grid.format("13.5"), None]


# Each way of writing gives the text, and the factor between its digits and the value.
UNITS = [("", 1), ("%", 0.01), ("\\%", 0.01), (" percent", 0.01), (" Prozent", 0.01), ("‰", 0.001), ("k", 1e3)]
UNITS += [(" million", 1e6), ("-million", 1e6), ("M", 1e6), ("m", 1e6), (" Mio.", 1e6), ("万", 1e4), (" GiB", 2**30)]
SIGNS = [("", 1), ("-", -1), ("−", -1), ("&minus;", -1), ("- ", -1), ("minus ", -1), ("$-$", -1), ("+", 1)]
WRAPPERS = ["{}", "**{}**", "*{}*", "${}$", "[{}](a.html)", "<b>{}</b>", "({})", "_{}_"]
TAILS = ["", "[^1]", " [12]", " [12](#r)", " ± 0.05", " [@lee2020]", " (n = 30)", "<sup>3</sup>", " (Lee 2020)"]
SETTINGS = [
    "It is {} here.",
    "- An item: {}.",
    "> Quoted,\r\n> it is {} and so on",
    "| a |\n|---|\n| {} |",
    "# {}",
    "1. 1: {}",
]


@settings(max_examples=600)
@given(
    *(st.sampled_from(choices) for choices in (SIGNS, UNITS, WRAPPERS, TAILS, SETTINGS)),
    st.sampled_from(["{0}¤{1}{2}", "{0}{1}¤{2}", "{0}{1}{2}¤"]),
    st.sampled_from(["12.5", "120", "0.25", "7"]),
    st.floats(0.2, 5) | st.floats(-5, -0.2),
)
def test_a_mended_file_reads_back_as_the_value_or_is_unchanged(
    sign, unit, wrapper, tail, setting, layout, digits, ratio
):
    """It is read back from how it was written, and not by the reader that is being tested."""
    right = sign[1] * float(digits) * unit[1] * ratio
    text = setting.format(layout.format(wrapper.format("¦"), unit[0], tail))
    mended = fixed(text.replace("¦", sign[0] + digits), right)
    if mended is not None:
        shown = re.fullmatch(re.escape(text).replace("¦", "(?P<sign>.*?)(?P<digits>[0-9.]+)"), mended)
        half = 0.5001 * 10 ** -len(shown["digits"].partition(".")[2])
        assert abs(dict(SIGNS)[shown["sign"]] * float(shown["digits"]) - right / unit[1]) <= half
        assert float(shown["digits"]) or mended == text.replace("¦", sign[0] + digits)


def test_examples_and_remarks_are_passed_over_and_lines_are_counted():
    lines = [
        *("\ufeff```{python}", "1¤", "```", "", "Write `3¤` <!-- see notes.md -->", "4<!-- TODO: check this -->", ""),
        *("<!-- intro.md --> in 2024<!-- source: arxiv.org -->", "", "- item", "", "  ~~~", "  5¤", "  ~~~", ""),
        '> 6¤ and 7<!--foundations.pairs[a=" b: c"].score-->, as `m: rank.scores` says\0',
    ]
    for end in ("\n", "\r\n", "\r"):
        found = FINDER.find(marked(end.join(lines)))
        assert [(mark.value.text, mark.line, mark.model) for mark in found.claims] == [("6", 16, "m"), ("7", 16, None)]
        assert found.examples == [2, 5, 13]


@pytest.mark.parametrize(
    "text",
    [
        "[^1]: A note.\n\n    5¤",
        "!!! note\n\n    5¤",
        "Term\n\n:   It.\n\n    5¤",
        "<div>\n5¤\n</div>",
        "| a | b |\n|---|---|\n| ` | 5¤ |\n| `x` | 4 |",
        "5<!--- m: rank.scores --->",
        "5<!-- n: rnak.scores -->",
    ],
)
def test_prose_is_not_taken_for_code(text):
    assert [mark.value.text for mark in FINDER.find(marked(text)).claims] == ["5"]


@pytest.mark.parametrize(
    "text",
    [
        *("5<!-- m rank.scores -->", "5<!-- m; rank.scores -->", "5<!-- m: -->", "5<!-- m: rank. scores -->"),
        *("5<!-- m: rank.scores (check) -->", "5<!-- claim m: rank.scores, rank.top -->", "5<!-- m: rank.scores ->"),
        *("5<!— m: rank.scores —>", "5&lt;!-- m: rank.scores --&gt;", "5<-- m: rank.scores -->", "5\\¤"),
        *("5{# m: rank.scores #}", "5 % m: rank.scores", "    5¤", "```\n5¤", "```{=html}\n5¤\n```"),
        *("A stray ` and 5¤ and `", "[5](a 'b¤')", "| a |\n|---|\n| 4 | 5¤ |", "5<!-- check: m: rank.scores -->"),
    ],
)
def test_what_looks_like_a_claim_is_never_passed_over(text):
    [mark] = FINDER.find(marked(f"First.\n\n{text}\n")).claims
    assert mark.doubt and mark.line >= 3


def test_the_sentence_to_reread():
    [mark] = FINDER.find(marked("One.\r\n\r\nFirst. It gets\r\n**9.4%**¤, a lot! Next.")).claims
    assert sentence(mark.value) == "It gets 9.4%, a lot!"


def test_an_included_file_is_a_part_of_the_article():
    Path("parts").mkdir()
    Path("book.qmd").write_text("{{< include parts/_a.qmd >}}\n\n```\n{{< include example.qmd >}}\n```\n")
    Path("parts/_a.qmd").write_text(marked("5¤\n\n{{< include book.qmd >}}"))
    assert claims_files([Path("book.qmd")], ["m"]) == [Path("parts/_a.qmd")]
    Path("parts/_a.qmd").write_text("None.")
    with pytest.raises(UserError, match="holds no claim"):
        claims_files([Path("book.qmd")], ["m"])
    Path("parts/_a.qmd").unlink()
    with pytest.raises(UserError, match="is not there"):
        claims_files([Path("book.qmd")], ["m"])


def test_an_article_without_its_prose_has_the_same_claims():
    text = 'Secret 12.5¤% and secret " a`\\n"¤, 1/3¤.\n\nSecret (2,\n6)¤; is over 5¤ secret Yes¤ 5<!-- m secret.x -->'
    Path("a.md").write_text(marked(text))
    claims, stripped = read_claims(Path("a.md"), ["m"]), without_prose(Path("a.md"), ["m"])
    Path("a.md").write_bytes(stripped)
    assert len(claims) == 7 and read_claims(Path("a.md"), ["m"]) == claims and b"ecret" not in stripped


def test_check_measures_only_what_it_needs_and_fix_changes_nothing_else(brief, built):
    score = f"{built.numbers['models']['tiny']['rank']['top'][0]['score']:.2f}"
    template = (
        "\ufeff# Mine\r\n\r\nIt has {}<!-- tiny: rank.scores --> scores, "
        "the best {}<!-- tiny: rank.top[0].score -->.  \r\n"
        'Tied: *{}*<!-- tiny: rank.tied -->. `"{}"`<!-- tiny: rank.target.token --> is the target.\n'
        "The loop gives 10<!-- foundations.loop.result -->, which is > 5<!-- foundations.loop.result -->."
    )
    article = brief.folder / "article.md"
    article.write_bytes(template.format("1,000", "99.99", "Yes", " Rome").encode())
    for step in ("loop", "square"):
        for entry in brief.results.glob(f".cache/{step}/*"):
            entry.unlink()
    before = brief.outputs()
    outcome = brief.command("check", "article.md", status=1)
    assert outcome.jobs == ["loop"] and brief.outputs() == before
    assert outcome.stdout.startswith("Config: config.yaml\n")
    assert f"article.md:3: printed 99.99, measured {score}" in outcome.stdout
    assert outcome.stdout.endswith("2 reproduced, 4 differ, 0 not run\n")

    assert "Reread: It has 512 scores" in brief.command("check", "article.md", "--fix").stdout
    assert article.read_bytes() == template.format(512, score, "No", " Paris").encode()

    lines = ["5<!-- tiny: rank.top[999].score -->", "5%<!-- tiny: rank.probability -->", "5<!-- tiny: rnak.scores -->"]
    lines += ["1<!-- tinny: rank.scores -->", "It is > 900<!-- tiny: rank.scores -->", "5<!-- tiny rank.scores -->"]
    brief.write("bad.md", "\n\n".join([*lines, "900<!-- tiny: rank.scores -->"]))
    outcome = brief.command("check", "bad.md", "--fix", status=2)
    assert outcome.stdout.endswith("0 reproduced, 1 differs, 2 not run, 1 rewritten, 3 with a mistake\n")
    assert all(said in outcome.stdout for said in ("Did you mean 'tiny'?", "it is a bound", "bad.md:11: not checked"))
    assert "bad.md:1: rank.top[999]" in outcome.stderr and "rank.target.probability" in outcome.stderr

    brief.write("other.yaml", (brief.folder / "config.yaml").read_text())
    brief.write("results/.cache/config-files.json", '{"files": ["other.yaml"]}')
    outcome = brief.command("check", "bad.md", "--fix", status=2)
    assert outcome.stdout == "Config: other.yaml (not config.yaml)\n" and "--configfile" in outcome.refusal()
    assert "tiny: rank.scores = 512\n" in brief.command("names", "--model", "tiny", "rank", "512").stdout
