"""The base that an adapter's own config names."""

from pathlib import Path

from innerproduct.config.addresses import is_repo
from innerproduct.config.entries import Entry
from innerproduct.formats.container import BaseName
from innerproduct.sources.unfetchable import Unfetchable

NAME_IT = "Add the base to `models`, and give its name as `base`."


def own_base(entry: Entry, folder: Path, base: BaseName) -> Entry:
    """As in PEFT, a folder comes before a repo of the same name. An adapter on the Hub never names a folder here."""
    if not (named := base.name):
        raise Unfetchable(f"its adapter_config.json names no base model. {NAME_IT}")
    # A path is relative to where the training ran, which is often above the adapter.
    starts = [] if entry.repo else [Path(), *([] if is_repo(named) else folder.parents)]
    for place in (start / Path(named).expanduser() for start in starts):
        if place.is_dir():
            return Entry(entry.name, path=str(place))
    if is_repo(named):
        return Entry(entry.name, repo=named, revision=base.revision)
    shown = "" if entry.optional else f" {named!r}"  # an optional model's reason goes into numbers.json
    raise Unfetchable(f"its base{shown} is neither a folder here nor a repo. {NAME_IT}")
