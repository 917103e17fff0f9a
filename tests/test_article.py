"""Values marked in an article."""

from pathlib import Path

import pytest

from innerproduct.base.errors import UserError
from innerproduct.claims.load import read_all
from innerproduct.claims.markdown import find_marked, passed_over, sentence_at
from innerproduct.claims.printed import as_published
from innerproduct.claims.validate import check_claims
from innerproduct.config.steps import find_steps

MARK = "<!-- m: rank.top[0].score -->"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("gets **9.4%**", "9.4%"),
        ('and `" the"`', " the"),
        ("and `␣the`", " the"),
        ("the token “ Paris”", " Paris"),
        ('a line end, `"\\n"`', "\n"),
        ("has _about 135 million_", "about 135 million"),
        ("in 2024, 65,536", "65,536"),
        ("a top-5", "5"),
        ("falls by –0.31 ", "–0.31"),
        ("so $9.4\\%$", "9.4%"),
        ("[268&nbsp;MB](https://example.org/a_(1) 'b')", "268\xa0MB"),
        ("9.4%[^1]", "9.4%"),
        ("[9.4%][2] [@lee2020]", "9.4%"),
        ("more\nthan **99%**", "more\nthan 99%"),
        ("summed over `12`", "12"),
        ("5<!-- a remark --> 6", "6"),
        ("3 -> 5", "5"),
        ("<td>1</td><td>-5", "-5"),
        ("5%–10%", "10%"),
        ("5--10", "10"),
        ("2*3", "3"),
        ("$2^{10}$", "2^10"),
        ("概率为9.4%", "9.4%"),
        ("(see above, 9.4%)", "9.4%"),
        ("| x | <b>12</b>", "12"),
        ("of shape (2, 6, 1024)", "(2, 6, 1024)"),
        ("few (9.4%)", "9.4%"),
        ("its size (1,024)", "1,024"),
        ("is it tied? Yes", "Yes"),
        ("wrapped 3.5\n", "3.5"),
        ("ends. 0.25", "0.25"),
    ],
)
def test_the_value_before_a_comment(written, value):
    [marked] = find_marked(f"Text {written}{MARK} more.", "a.md", {"m"})
    assert (marked.text, marked.model, marked.number) == (value, "m", "rank.top[0].score")


def test_code_and_remarks_are_passed_over_and_lines_are_counted():
    lines = [
        *("\ufeff```{python}", f"1{MARK}", "```", "", f"    2{MARK}", "", f"Write `3{MARK}` <!-- see notes.md -->"),
        *("4<!-- TODO: check this -->", "", "<!-- intro.md -->", "", "- item", "", "  ~~~", f"  5{MARK}", "  ~~~", ""),
        f'> 6{MARK} and 7<!--foundations.pairs[a=" b: c"].score-->',
    ]
    for end in ("\n", "\r\n", "\r"):
        found = find_marked(end.join(lines), "a.md", {"m", "foundations"})
        assert [(one.text, one.line, one.model) for one in found] == [("6", 18, "m"), ("7", 18, None)]
    with pytest.raises(UserError, match=r"a\.md:1: no value stands"):
        find_marked(f"At the end.{MARK}", "a.md", {"m"})


@pytest.mark.parametrize(
    ("written", "measured", "new"),
    [
        ("$49{,}152$", 50257, "$50{,}257$"),
        ("$49{,}152$", 512, None),
        ("**135** million", 81.9e6, "**82** million"),
        ("about [80 million](a.html)", 135e6, "about [140 million](a.html)"),
        (r"$1.6 \times 10^{-5}$", 0.00218, r"$2.2 \times 10^{-3}$"),
        ("1.6 × 10<sup>5</sup>", 2.18e-12, "2.2 × 10<sup>-12</sup>"),
        ("&minus;0.31", -12.5, "&minus;12.50"),
        ("*0.31*&nbsp;%", -0.005, "*-0.50*&nbsp;%"),
        ("at least **5**", 3, None),
    ],
)
def test_a_new_value_keeps_the_markup(written, measured, new):
    [marked] = find_marked(written + MARK, "a.md", {"m"})
    edits = marked.edits(measured)
    for start, end, text in reversed(edits or []):
        written = written[:start] + text + written[end:]
    assert (edits and written) == new


def test_a_small_value_that_differs_is_not_shown_as_zero():
    assert [as_published("3 GFLOP", 1.64e8, telling) for telling in (False, True)] == ["0 GFLOP", "0.16 GFLOP"]


def test_no_claim_is_passed_over_in_silence():
    lines = [
        *(
            "[^1]: A note.",
            "",
            f"    1{MARK}",
            "",
            "!!! note",
            "",
            f"    2{MARK}",
            "",
            "    ```",
            f"    3{MARK}",
            "    ```",
        ),
        *("", "| a | b |", "|---|---|", f"| ` | 4{MARK} |", "| `x` | 5<!--- m: rank.scores ---> |", ""),
        *("6<!-- m rank.scores -->", "", "7<!— m: rank.scores —> in 2024<!-- source: arxiv.org -->"),
    ]
    found = find_marked(text := "\n".join(lines), "a.md", {"m"})
    assert [one.text for one in found] == ["1", "2", "4", "5"]
    assert passed_over(text, found, {"m"}) == [10, 18, 20]


def test_the_sentence_to_reread():
    text = f"One.\r\n\r\nFirst. It gets\r\n9.4%{MARK}, a lot! Next."
    assert sentence_at(text, text.index("9.4")) == "It gets 9.4%, a lot!"


def test_check_measures_only_what_it_needs_and_fix_changes_nothing_else(brief, built, llama):
    rank = built.numbers["models"]["tiny"]["rank"]
    template = (
        "\ufeff# Mine\r\n\r\nIt has {}<!-- tiny: rank.scores --> scores, "
        "the best {}<!-- tiny: rank.top[0].score -->.  \r\n"
        'Tied: *{}*<!-- tiny: rank.tied -->. `"{}"`<!-- tiny: rank.target.token --> is the target.\n'
        "The loop gives 10<!-- foundations.loop.result -->, or {}<!-- foundations.loop.result -->."
    )
    article = brief.folder / "article.md"
    article.write_bytes(template.format("1,000", "99.99", "Yes", " Rome", "> 5").encode())
    for step in ("loop", "square"):
        for entry in brief.results.glob(f".cache/{step}/*"):
            entry.unlink()
    before = brief.outputs()
    outcome = brief.command("check", "article.md", status=1)
    assert outcome.jobs == ["loop"] and brief.outputs() == before
    assert f"article.md:3: printed 99.99, measured {rank['top'][0]['score']:.2f}" in outcome.stdout
    assert outcome.stdout.endswith("2 reproduced, 4 differ, 0 not run\n")

    assert "Reread: It has 512 scores" in brief.command("check", "article.md", "--fix").stdout
    assert (
        article.read_bytes() == template.format(512, f"{rank['top'][0]['score']:.2f}", "No", " Paris", "> 5").encode()
    )
    brief.configure(models=[{"name": "tiny", "path": str(llama)}], claims=["article.md"], published_claims=False).run()
    assert brief.numbers["tally"] == {"reproduced": 6, "differs": 0, "not run": 0}

    brief.write(
        "bad.md", "> 900<!-- tiny: rank.scores -->\n\nIt is > 900<!-- tiny: rank.scores -->, 1<!-- tinny: dot.score -->"
    )
    said = brief.command("check", "bad.md", "--fix", status=1).stdout
    assert "Rewrite it by hand" in said and "Did you mean 'tiny'?" in said
    assert Path(brief.folder / "bad.md").read_text().startswith("> 512<!--")
    brief.write("bad.md", "5%<!-- tiny: rank.probability -->")
    assert "rank.target.probability" in brief.command("check", "bad.md", status=2).refusal()
    assert "tiny: rank.scores = 512\n" in brief.command("names", "rank", "512").stdout


@pytest.mark.parametrize(
    ("written", "said"),
    [("summed over 12", '"over" is read as'), ("in block 3 576", "one number"), ("in block 3 `576`", None)],
)
def test_a_value_that_may_have_taken_in_its_neighbour_gets_a_note(written, said):
    Path("a.md").write_text(f"{written}{MARK}")
    notes = check_claims(read_all([Path("a.md")], ["m"]), find_steps())
    assert [said in note and "a.md" in note for note in notes] == [True] * bool(said)
