"""Each word's nearest neighbours in the embedding table, by cosine."""

from innerproduct.probe.closeness import neighbours
from innerproduct.probe.model import Model
from innerproduct.step import DoesNotApply, Result

NEAREST, SEARCHED_FOR_SPELLINGS = 5, 11


def measure(model: Model, words: list[str]) -> Result:
    if not words:
        raise DoesNotApply("inputs.words is empty")
    split = [model.tokens.word(word, "words") for word in words]
    found, table = [], []
    for word, around in zip(split, neighbours(model, split, 40), strict=True):
        tokens = [{"token": model.tokens.text(token), "id": token, "closeness": cosine} for token, cosine in around]
        is_same = [str(token["token"]).strip().lower() == word.text.strip().lower() for token in tokens]
        same = [tokens[place] for place in range(len(tokens))[:SEARCHED_FOR_SPELLINGS] if is_same[place]]
        nearest = [token for token, spelling in zip(tokens, is_same, strict=True) if not spelling][:NEAREST]
        found.append(
            {
                "word": word.text,
                "pieces": word.pieces,
                "unknown": word.unknown,
                "same": [token["token"] for token in same],
                "nearest": [token["token"] for token in nearest],
                "closeness": [token["closeness"] for token in nearest],
            }
        )
        table += [{"word": word.text, "same_spelling": token in same, **token} for token in same + nearest]
    return Result({"words": found}, {"neighbours": table})
