"""Comparing text by its letters: search, and a spelling score."""

from innerproduct.step import Result

from ._loops import spelling_score


def measure() -> Result:
    query = "doctor"
    texts = ["see a physician today", "the doctor is in", "he doctored the photos"]
    searches = [{"text": text, "found": query in text} for text in texts]

    pairs = [("big", "bag"), ("big", "large"), ("doctor", "doctrine"), ("doctor", "physician")]
    scores = [{"a": a, "b": b, "score": spelling_score(a, b)} for a, b in pairs]
    return Result({"query": query, "searches": searches, "pairs": scores}, {"searches": searches, "pairs": scores})
