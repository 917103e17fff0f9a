"""Configs as people type them."""

from pathlib import Path

import pytest

from innerproduct.base.errors import UserError
from innerproduct.config.settings import load_config
from innerproduct.pipeline.setup import Setup

CLEAN = "models:\n  - name: m\n    repo: lab/model\n    dtype: bfloat16\ninputs:\n  words: [' a', b]\n"
ONE = "models: [{name: m, repo: a/b}]\n"


def read(text):
    Path("mine.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    config = load_config([Path("mine.yaml")])
    Setup(config)
    return config


@pytest.mark.parametrize("typed", ["0123456", "1.10", "2024-01-05", "1e3", "no", "null", "0x1f"])
def test_text_stays_as_typed(typed):
    config = read(f"models: [{{name: m, repo: a/b, revision: {typed}}}]\ninputs: {{words: [{typed}, on]}}")
    assert config.models[0].revision == typed and config.inputs["words"] == [typed, "on"]


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("lab/model", "https://huggingface.co/lab/model/tree/main"),
        CLEAN.replace("bfloat16", "BF16"),
        "---\n" + CLEAN + "compare:\nreport:\n",
    ],
)
def test_ordinary_variants_mean_the_same(variant):
    clean, varied = read(CLEAN), read(variant)
    assert (varied.models, varied.inputs, varied.compare) == (clean.models, clean.inputs, [])
    assert varied.inputs["words"] == [" a", "b"] and varied.inputs["target"] == " Paris"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modles: []", "line 1: modles is not a setting. Did you mean 'models'?"),
        ("models: [{name: m, repo: a/b, revison: x}]", "Did you mean 'revision'?"),
        ("inputs: {promt: x}", "Did you mean 'prompt'?"),
        ("models: [{name: m, repo: a/b}, {name: M, repo: a/c}]", "two entries with the name"),
        ("models: [{name: ../x, repo: a/b}]", "name is '../x', but must be"),
        ("models: [{name: m}]", "needs one of `repo`, `path` or `architecture`"),
        ("models: [{name: m, repo: a/b, dtype: int8}]", "dtype is 'int8', which is unknown. Use one of: float32"),
        ("models: {name: m}", "must be a list"),
        (
            "models: [{name: mine, repo: a/b}]\ncompare: [[mine, mien]]",
            "'mien', which is not in `models`. Did you mean",
        ),
        ("inputs:\n  other_prompt: é\n  prompt: The #1 city in France is", "line 3: inputs.prompt is read as 'The'"),
        ("inputs:\n  prompt: No #1 city", "is read as 'No'"),
        ("inputs:\n  prompt: !help me with", "is read as 'me with'"),
        ("inputs:\n  prompt: &c is short for", "is read as 'is short for'"),
        ("inputs: {rival: null}", "inputs.rival is null, which could be that word, or none"),
        ("inputs: {cases: [{prompt: a, target: null, rival: ~}]}", "rival is ~, which could be that word"),
        ("device: tpu", "Use one of: cpu, cuda, mps, auto"),
        ("inputs: {prompt: ''}", "inputs.prompt is empty"),
        ("inputs: {target: “ Paris”}", "curly quotes"),
        ("inputs: {tokens: [0]}", "the limit is 1 to"),
        ("device: cpu\ndevice: cuda", "given twice"),
        ("inputs:\n\tprompt: x", "Indent with spaces"),
        ("```yaml\ndevice: cpu\n```", "Remove the ``` lines"),
        ("inputs:\n  prompt:\u00a0a\n  target: b", "no-break space"),
        (b"inputs: {prompt: caf\xe9}", "not UTF-8"),
        ("report: {chapters: [vector]}", "Did you mean 'vectors'?"),
        ("claims: [absent.yaml]", "absent.yaml cannot be read"),
        (ONE + "export: {top1: {number: format}}", "only the letters"),
    ],
)
def test_a_mistake_is_named_with_its_mend(text, message):
    with pytest.raises(UserError) as caught:
        read(text)
    assert message in str(caught.value)


def test_a_comment_after_unquoted_text_is_pointed_out(capsys):
    assert read("threads: 1 #one\ninputs:\n  target: 'a' # fine\n  prompt: The # of cats").inputs["prompt"] == "The"
    assert capsys.readouterr().err.count("for a comment") == 1


def test_config_yml_is_read_and_two_configs_are_refused():
    Path("config.yml").write_text(ONE)
    assert [entry.name for entry in load_config().models] == ["m"]
    Path("config.yaml").write_text(ONE)
    with pytest.raises(UserError, match=r"both config\.yaml and config\.yml"):
        load_config()


@pytest.mark.parametrize(
    "text",
    [
        "models: [" + ", ".join(f"{{name: m{n}, repo: a/b}}" for n in range(201)) + "]",
        "inputs: {words: [" + "a, " * 2001 + "]}",
        "inputs: {sentences: [" + "a, " * 101 + "]}",
        "inputs: {prompt: " + "a" * 200_001 + "}",
        "inputs: " + "[" * 5000 + "]" * 5000,
        "#" * 2_000_001,
        "inputs:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28)),
    ],
    ids=["models", "words", "sentences", "prompt", "nesting", "size", "aliases"],
)
def test_past_a_limit(text):
    with pytest.raises(UserError, match="limit"):
        read(text)
