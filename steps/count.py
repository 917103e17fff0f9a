"""Count how often the innermost line runs: once for each weight, for each token."""

from innerproduct.step import Result


def measure() -> Result:
    rows = [[1, 0], [0, 1], [1, 1]]
    multiply_adds, tokens = 0, []
    for x in ([5, 7], [1, 2]):
        y = [0] * len(rows)
        for out, row in enumerate(rows):
            for i in range(len(x)):
                y[out] += row[i] * x[i]
                multiply_adds += 1
        tokens.append({"x": x, "y": y, "multiply_adds": multiply_adds})
    return Result({"rows": rows, "weights": sum(map(len, rows)), "tokens": tokens}, {"tokens": tokens})
