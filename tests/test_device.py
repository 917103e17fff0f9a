"""Without a GPU, the nearest check: no step mixes the model's tensors with the CPU's."""

import pytest
import torch

from innerproduct.diff.runs import record_outputs
from innerproduct.pipeline.tasks import run_step
from innerproduct.probe.loading import load
from innerproduct.probe.operations import UNKNOWN
from tests.support import tiny
from tests.support.direct import INPUTS, STEPS, source_of
from tests.support.second_device import pretend


def test_the_pretence_sees_a_mixture(monkeypatch):
    with pretend(monkeypatch) as device:
        away = device.put(torch.ones(3)) * 2
        assert (away.cpu() + torch.ones(3)).sum() == 9 and not device.mistakes
        assert (away + torch.ones(3)).sum() == 9 and device.mistakes


@pytest.mark.parametrize("family", ["gpt2", "gptj", "gemma2", "gpt_oss"])
def test_no_step_mixes_devices(family, tmp_path, monkeypatch):
    source = source_of(tiny.save(tmp_path, tiny.module(family)))
    model = load(source)
    with pretend(monkeypatch) as device:
        for tensor in (*model.module.parameters(), *model.module.buffers()):
            device.put(tensor)
        for step in (step for step in STEPS.values() if step.needs_weights):
            run_step(step.name, {"model": model, **{name: INPUTS[name] for name in step.inputs if name in INPUTS}})
        record_outputs(model, model.tokenizer, INPUTS["prompt"])
        assert device.has(model.scores([1, 2]))
    assert not device.mistakes


def test_a_linear_that_reaches_the_tracer_whole_is_seen_as_its_product(llama):
    """As on MPS, which has a kernel of its own for it. Under inference_mode it does so on any device."""
    usual, whole = load(source_of(llama)), load(source_of(llama))
    with torch.inference_mode():
        seen = whole.anatomy([3, 4, 5])
    assert seen.weights == usual.anatomy([3, 4, 5]).weights and not seen.trace.of_kind(UNKNOWN)
