"""Run the two models as they are, one after the other, on the prompt and the text."""

from dataclasses import replace
from typing import Any

from innerproduct.base.errors import UserError, describe
from innerproduct.diff.divergence import Record
from innerproduct.diff.effect import Divergence, Reading, Windows, cut_into_windows, read
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.recording import record_outputs
from innerproduct.diff.tokenizing import Tokenizers, compare_tokenizers
from innerproduct.diff.trials import UNFIT, Request, Trials, run
from innerproduct.probe.loading import load_tokenizer
from innerproduct.probe.model import Model
from innerproduct.sources.fit import context_length


class Runs:
    """Both run on the reference's ids, so that a tokenizer's fault is not blamed on the weights."""

    vocabulary: Tokenizers

    def __init__(self, pairing: Pairing, text: str, request: Request) -> None:
        self._pairing, self._text, self._prompt = pairing, text, request.prompt
        self._windows: Windows = []
        self.tokenizers: list[Any] = []
        self.second: Record | None = None
        self.found: Divergence | None = None
        self.refusal: str | None = None  # why the second model does not run
        try:
            self.first, reference = run(request, pairing.sources[0], pairing.parameters[0], self._run_reference)
        except UserError as error:
            raise error if self.tokenizers else UserError(f"the reference does not load: {error}") from None
        if reference.head:
            request = replace(request, held=reference.head.table.nbytes)
        self.trials = Trials(request, self._windows, reference)
        try:
            run(request, pairing.sources[1], pairing.parameters[1], self._run_second)
        except UNFIT as error:
            self.refusal = str(error) if isinstance(error, UserError) else f"it does not run ({describe(error)})"
        if not hasattr(self, "vocabulary"):
            try:
                tokenizer = load_tokenizer(pairing.sources[1])
            except UserError as error:
                raise UserError(f"the second model does not load: {error}") from None
            self._set_beside(tokenizer)

    def _run_reference(self, model: Model) -> tuple[Record, Reading]:
        self.tokenizers = [model.tokenizer]
        contexts = [context_length(side.skeleton.config.to_dict()) for side in self._pairing.parameters]
        self._windows = cut_into_windows(model.tokenizer, self._text, min(filter(None, contexts), default=None))
        return self._observe(model)

    def _run_second(self, model: Model) -> None:
        self._set_beside(model.tokenizer)
        if self._pairing.alike or self.vocabulary.same_meaning:
            self.second, reading = self._observe(model)
            self.found = self.trials.against_reference(reading)

    def _set_beside(self, tokenizer: Any) -> None:
        self.tokenizers[1:] = [tokenizer]
        rows = len(self._pairing.parameters[1].skeleton.get_input_embeddings().weight)
        self.vocabulary = compare_tokenizers(self.tokenizers[0], tokenizer, self._pairing.sources, self._text, rows)

    def _observe(self, model: Model) -> tuple[Record, Reading]:
        if (largest := max(map(max, self._windows))) >= len(model.table):
            raise UserError(f"the reference's tokenizer gives the id {largest}, past the end of the embedding table")
        record = record_outputs(model, self.tokenizers[0], self._prompt)
        return record, read(model, self._windows, model.read_out(record["ids"]))
