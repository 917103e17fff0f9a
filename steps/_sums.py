"""Whether shares add up to their lead."""

from typing import Any

from innerproduct.model import Split


def about_sum(split: Split) -> dict[str, Any]:
    """In what sense the shares add up, for one prompt's split or for the mean of several."""
    caveats = split["caveats"]
    outcomes = {  # the first that holds
        "no": split["verdict"] == "different",
        "cannot tell": split["precision"] == "too coarse",
        "before the cap": "soft cap" in caveats,
        "with every norm held": "norm after sum" in caveats,
        "yes": split["adds_up"],
    }
    outcome = next(name for name, holds in outcomes.items() if holds)
    findings = {f"sum_{name}": name == outcome for name in outcomes}
    findings |= {name: name in caveats for name in ("soft cap", "norm after sum", "scale on stream", "norm on branch")}
    findings["rough"] = split["precision"] == "rough"
    return {
        "sum_holds": outcome,
        "to_add_up_to": split.get("before_cap", split["lead"]),
        "findings": {name.replace(" ", "_"): holds for name, holds in findings.items()},
    }
