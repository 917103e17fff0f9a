"""The inputs `cases` and `text` as tokens. A default that does not suit a model never stops its run."""

from innerproduct.model import Example, Model
from innerproduct.step import Case, Cases, DoesNotApply, UserError, default_input

CANNOT_SPELL = "the tokenizer cannot spell it"


def examples_of(model: Model, cases: list[Case], typed: Cases, twins: bool = False) -> tuple[list[Example | str], bool]:
    """Each case as tokens, or why it is left out; and whether the cases are the default ones."""
    shipped = default_input("cases")
    default = typed in (shipped, [{key: case[key] for key in case if key != "twin"} for case in shipped])
    examples: list[Example | str] = []
    for case in cases:
        try:
            examples.append(_example(model, case, twins))
        except Exception as error:  # tokenizers raises this very class for text that it cannot spell
            if not default:
                raise
            reasons = {"context": "the model's context is too short", "twin": "its twin has another number of tokens"}
            examples.append(next((reason for word, reason in reasons.items() if word in str(error)), CANNOT_SPELL))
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
        except Exception as error:
            if "context" not in str(error):
                break
    raise DoesNotApply("the default text does not suit this model's tokenizer or context: set inputs.text")
