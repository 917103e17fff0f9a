"""What a difference in config does to each module by itself. A cast would hide it among the rounding."""

from functools import partial
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.diff.divergence import follow_outputs
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.recording import record_outputs
from innerproduct.diff.trials import Request, run, with_settings


def config_effect(pairing: Pairing, tokenizer: Any, request: Request) -> dict[str, Any] | None:
    """Runs b's weights under each config in turn. None where they do not fit a's."""
    record, b = partial(record_outputs, tokenizer=tokenizer, prompt=request.prompt), pairing.sources[1]
    try:
        records = [run(request, with_settings(b, one.settings), pairing.opened[1], record) for one in pairing.sources]
    except UserError:
        return None
    return follow_outputs(records[0], records[1], None, set())
