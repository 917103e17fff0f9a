"""What load.py does."""

import os
import sys
from dataclasses import replace
from typing import Any

from innerproduct.base.errors import UserError, suggest
from innerproduct.config.settings import Settings, current_config
from innerproduct.pipeline.device import choose_device
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import MEASURED, Source
from innerproduct.text import dtype_name


def load_for_reader() -> tuple[Any, Any]:
    try:
        config = current_config()
        source = _choose(config, os.environ.get("INNERPRODUCT_MODEL"))
        from innerproduct.probe.loading import load  # slow, so only once the choice is known to be good

        model = load(source, choose_device(config.device, remember=False), config.memory)
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None
    origin = f"{source.repo} at {source.commit}" if source.commit else source.folder
    origin += f", {source.file}" if source.file else ""
    print(f"Loaded {source.name}: {origin}, {dtype_name(model.dtype)}", file=sys.stderr)
    return model.tokenizer, model.module


def _choose(config: Settings, wanted: str | None) -> Source:
    names = [entry.name for entry in config.models]
    if wanted and wanted not in names:
        meant = [name for name in names if name.startswith(f"{wanted}@")] or names
        raise UserError(f"INNERPRODUCT_MODEL is {wanted!r}, which is not in the config. {suggest(wanted, meant)}")
    resolver = Resolver(config.inputs, memory=config.memory)
    for entry in config.models:
        if entry.weights and (entry.repo or entry.path) and entry.name == (wanted or entry.name):
            [source] = resolver.resolve([replace(entry, optional=True, architecture=None)])
            if source.status == MEASURED:
                resolver.lock.save()
                return source
            print(f"{entry.name} could not be fetched: {source.reason}", file=sys.stderr)
    raise UserError(
        f"{wanted or 'every model in the config'} is without weights here. Name one whose weights can be had."
    )
