"""Is a nickname nearer to its own full name than to the other full names?"""

from typing import Any

from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result

from ._closeness import near_limit, neighbours, places, unit, vectors_of

KEY_NUMBERS = [
    "nicknames[nickname][name].closeness",
    "nicknames[nickname][name].rival_closeness",
    "count",
    "holding",
    "undefined",
]

MARGIN = 0.01  # a smaller lead in closeness decides nothing


def measure(model: Model, nicknames: list[list[str]]) -> Result:
    names = list(dict.fromkeys(name for _, name in nicknames))
    if len(names) < 2:
        raise DoesNotApply("inputs.nicknames has fewer than two different full names")
    short = [model.tokens.word(nickname, "nicknames") for nickname, _ in nicknames]
    full = [model.tokens.word(name, "nicknames") for name in names]
    cosines = unit(vectors_of(model, short)) @ unit(vectors_of(model, full)).T  # [nicknames, names]

    rows: list[dict[str, Any]] = []
    for (nickname, name), word, row, around in zip(
        nicknames, short, cosines, neighbours(model, short, 10), strict=True
    ):
        others = dict(zip(names, row.tolist(), strict=True))
        own = others.pop(name)
        rival = max(others, key=others.__getitem__)
        rows.append(
            {
                "nickname": nickname,
                "name": name,
                "pieces": word.pieces,
                "closeness": own,
                "rival": rival,
                "rival_closeness": others[rival],
                "others": list(others.values()),
                "own_is_nearest": own > others[rival] if row.isfinite().all() else None,
                "neighbours": model.tokens.pieces([token for token, _ in around]),
            }
        )
    limit = near_limit(model)
    own_names = [full[names.index(name)] for _, name in nicknames]
    for entry, place in zip(rows, places(model, list(zip(short, own_names, strict=True))), strict=True):
        entry |= {"place": place, "finding": finding(entry, place, limit)}

    outcomes = [row["own_is_nearest"] for row in rows]
    numbers: dict[str, Any] = {
        "nicknames": rows,
        "names": names,
        "count": len(rows),
        "holding": outcomes.count(True),
        "undefined": outcomes.count(None),
        "holds_for_some_only": True in outcomes and False in outcomes,
        "clearly_holding": sum(row["finding"] == "holds" for row in rows),
        "near_limit": limit,
        "margin": MARGIN,
        "unknown": [word.text for word in short + full if word.unknown],
    }
    failing = {
        name.replace(" ", "_"): [row["nickname"] for row in rows if row["finding"] == name]
        for name in ("too close to call", "another is nearer", "not near", "undefined")
    }
    numbers["groups"] = failing | {"in_pieces": [word.text for word in short if len(word.pieces) > 1]}
    numbers["findings"] = {name: bool(group) for name, group in numbers["groups"].items()} | {
        "counted": True,
        "narrow_wins": numbers["holding"] > numbers["clearly_holding"],
    }
    return Result(numbers, {"nicknames": rows})


def finding(row: dict[str, Any], place: int | None, near: int) -> str:
    if row["own_is_nearest"] is None or place is None:
        return "undefined"
    if abs(row["closeness"] - row["rival_closeness"]) < MARGIN:
        return "too close to call"
    if not row["own_is_nearest"]:
        return "another is nearer"
    return "holds" if place <= near else "not near"
