"""Tokenizers and inputs that mislead a simple script."""

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers, processors

import innerproduct
from innerproduct.base.errors import UserError
from innerproduct.model import Model
from innerproduct.probe.tokens import Tokens
from tests.support import in_memory, tiny
from tests.support.direct import STEPS, measure, model_of, source_of
from tests.support.in_memory import run


def sentencepiece(*words):
    """As Llama 2's: it puts a space of its own before any text, so " Paris" begins with a bare space piece."""
    pieces = [("<unk>", 0.0), ("▁", -2.0), ("\n", -2.0), ("a", -3.0), *((word, -1.0) for word in words)]
    backend = Tokenizer(models.Unigram(pieces, unk_id=0))
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    return Tokens(transformers.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>"), 16, None)


def test_a_bare_space_piece_is_not_the_word():
    tokens = sentencepiece("▁Paris", "Paris")
    assert tokens.encode(" Paris", "target") == [1, 4]
    assert (tokens.word(" Paris", "target").ids, tokens.word(" Paris", "target").pieces) == ([4], [" Paris"])
    assert tokens.word("Paris", "target").ids == [5]
    assert sentencepiece("Paris").word(" Paris", "target").ids == [4]
    assert tokens.word(" zz", "target").unknown


def test_a_word_of_several_tokens(llama):
    source = source_of(llama)
    model, word = model_of(source), " Parisian"
    ids = tiny.tokenizer().encode(word)
    tokenize = measure("tokenize", source, target=word)
    assert len(ids) > 1 and "".join(tokenize["target_pieces"]) == word and tokenize["target_scored"] == " Paris"
    mean, other = model.table[ids].mean(0), model.table[ids[0]]
    [pair] = measure("pairs", source, pairs=[[word, " Paris"]])["pairs"]
    assert pair["closeness"] == pytest.approx(float(mean @ other / mean.norm() / other.norm()), abs=1e-6)


def test_a_space_that_the_model_would_write_first_is_the_piece_scored(llama):
    tokenize = measure("tokenize", source_of(llama), target=" 4")
    assert (tokenize["target_pieces"], tokenize["target_scored"]) == ([" ", "4"], " ")
    assert tokenize["target_after_space"] and sentencepiece("4").example("a", " 4").target.after_space
    assert sentencepiece("▁Paris").example("a", " Paris").target.pieces == [" Paris"]


def test_bos_comes_once(llama, tmp_path):
    adding = source_of(tiny.save(tmp_path / "bos", bos=True))
    outcomes = [measure("tokenize", one, prompt=text) for one in (source_of(llama), adding) for text in ("a", "<s>a")]
    assert [(one["begins_with_bos"], one["doubled_bos"]) for one in outcomes] == [
        *((False, False), (True, False), (True, False), (True, False))
    ]


def numbers_for(model, **inputs):
    reading = [
        name for name, step in STEPS.items() if "prompt" in step.inputs and "architecture" not in step.parameters
    ]
    return {name: run(name, model, **inputs) for name in reading if name not in ("storage", "snippets")}


@pytest.mark.parametrize(("prompt", "target"), [("is ", "Paris"), ("is Par", "is")])
def test_where_the_text_is_cut_changes_no_number(prompt, target):
    model, twin = in_memory.model_of(), "The capital of Spain "
    clean = numbers_for(model, prompt="The capital of France is", twin=twin + "is")
    cut = numbers_for(model, prompt=f"The capital of France {prompt}", target=target, twin=twin + prompt)
    assert cut["tokenize"].pop("moved") == prompt[2:] and clean["tokenize"].pop("moved") == ""
    assert cut["tokenize"]["target"]["findings"].pop("moved") > clean["tokenize"]["target"]["findings"].pop("moved")
    assert cut == clean


def test_with_a_rival_the_shorter_run_counts():
    tokens = Tokens(tiny.tokenizer(), 512, None)
    example = tokens.example("The big doctor", " is", "ine")
    assert tokens.example("The big doct", "or", "rine").rival.pieces == [" doctrine"]
    assert (example.moved, tokens.example("The big doct", " is", "rine").prompt) == ("", tokens.encode("The big"))
    assert tokens.example("The", "\nParis").target.piece == "\n"
    with pytest.raises(UserError, match=r"inputs.prompt joins its answer in the very first token"):
        tokens.example(" doct", "or")


def appending(tokenizer, form):
    specials = [(text, tokenizer.convert_tokens_to_ids(text)) for text in ("<s>", "</s>") if text in form]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(single=form, special_tokens=specials)
    return tokenizer


WORDS = st.text(" \nTheParisbnk4医", min_size=1, max_size=12)


@given(WORDS, WORDS, st.sampled_from(["$A", "$A </s>", "<s> $A </s>"]), st.booleans(), st.booleans())
def test_prompt_and_target_are_the_tokens_of_their_text(prompt, target, form, bos, typed_bos):
    tokens, prompt = Tokens(appending(tiny.tokenizer(), form), 512, None), "The " + prompt
    example = tokens.example("<s>" * typed_bos + prompt, target, bos=bos)
    opening = [0] * (bos or typed_bos or "<s>" in form)
    assert example.prompt + example.target.ids == opening + tiny.tokenizer().encode(prompt + target)


def test_byt5_adds_nothing_after_the_prompt():
    example = Tokens(transformers.ByT5Tokenizer(), 384, None).example("ab", " c")
    assert (example.prompt, example.target.ids) == ([100, 101], [35, 102])


@pytest.mark.real
def test_one_text_gives_one_probability():
    model = innerproduct.load("distilbert/distilgpt2")
    ending = innerproduct.load("distilbert/distilgpt2").tokenizer
    ending.add_eos_token = True
    assert ending("a").input_ids[-1] == ending.eos_token_id
    for tried, prompt, target in [
        (model, "is", " Paris"),
        (model, "is ", "Paris"),
        (Model(model.module, ending), "is", " Paris"),
    ]:
        rank = run("rank", tried, prompt=f"The capital of France {prompt}", target=target)
        assert rank["target"]["probability"] == pytest.approx(0.00276, abs=5e-6)
    case = {"prompt": "The capital of Fra", "target": "nce", "rival": "me"}
    assert run("split", model, **case)["lead"] == pytest.approx(11.36, abs=5e-3)
    assert run("cases", model, cases=[case])["lead"] == pytest.approx(11.36, abs=5e-3)


def test_spare_rows_are_scored_and_never_neighbours(tmp_path):
    module, tokenizer = tiny.module(), tiny.tokenizer()
    table = module.get_input_embeddings().weight.data
    table[-1] = table[tokenizer.encode(" Paris")[0]]
    source = source_of(tiny.save(tmp_path / "spare", module))
    assert max(measure("near", source)["words"][0]["closeness"]) < 0.99
    assert measure("rank", source)["scores"] == 512 > len(tokenizer)


@pytest.mark.parametrize("family", ["gpt2", "lfm2", "mixtral"])
def test_prompts_of_unequal_length_with_no_pad_token(tmp_path, family):
    batch = measure("batch", source_of(tiny.save(tmp_path / family, tiny.module(family))), other_prompt="The bank")
    assert batch["lengths"] == [5, 2] and batch["tokens_equal"] == batch["tokens"] == 7 and batch["solo_agrees"]


def test_sentences_that_end_differently(llama):
    context = measure("context", source_of(llama), sentences=["The river bank", "The bank is"])
    assert (context["same_token"], context["rows_identical"], context["last_tokens"]) == (
        False,
        False,
        [" bank", " is"],
    )


@pytest.mark.parametrize(("step", "setting"), [("rank", "prompt"), ("batch", "other_prompt"), ("context", "sentences")])
def test_text_past_the_context_names_the_setting_and_the_limit(llama, step, setting):
    text = " bank" * 65
    with pytest.raises(UserError, match=f"inputs.{setting} is 65 tokens long, past the model's context of 64"):
        measure(step, source_of(llama), **{setting: ["a", text] if setting == "sentences" else text})


def test_part_of_a_character_is_shown_as_its_bytes():
    byte_level = Tokens(tiny.tokenizer(), 512, None)
    assert byte_level.word("医", "target").pieces == [r"\xe5", r"\x8c", r"\xbb"]
    assert [byte_level.text(*byte_level.word(text, "target").ids) for text in ("医", "\ufffd")] == ["医", "\ufffd"]

    backend = Tokenizer(models.BPE({"<0xE5>": 0, "<0x8C>": 1, "<0xBB>": 2, "▁é": 3}, [], byte_fallback=True))
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    fallback = Tokens(transformers.PreTrainedTokenizerFast(tokenizer_object=backend), 4, None)
    assert [fallback.text(*ids) for ids in ([0], [3, 0, 1], [0, 1, 2])] == [r"\xe5", r" é\xe5\x8c", "医"]
