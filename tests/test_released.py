"""A folder that uses only what the first release's docs show keeps working, though its names are shipped by now."""

CONFIG = """
models:
  - {{name: tiny, path: {llama}}}
threads: 1
inputs:
  heads: 3
  text: one
report:
  title: Long rows
  author: Your name
export:
  LongestRow: {{model: tiny, number: "surprise.longest[0].length", format: .2f}}
"""
FILES = {
    "steps/surprise.py": '''"""Which tokens have the longest rows?"""

from innerproduct.step import Result


def measure(model, heads):
    lengths = model.table.float().norm(dim=1).cpu() * model.tokens.in_use
    ids = lengths.topk(heads).indices.tolist()
    longest = [{"id": i, "token": model.tokens.text(i), "length": lengths[i]} for i in ids]
    counts, edges = lengths[model.tokens.in_use].histogram(40)
    return Result({"longest": longest, "counts": counts, "edges": edges}, {"longest": longest})
''',
    "steps/lens.py": '''"""A step with no plot or section of its own."""

from innerproduct.step import DoesNotApply, Result


def measure(model, text, twin=False):
    if twin:
        raise DoesNotApply("it was given a twin")
    return Result({"letters": len(text), "blocks": model.module.config.num_hidden_layers})
''',
    "steps/plots/surprise.py": """from innerproduct.plotting import canvas


def plot(result):
    figure, axes = canvas()
    axes.stairs(result["counts"], result["edges"], fill=True)
    return {"histogram": figure}
""",
    "templates/sections/surprise.md": """{% from "macros.md" import found %}
## The longest rows

{% for m in having("surprise") %}
{% set top = m.surprise.longest[0] %}
- In {{ m.name }} it is {{ top.token | token }}, with a length of {{ top.length | fixed(2) }}.
{% endfor %}

{% call found() %}
The lens is {{ "shipped" if standard("lens") else "mine" }}, and the split is {{ "shipped" if standard("split") else "mine" }}.
{% endcall %}

{% call figures("surprise", "histogram", "Histogram of the rows' lengths") %}
The length of every token's [row](term:).
{% endcall %}

{{ evidence("surprise") }}
""",  # noqa: E501
}


def test_own_steps_and_inputs_under_shipped_names(project, built, llama):
    for name, text in {**FILES, "config.yaml": CONFIG.format(llama=llama)}.items():
        project.write(name, text)
    project.run()
    model, prose = project.numbers["models"]["tiny"], project.prose
    length = f"{model['surprise']['longest'][0]['length']:.2f}"
    assert len(model["surprise"]["longest"]) == 3 and model["lens"] == {"letters": 3, "blocks": 2}
    assert model["split"] == built.numbers["models"]["tiny"]["split"]
    assert f"with a length of {length}" in prose and length in (project.results / "numbers.tex").read_text()
    assert "The lens is mine, and the split is shipped" in prose and "A step with no plot or section" in prose
    assert (project.results / "models/tiny/surprise/histogram.svg").exists()
    assert not (project.results / "models/tiny/lens").exists()
