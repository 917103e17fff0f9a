"""`load` and `measure`, as a notebook uses them."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import innerproduct as ip
from tests.support import direct, gguf_files, packing, tiny
from tests.support.project import EXAMPLE_FILE, REPO, Project
from tests.test_adapters import trained

OWN_STEP = """
from innerproduct.step import Result

def measure(model, how_many, words):
    return Result({"sum": model.table[:how_many].sum()}, {"words": [{"word": word} for word in words]})
"""


@pytest.fixture(scope="module")
def model(llama):
    return ip.load(llama)


def test_importing_needs_no_torch():
    code = "import sys, innerproduct as ip; ip.load, ip.measure; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("step", ["split", "patch", "ablate", "copying", "work", "loop"])
def test_measure_gives_what_a_run_stores(model, llama, step):
    result = ip.measure(step, model)
    assert result.numbers == direct.measure(step, direct.source_of(llama))
    assert result.tables and all(isinstance(table, pd.DataFrame) for table in result.tables.values())
    assert ("<svg" in result._repr_html_()) == ("plot" in direct.STEPS[step].plots)
    assert "<table" in result._repr_html_() and repr(result).startswith(f"{step}: ")


def test_a_users_step_gets_the_folders_inputs_and_stays_text(model):
    Path("steps").mkdir()
    Path("steps/first.py").write_text(OWN_STEP)
    with pytest.raises(ip.UserError, match="reads how_many, which has no default"):
        ip.measure("first", model)
    Path("config.yaml").write_text("inputs: {how_many: 2}")
    result = ip.measure("first", model, words=["<script>"])
    assert result.numbers == {"sum": float(model.table[:2].sum())} and "<script>" not in result._repr_html_()


def test_a_changed_weight_is_measured_afresh(llama):
    model = ip.load(llama, dtype=torch.bfloat16)
    before = ip.measure("split", model).numbers["lead"]
    model.module.lm_head.weight *= 2
    assert model.dtype == torch.bfloat16 and ip.measure("split", model).numbers["lead"] == pytest.approx(2 * before)


@pytest.mark.parametrize(
    ("step", "inputs", "message"),
    [
        ("splt", {}, "Did you mean 'split'"),
        ("split", {"promt": "a"}, "Did you mean 'prompt'"),
        ("ablate", {"heads": [1.10]}, r"heads\[0\] must be text"),
        ("split", {"prompt": ""}, "prompt is empty"),
        ("split", {"model": "gpt2"}, "needs a model from innerproduct.load"),
    ],
)
def test_a_mistake_is_named(model, step, inputs, message):
    with pytest.raises(ip.UserError, match=message):
        ip.measure(step, model, **inputs)


def test_a_model_that_is_read_block_by_block_has_the_same_sites(llama, model, monkeypatch):
    monkeypatch.setattr("innerproduct.sources.fit.blocks_that_stay", lambda *_: 0)
    streamed, hooks = ip.load(llama, memory_gb=1), {"z": lambda z: z.roll(1, 2)}
    assert streamed.streamed
    torch.testing.assert_close(
        *(tried.run_with_cache("The bank", hooks=hooks) for tried in (streamed, model)), atol=0, rtol=0
    )


STORED = {
    "gguf": lambda folder: gguf_files.save(folder / "model.gguf", kind="Q8_0"),
    "lora": lambda folder: trained(folder, tiny.save(folder / "base")),
    "bitsandbytes": lambda folder: packing.by_bitsandbytes(folder, load_in_4bit=True),
    "compressed-tensors": lambda folder: packing.by_compressed_tensors(folder, {"NVFP4A16": ["Linear"]}),
    "fp8": lambda folder: packing.by_transformers_fp8(folder, weight_block_size=(16, 16)),
    "mxfp4": packing.with_mxfp4_experts,
    "gptq": lambda folder: packing.with_recorded_layer(folder, "autogptq-4"),
    "awq": lambda folder: packing.with_recorded_layer(folder, "autoawq"),
    "mlx": lambda folder: packing.with_recorded_layer(folder, min(case for case in packing.RECORDED if "mlx" in case)),
}


@pytest.mark.parametrize("form", STORED)
def test_hooks_and_patching_on_every_stored_format(tmp_path, form):
    STORED[form](tmp_path)
    model = ip.load(tmp_path / "model.gguf" if form == "gguf" else tmp_path)
    source, cache = model.run_with_cache("The big bank")
    patched = model.run_with_hooks("The big boat", {("resid_pre", 0): lambda _: cache["resid_pre", 0]})
    assert torch.equal(patched, source) and model.sites.heads(0) == 4
    assert ip.measure("patch", model).numbers["verdict"] == "within rounding"


def run_examples(text):
    """A comment after a `print` says how its output begins."""
    printed = []
    names = {"print": lambda *values: printed.append(" ".join(map(str, values)))}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        printed.clear()
        if ".gguf" not in code:
            exec(code, names)
            for line, said in zip(printed, re.findall(r"^print\(.*?(?:  # (.*))?$", code, re.MULTILINE), strict=True):
                assert not said or said.replace('"', "").startswith(line)


@pytest.mark.real
def test_the_examples_of_the_apis_page():
    run_examples((REPO / "docs" / "api.md").read_text())


@pytest.mark.real
@pytest.mark.whole
def test_the_tutorial(tmp_path):
    text = (REPO / "docs" / "tutorial.md").read_text()
    run_examples(text)
    start, _, *commands = re.findall(r"^\$ (.*)$", text, re.MULTILINE)
    Project(tmp_path).call("sh", "-c", start)
    project = Project(tmp_path / "my-study")
    for name, content in EXAMPLE_FILE.findall(text):
        project.write(name, content)
    for command in commands:
        project.call("sh", "-c", command)
    assert "falls by 0.65<!--" in (project.folder / "notes.md").read_text() and "knockout" in project.prose


def test_the_top_tokens_of_one_position_in_any_shape(model):
    logits, _ = model.run_with_cache("The big bank")
    assert model.tokens.top(logits[:, -1]) == model.tokens.top(logits[0, -1])
    with pytest.raises(ip.UserError, match="one position's scores"):
        model.tokens.top(logits)
    with pytest.raises(ip.UserError, match="takes token ids"):
        model.tokens.pieces("The big bank")
