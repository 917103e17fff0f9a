"""Take a checkpoint that passes, and change any one thing that is not inert: it no longer passes."""

import json
import random

import gguf
import pytest
import torch
import transformers

from innerproduct.base.errors import UserError
from innerproduct.diff.pair import Pair
from innerproduct.diff.quant_check import residual
from innerproduct.formats.protocol import Grid
from innerproduct.formats.registry import open_weights
from tests.support import gguf_files, packing, tiny
from tests.support.direct import source_of
from tests.support.plants import DOWN, Checkpoint, altered, changing, compare, kinds, rounded

WIDE = {"hidden_size": 128, "intermediate_size": 768, "num_hidden_layers": 1}
SHORT = tiny.TEXT[:80]
PASSING = ("identical", "rounding", "quantised")


def to_four_bits(group):
    return changing("_proj", None, lambda w: rounded(w, 4, group))


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    module = gguf_files.module("llama", **WIDE)
    return module, tiny.save(tmp_path_factory.mktemp("wide"), module)


def stored_as(kind, wide, folder, monkeypatch):
    """The checkpoint, and its file of weights."""
    module, original = wide
    if kind.startswith("Q"):
        return 2 * [gguf_files.save(folder / "model.gguf", module, kind=kind)]
    if kind.startswith("W"):
        monkeypatch.setattr(tiny, "module", lambda *_, **__: type(module).from_pretrained(original))
        packing.by_compressed_tensors(folder, {kind: ["Linear"]})
    else:
        folder = altered(
            original, changing("", None, torch.Tensor.bfloat16) if kind == "bfloat16" else to_four_bits(64)
        )
    return folder, folder / "model.safetensors"


@pytest.mark.parametrize("kind", ["bfloat16", "4 bits saved as floats", "Q8_0", "Q4_0", "W8A16"])
def test_any_one_stored_value_beyond_its_bound(kind, wide, tmp_path, monkeypatch):
    checkpoint, file = stored_as(kind, wide, tmp_path, monkeypatch)
    assert compare(wide[1], checkpoint, text=SHORT).verdict in PASSING
    sound, seeded, reference, tried = file.read_bytes(), random.Random(kind), Checkpoint.read(wide[1]).tensors, 0
    data = gguf.GGUFReader(file).data_offset if file.suffix == ".gguf" else 8 + int.from_bytes(sound[:8], "little")

    def largest_errors():
        """Against the largest value of its row, which no group's exceeds."""
        weights = open_weights(source_of(checkpoint))
        errors = {
            name: (weights.read(name).float() - a).abs() / a.abs().amax(-1, True) for name, a in reference.items()
        }
        return {name: float(error.nan_to_num(torch.inf).max()) for name, error in errors.items()}

    before = largest_errors()
    for _ in range(100):
        spoilt = bytearray(sound)
        spoilt[seeded.randrange(data, len(sound))] ^= seeded.choice([0x08, 0x40, 0x80])
        file.write_bytes(spoilt)
        if any(error > max(3 * before[name], 0.02 * (kind != "bfloat16")) for name, error in largest_errors().items()):
            assert compare(wide[1], checkpoint, text=SHORT).verdict not in PASSING
            if (tried := tried + 1) == 4:
                return
    pytest.fail("too few of the changes were beyond the bound")


def zeros_in(rows, columns):
    def change(weight):
        weight[rows, columns] = 0
        return weight

    return changing(DOWN, None, change)


@pytest.mark.parametrize("cover", [to_four_bits(32), changing("_proj", None, lambda w: w + 0.01 * torch.randn_like(w))])
def test_a_tile_of_zeros_is_damage_with_its_rows_and_columns(wide, cover):
    for rows, columns in ((slice(16, 32), slice(640, 768)), (slice(0, 85), slice(0, 256))):
        [fault] = compare(wide[1], altered(wide[1], cover, zeros_in(rows, columns))).faults
        place = f"rows {rows.start} to {rows.stop - 1} and columns {columns.start} to {columns.stop - 1}"
        assert (fault.kind, fault.summary) == ("damaged", f"block 0's down_proj has zeros, in {place}")


@pytest.mark.parametrize("kind", ["Q4_0", "Q5_0"])
def test_a_gguf_type_that_was_saved_again_as_floats_passes(wide, kind):
    """These have one level more on one side than on the other, so a few values err by a whole step."""
    stored = gguf.GGMLQuantizationType[kind]
    again = changing(
        "_proj", None, lambda w: torch.from_numpy(gguf.dequantize(gguf.quantize(w.numpy(), stored), stored))
    )
    assert compare(wide[1], altered(wide[1], again), text=SHORT).verdict == "quantised"


def test_one_block_with_a_wrong_scale(wide, tmp_path):
    file = gguf_files.save(tmp_path / "q8.gguf", wide[0], kind="Q8_0")
    [tensor] = [tensor for tensor in gguf.GGUFReader(file, "r+").tensors if "ffn_down" in tensor.name]
    tensor.data[40, 20 * 34 :][:2].view("float16")[0] *= 16
    found = compare(wide[1], file)
    assert kinds(found) == [("damaged", True)] and "in row 40 and columns 640 to 671" in found.sentence


def test_a_table_that_is_compared_in_slices_gives_the_same(tmp_path, monkeypatch):
    original = tiny.save(tmp_path / "large", tiny.module(vocab_size=1100, num_hidden_layers=1))
    quantised = changing("embed_tokens|lm_head", None, lambda w: rounded(w, 8))
    others = [altered(original, quantised), altered(original, quantised, changing("lm_head", None, lambda w: 2 * w))]
    whole = [compare(original, other) for other in others]
    monkeypatch.setattr("innerproduct.diff.tensor_diff.BYTES_PER_VALUE", 2**60)
    monkeypatch.setattr("innerproduct.diff.kl.SCORES_AT_ONCE", 2**10)
    monkeypatch.setattr("innerproduct.diff.kl.TABLES_OF_ROOM", 2**60)
    for other, expected in zip(others, whole, strict=True):
        found = compare(original, other)
        assert (found.verdict, found.faults, found.effect) == (
            expected.verdict,
            expected.faults,
            pytest.approx(expected.effect, 1e-2),
        )
        assert found.numbers["tensors"][0]["relative"] == pytest.approx(expected.numbers["tensors"][0]["relative"])
        assert found.numbers["mended_kl"] == pytest.approx(expected.numbers["mended_kl"], abs=1e-4)


TEMPLATE = (
    "{% if tools %}Tools: {{ tools | tojson }}\n{% endif %}"
    "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>\n{% endfor %}"
    "{% if messages | length > 40 %}Be brief.{% endif %}"
)
INERT = {"transformers_version", "dtype", "use_cache", "initializer_range", "attention_dropout", "_from_model_config"}
INERT |= {"output_attentions", "output_hidden_states", "backend", "tokenizer_class", "version"}
UNREADABLE = "SpecialToken"  # the tokenizers library panics at an unknown one


def leaves(value, path=()):
    """Of a list, only the first item. The vocabulary is left to other tests."""
    if isinstance(value, dict | list) and value and not {"vocab", UNREADABLE} & {*path}:
        for key in value if isinstance(value, dict) else [0]:
            yield from leaves(value[key], (*path, key))
    elif path[-1] not in {*INERT, "vocab", UNREADABLE} and path != ("post_processor", "type"):
        yield path, value


def another(key, value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1 if key.endswith("id") or not value else type(value)(value / 2)
    swaps = {"gelu_pytorch_tanh": "relu", "sliding_attention": "full_attention", "<s>": "</s>", "</s>": "<s>"}
    return swaps.get(value, 7 if value is None else f"{value}x")


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    """Its window is too long for the text to meet."""
    sizes = {"sliding_window": 4096, "max_position_embeddings": 8192}
    folder = tiny.save(tmp_path_factory.mktemp("gemma"), tiny.module("gemma2", **sizes), bos=True)
    options = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(
        json.dumps(options | {"chat_template": TEMPLATE, "pad_token": "</s>"})
    )
    return folder


@pytest.mark.parametrize("file", ["config.json", "generation_config.json", "tokenizer_config.json", "tokenizer.json"])
def test_any_one_setting_that_is_not_inert(gemma, file):
    passed, tried = [], 0
    for path, value in leaves(Checkpoint.read(gemma).files[file]):

        def change(checkpoint, path=path, value=value):
            holder = checkpoint.files[file]
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = another(str(path[-1]), value)

        try:
            passed += [path] * (compare(gemma, altered(gemma, change), text=SHORT).verdict in PASSING)
            tried += 1
        except UserError:  # it no longer loads
            pass
    assert tried and not passed


def setting(file, **values):
    return lambda checkpoint: checkpoint.files[file].update(values)


TRUNCATION = {"direction": "Right", "max_length": 1024, "strategy": "LongestFirst", "stride": 0}


@pytest.mark.parametrize(
    ("change", "where"),
    [
        (setting("config.json", layer_types=["full_attention", "sliding_attention"]), "layer_types"),
        (setting("config.json", max_position_embeddings=4096), "max_position_embeddings"),
        (setting("tokenizer.json", truncation=TRUNCATION), "truncation"),
        (setting("tokenizer_config.json", chat_template=TEMPLATE.partition("{% endif %}")[2]), "chat_template"),
        (setting("tokenizer_config.json", pad_token="<s>"), "pad_token"),
    ],
)
def test_what_the_text_does_not_show_is_a_fault_all_the_same(gemma, change, where):
    found = compare(gemma, altered(gemma, change))
    assert [(fault.where, fault.confirmed) for fault in found.faults] == [([where], None)] and found.effect.kl_mean == 0


def test_another_text_is_the_same_template_only_if_every_branch_was_seen_to_agree(gemma):
    def with_template(text):
        return altered(gemma, setting("tokenizer_config.json", chat_template=text))

    short = TEMPLATE.partition("{% if messages")[0]
    assert (
        compare(with_template(short), with_template(short.replace("m.", "turn.").replace(" m ", " turn "))).verdict
        == "identical"
    )
    assert compare(gemma, with_template("{# A note. #}" + TEMPLATE)).verdict == "identical"
    assert compare(gemma, with_template(TEMPLATE.replace("brief", "rude"))).verdict == "changed"


def test_what_is_inert_or_saved_again_passes(gemma, tmp_path):
    inert = setting("generation_config.json", do_sample=True, temperature=0.6)
    other = altered(gemma, inert, use_cache=False, attention_dropout=0.1, max_position_embeddings=16384)
    assert compare(gemma, other).verdict == "identical"
    for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer):
        kind.from_pretrained(gemma).save_pretrained(tmp_path / "again")
    assert compare(gemma, tmp_path / "again").verdict == "identical"


def in_four_bits(matrix):
    groups = matrix.unflatten(1, (-1, 64))
    step = groups.abs().amax(2, keepdim=True) / 7
    return ((groups / step).round() * step).flatten(1)


def test_a_wide_bound_does_not_excuse_columns_that_were_scaled():
    torch.manual_seed(0)
    original, wide = torch.randn(256, 640), (None, Grid(4, (1, 64), 3.0, 0.25, compensated=True))
    compensated, smoothed = original + 0.1 * torch.randn(256, 640), original * (0.15 * torch.randn(640)).exp()
    levels = [residual(Pair(original, in_four_bits(changed), wide)).level for changed in (compensated, smoothed)]
    assert levels == ["quantised", "changed"]


@pytest.mark.parametrize(("size", "level"), [(0.001, "quantised"), (0.03, "changed")])
def test_a_group_may_change_sign_only_below_the_rounding_of_its_scale(size, level):
    torch.manual_seed(0)
    original = torch.randn(256, 640)
    original[0] *= size
    stored = in_four_bits(original)
    stored[0] *= -1
    assert residual(Pair(original, stored, (None, Grid(4, (1, 64), 0.22, 0.22, floor=0.02)))).level == level


YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 1024}


@pytest.mark.parametrize(
    ("family", "changes", "verdict"),
    [
        ("qwen2", {"rope_parameters": YARN}, "identical"),
        ("qwen2", {"rope_parameters": YARN | {"beta_fast": 8.0}}, "faulty"),
        ("phi3", {}, "identical"),
        ("phi3", {"sliding_window": 4}, "faulty"),
    ],
)
def test_a_setting_that_llama_cpp_would_not_run(tmp_path, family, changes, verdict):
    module = gguf_files.module(family, max_position_embeddings=4096, **changes)
    gguf_files.save(tmp_path / "model.gguf", module)
    assert compare(tiny.save(tmp_path / "original", module), tmp_path / "model.gguf").verdict == verdict


def test_a_group_size_that_is_not_the_tensors(tmp_path):
    layer, values = packing.with_recorded_layer(tmp_path / "packed", "autogptq-4")
    module = tiny.module(intermediate_size=64)
    module.get_submodule(layer).weight.data = values.float()
    wrong = packing.RECORDED["autogptq-4"] | {"group_size": 64}
    found = compare(tiny.save(tmp_path / "plain", module), altered(tmp_path / "packed", quantization_config=wrong))
    assert found.verdict == "faulty" and "group_size" in " ".join(fault.summary for fault in found.faults)
