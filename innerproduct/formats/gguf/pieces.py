"""SentencePiece as llama.cpp runs it: join the neighbours whose token scores best, the leftmost of equals first.

The tokenizers library ranks merges with no ties, and real vocabularies have many, so sentencepiece does the joining.
"""

from typing import Any

from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec  # type: ignore[attr-defined]
from tokenizers import AddedToken, decoders
from transformers import PreTrainedTokenizer

from innerproduct.formats.gguf.vocabulary import NORMAL, UNKNOWN, Vocabulary

SPACE = "▁"
NO_TOKEN = " "  # sentencepiece needs a piece for the unknown. A space is spelt otherwise, so this one is free.


class PieceTokenizer(PreTrainedTokenizer):
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    def __init__(
        self, vocabulary: Vocabulary, ids: dict[str, int], marks: dict[int, AddedToken], **options: Any
    ) -> None:
        self._ids = ids
        self._tokens = {index: token for token, index in ids.items()}
        self._adds_space = vocabulary.adds_space
        self._joiner = _joiner({token: vocabulary.scores[index] for token, index in ids.items() if index not in marks})
        self.prefix_tokens = [vocabulary.roles["bos"]] if vocabulary.adds_bos else []
        self.suffix_tokens = [vocabulary.roles["eos"]] if vocabulary.adds_eos else []
        self._unknown = vocabulary.roles["unk"]
        super().__init__(added_tokens_decoder=marks, special_tokens_pattern="prefix_suffix", **options)

    @property
    def vocab_size(self) -> int:
        return len(self._ids)

    def get_vocab(self) -> dict[str, int]:
        return dict(self._ids)

    def convert_tokens_to_string(self, tokens: list[str | None]) -> str:
        text = decoders.ByteFallback().decode([token.replace(SPACE, " ") for token in tokens if token])
        return text.removeprefix(" ") if self._adds_space else text

    def _tokenize(self, text: str) -> list[str]:
        """For each stretch between two marks."""
        tokens = []
        for piece in self._joiner.encode((" " * self._adds_space + text).replace(" ", SPACE), out_type=str):
            tokens += [piece] if piece in self._ids else [f"<0x{byte:02X}>" for byte in piece.encode()]
        return tokens

    def _convert_token_to_id(self, token: str) -> int:
        return self._ids.get(token, self._unknown)

    def _convert_id_to_token(self, index: int) -> str | None:
        return self._tokens.get(index)


def _joiner(scores: dict[str, float]) -> SentencePieceProcessor:
    model = ModelProto()
    model.trainer_spec.model_type = TrainerSpec.BPE
    rules = model.normalizer_spec
    rules.add_dummy_prefix = rules.remove_extra_whitespaces = rules.escape_whitespaces = False
    model.pieces.add(piece=NO_TOKEN, type=UNKNOWN)
    for token, score in scores.items():
        if NO_TOKEN not in token and "\0" not in token:
            model.pieces.add(piece=token, score=score, type=NORMAL)
    return SentencePieceProcessor(model_proto=model.SerializeToString())
