"""The chapters on blocks and shares, on an ordinary model and on unusual ones."""

from innerproduct.results.comparison import listed
from tests.support import plants, tiny
from tests.support.direct import source_of
from tests.support.report import Report


def test_the_default_chapter_follows_its_numbers(built):
    model, prose = built.numbers["models"]["tiny"], built.prose.replace("−", "-")
    top = model["split"]["largest"][0]
    assert f"The shares add up to the lead, {model['split']['lead']:.2f}, within rounding" in prose
    assert f"Take head {top['head']} of block {top['block']}" in prose and "direct effect" in prose
    assert f"the target leads in {model['cases']['ahead']} of {model['cases']['measured']} cases" in prose
    assert f"ends at rank {model['rank']['target']['place']}" in prose
    assert 'data-figure="heads"' in built.html and "Spread in the median head" in prose


def test_unusual_models_get_sentences_of_their_own(built, tmp_path):
    report = Report(built, tmp_path).without_claims()
    unusual = {"gemma2": {}, "mamba": {}, "opt": {"do_layer_norm_before": False}, "deepseek_v3": {}}
    steps = ["tokenize", "whole_word", "split", "attention", "norm", "convolution", "feed_forward", "order", "neurons"]
    for family, changes in unusual.items():
        source = source_of(tiny.save(tmp_path / family, tiny.module(family, **changes)))
        report.numbers["models"][family] = dict(report.numbers["models"]["tiny"])
        report.measure(family, source, *steps, target=" Parisian")
    prose = report.build(chapters=["scores", "block", "split"]).prose

    assert "the shares need not add up to the lead" in prose and "They add up to the lead before the cap" in prose
    assert "This model puts a norm after each sum" in prose and "first norm does not read the stream" in prose
    assert "does not apply to mamba: this model has no attention" in prose
    assert "In mamba, 2 convolutions were worked" in prose and "takes a form that is not worked here" in prose
    whole = 100 * report.numbers["models"]["opt"]["whole_word"]["probability"]
    assert f"the whole word {whole:.3g}%".replace("-", "−") in prose


def test_the_chapter_on_shares_explains_attention_if_no_other_does(built, tmp_path):
    for chapters in (["split"], ["block", "split"]):
        assert Report(built, tmp_path).build(chapters=chapters).prose.count("How does the last position hear") == 1


def test_how_the_split_moved(built, tmp_path):
    report = Report(built, tmp_path).without_claims()
    other = tiny.save(tmp_path / "other", tiny.module(seed=1))
    models = report.measure("other", source_of(other)).numbers["models"]
    outcome = plants.compare(tiny.save(tmp_path / "tiny"), other).outcome()
    report.numbers["comparisons"] = [listed("tiny", "other", outcome, models)]
    prose = report.build(chapters=["compare"]).prose.replace("−", "-")
    a, b = (models[name]["split"] for name in ("tiny", "other"))
    pairs = [
        (x["heads"][head], y["heads"][head]) for x, y in zip(a["blocks"], b["blocks"], strict=True) for head in range(4)
    ]
    for x, y in [(a["lead"], b["lead"]), max(pairs, key=lambda pair: abs(pair[1] - pair[0]))]:
        assert f"{x:.3f} {y:.3f} {y - x:.3f}" in prose.partition("How the split moved")[2]
    assert "could not be matched" not in prose

    b["blocks"][0]["heads"] = []
    report.numbers["comparisons"] = [listed("tiny", "other", outcome, models)]
    assert "Their heads could not be matched one by one" in report.build(chapters=["compare"]).prose
