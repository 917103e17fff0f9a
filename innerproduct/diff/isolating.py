"""What a difference in config does by itself. A cast would hide it among the rounding."""

from dataclasses import replace
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.diff.divergence import follow_outputs
from innerproduct.diff.recording import record_outputs
from innerproduct.probe.loading import load
from innerproduct.sources.source import Source


def config_effect(a: Source, b: Source, prompt: str, device: str) -> dict[str, Any] | None:
    """Runs b's weights under each config in turn. None where they do not fit a's."""
    try:
        records = [
            record_outputs(load(replace(b, config_file=file), device), b, a, prompt)
            for file in (a.config_file, b.config_file)
        ]
    except UserError:
        return None
    return (
        None if any("skipped" in record for record in records) else follow_outputs(records[0], records[1], None, set())
    )
