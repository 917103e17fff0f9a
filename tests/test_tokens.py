"""Tokenizers and inputs that mislead a simple script."""

import pytest
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers

from innerproduct.base.errors import UserError
from innerproduct.probe.tokens import Tokens
from tests.support import tiny
from tests.support.direct import measure, model_of, source_of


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


def test_a_space_that_the_model_would_write_first_is_kept_and_flagged(llama):
    tokenize = measure("tokenize", source_of(llama), target=" 4")
    assert (tokenize["target_pieces"], tokenize["target_scored"]) == ([" ", "4"], "4") and tokenize[
        "target_after_space"
    ]
    assert sentencepiece("4").word(" 4", "target").after_space
    assert not sentencepiece("▁Paris").word(" Paris", "target").after_space


def test_bos_is_recorded_and_a_doubled_one_flagged(llama, tmp_path):
    adding = source_of(tiny.save(tmp_path / "bos", bos=True))
    outcomes = [measure("tokenize", one, prompt=text) for one in (source_of(llama), adding) for text in ("a", "<s>a")]
    assert [(one["begins_with_bos"], one["doubled_bos"]) for one in outcomes] == [
        *((False, False), (True, False), (True, False), (True, True))
    ]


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
