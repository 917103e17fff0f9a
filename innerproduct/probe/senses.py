"""Which sentences share a sense, and whether their cosines show it."""

from itertools import combinations

from torch import Tensor

from innerproduct.base.errors import UserError

# So that the default sentences need no `senses` beside them.
OF_DEFAULT_SENTENCES = {
    "I put my money in the bank": "money",
    "He opened an account at the bank": "money",
    "We fished from the river bank": "river",
    "The boat drifted toward the bank": "river",
}


def senses_of(sentences: list[str], senses: list[str] | None) -> list[str] | None:
    if senses and len(senses) != len(sentences):
        raise UserError(
            f"inputs.senses has {len(senses)} labels, and inputs.sentences {len(sentences)} sentences. "
            "Give one label for each sentence, in the same order."
        )
    if senses or not set(sentences) <= OF_DEFAULT_SENTENCES.keys():
        return senses or None
    return [OF_DEFAULT_SENTENCES[sentence] for sentence in sentences]


def separation(cosines: Tensor, senses: list[str] | None) -> dict[str, float | bool] | None:
    """Senses separate when the worst pair of one sense beats the best pair of two. None if that can't be tested."""
    pairs = [(a == b, float(cosines[i, j])) for (i, a), (j, b) in combinations(enumerate(senses or []), 2)]
    within, across = ([cosine for same, cosine in pairs if same == wanted] for wanted in (True, False))
    if not (within and across and cosines.isfinite().all()):
        return None
    return {"lowest_within": min(within), "highest_across": max(across), "separate": min(within) > max(across)}
