"""Comparing text by its letters: search, and a spelling score."""

from innerproduct.step import Result


def spelling_score(a: str, b: str) -> int:
    """At how many positions both words have the same letter."""
    return sum(x == y for x, y in zip(a, b, strict=False))


def measure() -> Result:
    query = "doctor"
    texts = ["see a physician today", "the doctor is in", "he doctored the photos"]
    searches = [{"text": text, "found": query in text} for text in texts]

    pairs = [("big", "bag"), ("big", "large"), ("doctor", "doctrine"), ("doctor", "physician")]
    scores = [{"a": a, "b": b, "score": spelling_score(a, b)} for a, b in pairs]
    return Result({"query": query, "searches": searches, "pairs": scores}, {"searches": searches, "pairs": scores})
