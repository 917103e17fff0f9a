"""The inputs `cases` and `text` as tokens. A default that does not suit a model never stops its run."""

from innerproduct.model import Example, Model
from innerproduct.step import Case, Cases, DoesNotApply, TooLong, UnevenTwin, UserError, default_input, without_twins

REASONS: dict[type, str] = {
    TooLong: "the model's context is too short",
    UnevenTwin: "its twin has another number of tokens",
}


def examples_of(model: Model, cases: list[Case], typed: Cases, twins: bool = False) -> tuple[list[Example | str], bool]:
    """Each case as tokens, or why it is left out; and whether the cases are the default ones."""
    shipped = default_input("cases")
    default = typed in (shipped, without_twins(shipped))
    examples: list[Example | str] = []
    for case in cases:
        try:
            examples.append(_example(model, case, twins))
        except Exception as error:  # tokenizers raises this very class for text that it cannot spell
            if not default:
                raise
            examples.append(REASONS.get(type(error), "the tokenizer cannot spell it"))
    return examples, default


def _example(model: Model, case: Case, with_twin: bool) -> Example | str:
    twin = case.twin if with_twin else None
    example = model.tokens.example(case.prompt, case.target, case.rival, twin=twin, bos=case.bos, where=case.where)
    words = [word for word in (example.target, example.rival) if word]
    if example.rival:  # both answers are then scored whole
        model.tokens.check_fits(len(example.prompt) + max(len(word.ids) for word in words) - 1, f"{case.where}prompt")
    return "the tokenizer does not know the target or the rival" if any(word.unknown for word in words) else example


def text_ids(model: Model, text: str) -> tuple[list[int], bool]:
    """And whether they were cut to the model's context, as only the default text is."""
    if text != default_input("text"):
        ids = model.tokens.encode(text, "text")
        if len(ids) < 2:
            raise UserError("inputs.text is one token, and a loss is measured on those after the first. Lengthen it.")
        return ids, False
    words = text.split(" ")
    for count in range(len(words), 1, -1):
        try:
            return model.tokens.encode(" ".join(words[:count]), "text"), count < len(words)
        except TooLong:
            continue
        except Exception:  # as above
            break
    raise DoesNotApply("the default text does not suit this model's tokenizer or context: set inputs.text")
