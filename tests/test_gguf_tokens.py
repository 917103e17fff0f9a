"""A GGUF file's tokenizer gives the ids that llama.cpp gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innerproduct.base.errors import UserError
from innerproduct.formats.gguf.description import describe
from innerproduct.formats.gguf.tokenizer import load_tokenizer
from innerproduct.probe.tokens import Tokens
from tests.support import gguf_files, tiny

QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
PIECES = {"▁": -9, "a": -9, "b": -9, "c": -9, "bc": -1, "ab": -2, "aa": -3, "ca": -3, "▁a": -4, "▁ab": -2, "abc": -5}


def written(folder, **keys):
    values = {"general.architecture": "llama", "general.name": keys.pop("name", None)}
    values |= {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return load_tokenizer([gguf_files.write(folder / "v.gguf", values, {})])


def pieces(folder, **keys):
    tokens = ["<unk>", "<s>", "</s>", "<|user|>", *BYTES, *PIECES, "[PAD271]"]
    types = [2, 3, 3, 4, *[6] * 256, *[1] * len(PIECES), 5]
    scores = [*[0.0] * 260, *map(float, PIECES.values()), 0.0]
    return written(folder, model="llama", tokens=tokens, token_type=types, scores=scores, **keys)


def joined(text):
    """llama.cpp's rule, the slow way."""
    parts = list("▁" + text.replace(" ", "▁"))
    while pairs := [(-PIECES[two], at) for at in range(len(parts) - 1) if (two := parts[at] + parts[at + 1]) in PIECES]:
        at = min(pairs)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return [one for part in parts for one in ([part] if part in PIECES else [BYTES[byte] for byte in part.encode()])]


@pytest.mark.parametrize("bos", [False, True])
def test_byte_level_ids_are_the_originals(bos, tmp_path):
    read, original = load_tokenizer([gguf_files.save(tmp_path / "m.gguf", bos=bos)]), tiny.tokenizer(bos)
    assert (read.get_vocab(), read.special_tokens_map) == (original.get_vocab(), original.special_tokens_map)

    @QUICK
    @given(st.lists(st.text(max_size=4) | st.sampled_from([" Paris", " the", "</s>", "  ", "'s"])).map("".join))
    def check(text):
        assert read(text)["input_ids"] == original(text)["input_ids"]
        assert read.decode(read(text, add_special_tokens=False)["input_ids"]) == text

    check()


@pytest.mark.parametrize(
    ("pre", "expected"),
    [("gpt-2", ["Ġ1", "23", "4"]), ("smollm", ["Ġ", *"1234"]), ("llama-bpe", ["<s>", "Ġ", "123", "4"])],
)
def test_the_pre_tokenizer_decides_the_cuts_and_the_default_bos(pre, expected, tmp_path):
    tokens = ["<s>", "Ġ", *"1234", "Ġ1", "23", "123"]
    read = written(tmp_path, model="gpt2", pre=pre, tokens=tokens, merges=["Ġ 1", "2 3"], bos_token_id=0)
    assert read.convert_ids_to_tokens(read(" 1234")["input_ids"]) == expected
    assert read.tokenize("<s>") == []  # of an ordinary type, so no mark, and its letters are no tokens


def test_pieces_join_by_score_and_then_from_the_left(tmp_path):
    read = pieces(tmp_path)

    @QUICK
    @given(st.text("aabc é\n\0", min_size=1))
    def check(text):
        assert read.tokenize(text) == joined(text)
        assert read.decode(read(text, add_special_tokens=False)["input_ids"]) == text

    check()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "<s> ▁ab <|user|> ▁ ▁a"),
        ({"add_space_prefix": False, "add_bos_token": False, "add_eos_token": True}, "ab <|user|> ▁a </s>"),
        ({"name": "Phi-3 Mini"}, "<s> ▁ab <|user|> ▁a"),
    ],
)
def test_marks_and_spaces_follow_the_file(keys, expected, tmp_path):
    read = pieces(tmp_path, **keys)
    assert read.convert_ids_to_tokens(read("ab<|user|> a")["input_ids"]) == expected.split()


@pytest.mark.parametrize(("keys", "cut_out"), [({}, ["</s>", "<PRE>"]), ({"fim_pre_token_id": 0}, ["</s>"])])
def test_stop_and_fill_in_tokens_are_control_tokens_by_their_text(keys, cut_out, tmp_path):
    tokens = [*"</s>PRE", "</s>", "<PRE>", "<s>", "PR"]
    read = written(tmp_path, model="gpt2", pre="qwen2", tokens=tokens, merges=["P R"], token_type=[1] * 11, **keys)
    assert [token for token in tokens[7:10] if read.tokenize(token) == [token]] == cut_out


def test_a_word_is_its_own_piece_and_a_filler_is_a_spare_row(tmp_path):
    tokens = Tokens(pieces(tmp_path), rows=272, context=None)
    assert tokens.word(" ab", "target").pieces == [" ab"]
    assert tokens.pieces([270, 271]) == ["abc", "<row 271>"]


def test_chat_templates_and_stop_tokens_come_from_the_file(tmp_path):
    keys = {"tokenizer.chat_template": "{{ bos_token }}{{ messages[0].content }}", "tokenizer.chat_template.tools": "t"}
    path = gguf_files.save(tmp_path / "m.gguf", metadata=keys | {"tokenizer.ggml.eos_token_id": 7})
    read, chat = load_tokenizer([path]), [{"role": "user", "content": "Hi"}]
    assert read.apply_chat_template(chat, tokenize=False) == "<s>Hi"
    assert read.apply_chat_template(chat, chat_template="tools", tokenize=False) == "t"
    assert (read.eos_token_id, describe([path]).settings["eos_token_id"]) == (7, [7, 1])


@pytest.mark.parametrize(
    ("tokens", "message"), [(["a", "b", "ab", "b"], "token 'b' twice"), (["a", "b"], "merge 'a b'")]
)
def test_a_vocabulary_at_odds_with_itself_is_refused(tokens, message, tmp_path):
    with pytest.raises(UserError, match=f"v.gguf has the {message}"):
        written(tmp_path, model="gpt2", pre="gpt-2", tokens=tokens, merges=["a b"])
