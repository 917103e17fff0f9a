"""Which of the steps' key numbers differ between two models, largest move first."""

from innerproduct.config.steps import find_file
from innerproduct.results.declared import read_declared
from innerproduct.results.numbers import Numbers

KEPT = 100


def moved_numbers(a: Numbers, b: Numbers) -> Numbers:
    shared: list[tuple[str, float, float]] = []
    for step in (step for step in a if step in b):
        declared = read_declared(find_file(f"{step}.py"))
        first, second = declared.key_numbers(a[step]), declared.key_numbers(b[step])
        shared += [(f"{step}.{name}", first[name], second[name]) for name in first if name in second]
    moved: list[Numbers] = [
        {"number": name, "a": x, "b": y, "relative": abs(y - x) / max(abs(x), abs(y))}
        for name, x, y in shared
        if x != y
    ]
    moved.sort(key=lambda row: -row["relative"])
    return {"numbers_compared": len(shared), "numbers_moved": len(moved), "moved": moved[:KEPT]}
