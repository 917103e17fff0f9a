"""What the chapters find, and that they say no more than that."""

import re
import shutil
import sys
from html import unescape

import pytest
import torch
from pypdf import PdfReader

from innerproduct.base.errors import UserError
from innerproduct.report.phrases import in_words, read_phrases
from steps.context import separation
from tests.support import tiny
from tests.support.direct import measure, model_of, source_of
from tests.support.project import REPO
from tests.support.report import Report


@pytest.fixture
def report(built, tmp_path):
    return Report(built, tmp_path).without_claims()


def with_rows(folder, **rows):
    """A tiny model in which these words' rows begin with these numbers, and are 0 after them."""
    module = tiny.module(tie_word_embeddings=True)
    for word, start in rows.items():
        [token] = tiny.tokenizer().encode(f" {word}")
        module.get_input_embeddings().weight.data[token] = torch.tensor([*start, *[0.0] * (32 - len(start))])
    return source_of(tiny.save(folder / "rows", module))


def test_a_pairs_place_is_that_in_a_sorted_list_of_neighbours(llama):
    model = model_of(source_of(llama))
    pairs = measure("pairs", source_of(llama))["pairs"]
    for pair in pairs:
        [a], [b] = (tiny.tokenizer().encode(pair[key]) for key in "ab")
        cosines = torch.cosine_similarity(model.table[a], model.table[: len(tiny.tokenizer())])
        assert pair["place"] == cosines.argsort(descending=True).tolist().index(b)  # a itself comes first
    assert len({pair["place"] for pair in pairs}) > 3


def test_a_nickname_must_win_clearly_and_be_near(tmp_path):
    rows = {"Tom": [1, 0.1], "Thomas": [1], "Liz": [1, 1.001], "Elizabeth": [0, 1], "Bob": [1, 0.2], "Jim": [0]}
    source = with_rows(tmp_path, **rows, Bill=[0.1, 0, 1])
    own = [
        [" Tom", " Thomas"],
        [" Liz", " Elizabeth"],
        [" Bob", " Elizabeth"],
        [" Bill", " Thomas"],
        [" Jim", " Thomas"],
    ]
    result = measure("nicknames", source, nicknames=own)
    assert [one["finding"] for one in result["nicknames"]] == [
        *("holds", "too close to call", "another is nearer", "not near", "undefined")
    ]
    assert (result["holding"], result["clearly_holding"]) == (3, 1)


def test_the_map_keeps_distances_where_two_dimensions_hold_them(tmp_path):
    flat = {"Tom": [1, 0], "Jim": [1, 0.1], "Bob": [1, 0.2], "Liz": [1, 0.3]}
    result = measure("near", with_rows(tmp_path, **flat), words=[" Tom"])["map"]
    assert [point["token"] for point in result["points"]] == [" Tom", " Jim", " Bob", " Liz"]
    directions = torch.nn.functional.normalize(torch.tensor(list(flat.values())))
    mapped = torch.tensor([point["at"] for point in result["points"]])
    assert torch.pdist(mapped).tolist() == pytest.approx(torch.pdist(directions).tolist(), abs=1e-5)
    assert result["kept"] == pytest.approx(1)


def test_senses_separate_only_when_every_pair_says_so():
    cosines = torch.tensor([[1, 0.8, 0.5], [0.8, 1, 0.7], [0.5, 0.7, 1]])
    assert separation(cosines, ["a", "a", "b"])["separate"] and not separation(cosines, ["b", "a", "a"])["separate"]
    assert [separation(cosines, senses) for senses in (None, ["a"] * 3, ["a", "b", "c"])] == [None] * 3


def test_context_says_what_it_measured_and_an_empty_input_leaves_no_section(report, llama):
    source, sentences = source_of(llama), ["The river bank.", "The bank.", "My bank."]
    assert measure("context", source, sentences=sentences)["separation"] is None
    with pytest.raises(UserError, match=r"inputs\.senses has 2 labels, and inputs\.sentences 3"):
        measure("context", source, sentences=sentences, senses=["a", "b"])
    report.measure(
        "tiny", source, "context", "nicknames", sentences=sentences, senses=["x", "<y>", "<y>"], nicknames=[]
    )
    prose = report.build(chapters=["vectors"]).prose
    assert "“The bank.” . <y>" in prose and "only the last piece is measured" in prose
    assert re.search("senses separate[.]|do not separate the senses", prose) and "nickname" not in prose.lower()


def test_a_tie_for_first_is_not_a_loss(report, llama, tmp_path):
    module, top = tiny.module(), measure("rank", source_of(llama))["top"][0]
    ids = [tiny.tokenizer().encode(word)[0] for word in (" Tom", " Jim")]
    head = module.get_output_embeddings().weight.data
    head[ids] = 2 * head[top["id"]]
    source = source_of(tiny.save(tmp_path / "tie", module), dtype="bfloat16")
    report.measure("tiny", source, "tokenize", "dot", "rank", target=tiny.tokenizer().decode(max(ids)))
    target = report.numbers["models"]["tiny"]["rank"]["target"]
    assert (target["place"], target["ahead"], target["tied_with"]) == (2, 0, 1)
    prose = report.build(chapters=["scores"]).prose
    assert "ties for first place with" in prose and "not the top token" not in prose and "does not win" not in prose


def test_a_long_row_wins_from_a_wider_angle(llama, tmp_path):
    model, module = model_of(source_of(llama)), tiny.module()
    h = model.read_out(model.tokens.encode("The capital of France is", "prompt")).h
    [[close], [long]] = (tiny.tokenizer().encode(word) for word in (" Tom", " Jim"))
    head = module.get_output_embeddings().weight.data
    head[close], head[long] = h / 100, 10 * (h + h.roll(1))
    angles = measure("rank", source_of(tiny.save(tmp_path / "long", module)))["angles"]
    assert (angles["winner"]["token"], angles["closest"]["token"], angles["same"]) == (" Jim", " Tom", False)
    assert angles["closest"]["closeness"] == pytest.approx(1, abs=1e-5)


def test_the_lines_to_paste_print_what_the_page_shows(project):
    shown = re.findall(r'<code>(from load [^<]*)</code></pre>\s*<pre[^>]*"output"><code>([^<]*)', project.html)
    assert len(shown) == 5
    shutil.copy(REPO / "load.py", project.folder)
    project.write("pasted.py", "\n".join(unescape(code) for code, _ in shown))
    printed = project.call(sys.executable, "pasted.py").stdout
    assert printed.splitlines() == [line for _, output in shown for line in unescape(output).splitlines()]


@pytest.mark.parametrize("family", ["gpt2", "opt", "mixtral"])
def test_the_lines_to_paste_agree_with_the_experiments(tmp_path, family):
    source, inputs = source_of(tiny.save(tmp_path / family, tiny.module(family))), {"prompt": "a\"'\\\n{医"}
    snippets, flip, dot = (measure(step, source, **inputs) for step in ("snippets", "flip", "dot"))
    assert [line[1] for line in snippets["score"]["printed"]] == pytest.approx([dot["score"]] * 2, abs=1e-3)
    assert snippets["flip"]["printed"][1][1] == pytest.approx(flip["first"]["after"][0]["probability"], abs=1e-4)
    assert ("layer" in snippets) == (family != "mixtral")
    if "layer" in snippets:
        [_, [_, ours], [_, theirs]] = snippets["layer"]["printed"]
        assert ours == pytest.approx(theirs, abs=2e-4)


def test_publishing_leaves_only_what_is_the_authors(report, llama):
    inputs = {"prompt": "The boat drifted toward the", "target": " river"}
    report.measure("tiny", source_of(llama), **inputs, words=[" boat"])
    report.folders = {name: held for name, held in report.folders.items() if not name.startswith("models/")}
    site = report.build(publish=True, title="Boats")
    assert "The nearest other tokens" in site.prose and "␣boat" in site.prose
    leftovers = r"Lesson [AB]|Paris|France|Spain|doctor|Mike|\bbank\b|Mary|load\.py|innerproduct compare|inputs\.\w"
    assert re.findall(leftovers, site.prose) == []


def test_the_pdf_follows_the_first_measured_model_and_tabulates_the_rest(report, llama):
    report.measure("second", source_of(llama))
    site = report.build(chapters=["sides"])
    pdf = " ".join(" ".join(page.extract_text().split()) for page in PdfReader(site.results / "report.pdf").pages)
    assert "In second," in site.prose and "In tiny," in pdf and "In second," not in pdf
    assert "second [48, 32]" in pdf


def test_every_shipped_claim_has_words(built):
    phrases = read_phrases("number-words.yaml")
    worded = {claim["number"]: in_words(claim["number"], phrases) for claim in built.numbers["claims"]}
    assert [number for number, words in worded.items() if re.search("[›{]", words)] == []
    assert in_words('pairs.pairs[a=" x + y"][b=z].closeness', phrases) == "closeness of ␣x␣+␣y and z"
    assert in_words("mine.long_rows[2].size", phrases) == "mine › long rows › 2 › size"
    # A place is no size, and a token no place.
    assert in_words("foundations.cosines.cases[0].std", phrases) == "foundations › cosines › cases › 0 › std"
    assert in_words('rank.top[token=" a"].score', phrases) == "rank › top › ␣a › score"


@pytest.mark.parametrize(
    ("condition", "complaint"),
    [("rank.top > 1", "in the condition 'rank.top > 1'"), ("rank.tide", "tide"), ("rank.tied and", "is not valid")],
)
def test_a_mistake_in_a_condition_is_an_error(report, tmp_path, condition, complaint):
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/report.md").write_text(f'# A\n\n{{{{ where(models, "{condition}") | length }}}}\n')
    with pytest.raises(UserError, match=rf"report\.md, line 3: .*{complaint}"):
        report.build()


def test_a_number_that_is_not_finite_meets_no_condition(report, tmp_path):
    (tmp_path / "templates").mkdir()
    counts = (f'{{{{ where([{{"x": none}}], "{one}") | length }}}}' for one in ("x > 1", "x | abs <= 1", "x is none"))
    (tmp_path / "templates/report.md").write_text("Met: " + " ".join(counts))
    assert "Met: 0 0 1" in report.build().prose


def test_the_overview_gives_one_cause_of_failure_once(report):
    report.numbers["models"]["tiny"] |= {step: {"failed": "it Broke"} for step in ("flip", "near", "rows")}
    overview = report.build().prose.partition("Surprising, or skipped")[0]
    assert overview.count("it Broke") == 1 and "and 2 more: it Broke" in overview
