"""Every step on every family, against plain transformers and closed forms."""

import codecs
import copy
import math

import pytest
import torch
import transformers
from pytest import approx

from tests.support import tiny
from tests.support.direct import INPUTS, measure, source_of

# By reading each family's modelling code.
WIDENING = {
    **dict.fromkeys(["gpt_neox", "bloom", "falcon"], "mlp.dense_h_to_4h"),
    **dict.fromkeys(["jamba", "falcon_h1"], "feed_forward.gate_proj"),
    **dict.fromkeys(["mixtral", "qwen3_moe", "gpt_oss"], "mlp.experts.gate_up_proj"),
    **{"lfm2": "feed_forward.w1", "gpt2": "mlp.c_fc", "gptj": "mlp.fc_in", "opt": "fc1", "phi": "mlp.fc1"},
    **{"phi3": "mlp.gate_up_proj", "qwen3_next": "mlp.shared_expert.gate_proj", "falcon_h1": "feed_forward.up_proj"},
}
LOOKUP = {
    **dict.fromkeys(["gemma2", "gemma3_text", "granite"], ("scaled",)),
    **{"gpt2": ("position added",), "opt": ("projected", "position added"), "bloom": ("normalised",)},
}
AFTER = {
    **dict.fromkeys(["gptj", "phi"], ("add the bias",)),
    **dict.fromkeys(["cohere", "falcon_h1"], ("multiply",)),
    **{"gemma2": ("divide", "tanh", "multiply"), "granite": ("divide",)},
}
ATTENDING_BLOCKS = {"lfm2": 1, "qwen3_next": 1, "jamba": 1, "mamba": 0}
KEY_HEADS = {**dict.fromkeys(["gpt2", "gpt_neox", "gptj", "opt", "bloom", "deepseek_v3"], 4), "falcon": 1}


class Case:
    def __init__(self, family, folder):
        self.family = family
        self.source = source_of(tiny.save(folder, tiny.module(family), bos=True))
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.ids = self.encode(INPUTS["prompt"])
        [self.target] = self.tokenizer.encode(" Paris", add_special_tokens=False)
        self.logits = self.model(self.ids).logits[0, -1]
        self.table = self.model.get_input_embeddings().weight
        self.head = self.model.get_output_embeddings().weight

    def encode(self, text):
        return self.tokenizer(text, return_tensors="pt").input_ids

    def last_vector(self, text):
        return self.model.base_model(self.encode(text))[0][0, -1]

    def matrices(self):
        """By their names and shapes alone, the output layer apart."""
        tables = {id(module.weight) for module in self.model.modules() if isinstance(module, torch.nn.Embedding)}
        return {
            name: parameter
            for name, parameter in self.model.named_parameters()
            if parameter.ndim >= 2 and id(parameter) not in tables and parameter is not self.head
            if not name.endswith(("A_log", "bias", "conv1d.weight", "conv.conv.weight"))
        }


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def case(request, tmp_path_factory):
    return Case(request.param, tmp_path_factory.mktemp(request.param))


def cosine(a, b):
    return float(torch.cosine_similarity(a, b, dim=0))


def test_rows_of_the_table(case):
    vector = measure("vector", case.source)
    assert (vector["token_id"], vector["first"]) == (case.target, case.table[case.target, :5].tolist())
    assert tuple(vector["lookup"]["changes"]) == LOOKUP.get(case.family, ())
    scale = {"gemma2": math.sqrt(32), "gemma3_text": math.sqrt(32), "granite": 3}.get(case.family)
    assert vector["lookup"]["scale"] == (scale and approx(scale, rel=1e-4))

    cosines = torch.cosine_similarity(case.table[: len(case.tokenizer)], case.table[case.target][None])
    nearest = [case.tokenizer.decode([token]) for token in cosines.topk(6).indices[1:]]
    shown = measure("near", case.source)["words"][0]["nearest"]
    # Part of a character is shown as its bytes.
    assert [codecs.escape_decode(one)[0].decode(errors="replace") if "\\x" in one else one for one in shown] == nearest

    def row(word):
        return case.table[case.tokenizer.encode(word, add_special_tokens=False)].mean(0)

    for step, key in (("pairs", "pairs"), ("nicknames", "nicknames")):
        measured = [one["closeness"] for one in measure(step, case.source)[key]]
        assert measured == approx([cosine(row(a), row(b)) for a, b in INPUTS[key]], abs=1e-5)


def test_context(case):
    vectors = [case.last_vector(sentence) for sentence in INPUTS["sentences"]]
    context = measure("context", case.source)
    assert context["rows_identical"]
    assert context["closeness"][0] == approx([cosine(vectors[0], other) for other in vectors], abs=1e-4)


def test_scores(case):
    dot, rank = measure("dot", case.source), measure("rank", case.source)
    assert dot["dot_product"] == approx(float(case.last_vector(INPUTS["prompt"]) @ case.head[case.target]), abs=1e-4)
    assert dot["score"] == approx(float(case.logits[case.target]), abs=1e-4)
    assert tuple(one["step"] for one in dot["after"]) == AFTER.get(case.family, ())
    assert [dot["dot_product"], *(one["result"] for one in dot["after"])][-1] == approx(dot["score"], abs=1e-4)
    assert dot["equal"] and rank["equal"]
    best = case.logits.softmax(0).topk(5)
    assert [one["id"] for one in rank["top"]] == best.indices.tolist()
    assert [one["probability"] for one in rank["top"]] == approx(best.values.tolist(), abs=1e-5)
    assert rank["tied"] == (case.head is case.table)


def test_the_widening_matrix(case):
    rows, batch, match = (measure(step, case.source) for step in ("rows", "batch", "match"))
    if case.family == "mamba":
        assert all("no feed-forward part" in result["skipped"] for result in (rows, batch, match))
        return
    name = rows["matrix"].partition("[")[0]
    assert name.endswith(".0." + WIDENING.get(case.family, "mlp.gate_proj"))
    assert batch["matrix"] == rows["matrix"] and match["w1"] == name
    assert rows["equal"] and rows["rows_matching"] == rows["rows"]
    assert (batch["tokens_equal"], batch["flat"]["equal"], batch["solo_agrees"]) == (2 * case.ids.shape[1], True, True)
    weight = case.matrices().get(name + ".weight", case.matrices().get(name))
    assert rows["w_shape"] == match["w1_shape"] == list(weight.shape[-2:])
    assert rows["stored_in_out"] == (case.family in ("gpt2", "gpt_oss"))
    assert [one["error"] is None for one in match["products"]][::2] == [
        not rows["stored_in_out"],
        rows["stored_in_out"],
    ]

    seen = []
    module = case.model.get_submodule(name.rpartition(".")[0] if weight.ndim == 3 else name)
    with module.register_forward_hook(lambda _, arguments, y: seen.extend([arguments, y])):
        case.model(case.ids)
    if weight.ndim == 3:
        x, chosen = seen[0][0][-1], int(seen[0][1][-1].min())
        assert rows["matrix"].endswith(f"[{chosen}]")
        expected = x @ weight[chosen] if rows["stored_in_out"] else weight[chosen] @ x
    else:
        expected = seen[1].flatten(0, -2)[-1]
    assert [one["model"] for one in rows["shown"]] == approx(expected[[0, 1, -1]].tolist(), abs=1e-4)


def test_every_matrix_is_found_and_counted(case):
    project, work = measure("project", case.source), measure("work", case.source)
    matrices = case.matrices().values()
    stacks = [parameter for name, parameter in case.model.named_parameters() if ".experts." in name]
    idle = sum(stack.numel() - 2 * stack[0].numel() for stack in stacks)
    per_token = sum(2 * one[0].numel() if one.ndim == 3 else one.numel() for one in matrices) + case.head.numel()

    assert work["matrices"] == 1 + sum(len(one) if one.ndim == 3 else 1 for one in matrices)
    assert project["matching"] == project["matrices"] == work["matrices"] - len(project["unchecked"])
    assert all(".experts." in name for name in project["unchecked"])
    assert (work["multiply_adds"], work["head_multiply_adds"]) == (per_token, case.head.numel())
    assert work["parameters"] == case.model.num_parameters() == sum(one["parameters"] for one in work["roles"])
    assert work["active_parameters"] == work["parameters"] - idle


def test_shapes(case):
    config = case.model.config
    per_token = measure("work", case.source)["multiply_adds"]
    size = getattr(config, "head_dim", None) or 8
    sizes = 20 if case.family == "deepseek_v3" else 2 * size
    blocks = ATTENDING_BLOCKS.get(case.family, 2)
    for one in measure("shapes", case.source, batches=[1, 3], tokens=[1, 7, 2048])["cases"]:
        batch, tokens = one["batch"], one["tokens"]
        assert one["weight_flops"] == 2 * batch * tokens * per_token
        assert one["attention_flops"] == blocks * 2 * batch * 4 * tokens**2 * sizes
        assert one["past_context"] == (tokens > 64 and case.family != "bloom")
        for attention in (block["attention"] for block in one["blocks"] if block["attention"]):
            assert attention["scores"] == [batch, 4, tokens, tokens]
            assert attention["key_value_heads"] == KEY_HEADS.get(case.family, 2)


def test_flips_equal_transposing_one_matrix_at_a_time(case):
    flip = measure("flip", case.source)
    unchecked = set(measure("project", case.source)["unchecked"])
    expected = {}
    for name, parameter in case.matrices().items():
        for piece in range(len(parameter)) if parameter.ndim == 3 else [None]:
            label = name.removesuffix(".weight") + ("" if piece is None else f"[{piece}]")
            if parameter.shape[-1] == parameter.shape[-2] and label not in unchecked:
                flipped = copy.deepcopy(case.model)
                matrix = flipped.get_parameter(name)[... if piece is None else piece]
                matrix.copy_(matrix.T.clone())
                expected[label] = flipped(case.ids).logits[0, -1]
    if not expected:
        assert case.family in ("gemma2", "deepseek_v3", "mamba") and "no square matrix" in flip["skipped"]
        return
    measured = {one["matrix"]: one["target_probability"] for one in flip["flips"]}
    assert measured == approx({name: float(one.softmax(0)[case.target]) for name, one in expected.items()}, rel=1e-3)
    squares = [one for one in case.matrices().values() if one.shape[-1] == one.shape[-2]]
    assert flip["square"] + flip["unreached"] == sum(len(one) if one.ndim == 3 else 1 for one in squares)
    assert flip["kept_top"] == sum(one.argmax() == case.logits.argmax() for one in expected.values())
