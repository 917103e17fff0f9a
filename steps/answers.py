"""A feed-forward part on lists: each neuron asks a question, and adds its answer as strongly as the input agrees."""

from innerproduct.step import Result

from ._loops import dot

Rows = list[list[float]]


def feed_forward(x: list[float], questions: Rows, answers: Rows) -> list[float]:
    output = [0.0] * len(x)
    for n in range(len(questions)):
        activation = max(dot(questions[n], x), 0)  # the bend: a "no" counts for nothing
        for i in range(len(output)):
            output[i] += activation * answers[n][i]
    return output


def measure() -> Result:
    x: list[float] = [2, -1]
    questions: Rows = [[1, 0], [0, 1], [1, 1]]
    answers: Rows = [[0, 5], [9, 9], [1, 0]]
    neurons = [{"question": q, "product": dot(q, x), "answer": a} for q, a in zip(questions, answers, strict=True)]
    return Result({"x": x, "neurons": neurons, "output": feed_forward(x, questions, answers)}, {"neurons": neurons})
