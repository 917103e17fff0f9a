"""Each site, against plain hooks on layers named from each family's modelling code."""

import pytest
import torch
from torch.testing import assert_close

import innerproduct as ip
from tests.support import tiny
from tests.support.by_name import ATTENTION, HEADS, OUTPUTS, ByName, child
from tests.support.in_memory import PROMPT, model_of

LAST_LAYERS = ("down_proj", "w2", "c_proj", "dense_4h_to_h", "fc_out", "fc2")


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def model(request):
    return model_of(request.param)


@pytest.fixture(scope="module")
def llama_model():
    return model_of()


def named_sites(other):
    """What each site holds at the last position."""
    for number, block in enumerate(other.blocks):
        before, after, mixed = other.given[block], other.gave[block], other.mixer(block)[0]
        yield from {("resid_pre", number): before, ("resid_post", number): after, ("mixer_out", number): mixed}.items()
        if attention := child(block, ATTENTION):
            yield ("z", number), other.given[child(attention, OUTPUTS)].view(HEADS, -1)
        if other.family != "mamba":
            yield ("mlp_out", number), after - before - mixed
            if last := child(child(block, ("mlp", "feed_forward")) or block, LAST_LAYERS):
                yield ("neurons", number), other.given[last]


def test_every_site_holds_what_its_named_layer_does(model):
    ids = model.tokenizer.encode(PROMPT)
    expected = dict(named_sites(ByName(model.module, ids)))
    logits, cache = model.run_with_cache(PROMPT)
    assert torch.equal(logits, model.module(torch.tensor([ids]), use_cache=False).logits)
    assert list(model.sites) and set(cache) == set(model.sites)
    assert {site for site in cache if site[0] != "pattern"} == set(expected)
    for site, vector in expected.items():
        assert cache[site].shape[:2] == (1, len(ids))
        assert_close(cache[site][0, -1].double(), vector, atol=2e-5, rtol=1e-5, msg=str(site))


def test_patterns_are_those_that_transformers_reports(model):
    eager = model_of(model.module.config.model_type)
    eager.module.set_attn_implementation("eager")
    texts = [PROMPT, "The bank"]
    for tried in (model, eager):
        cache = tried.run_with_cache(texts)[1]
        found = [cache["pattern", block] for block in tried.sites.blocks("pattern")]
        assert tried.sites.blocks("pattern") == tried.sites.blocks("z")
        for row, ids in enumerate(map(model.tokenizer.encode, texts)):
            reported = getattr(eager.module(torch.tensor([ids]), output_attentions=True), "attentions", [])
            expected = [weights[0] for weights in reported if weights is not None]
            assert_close([weights[row, :, : len(ids), : len(ids)] for weights in found], expected, atol=3e-6, rtol=0)


def test_a_change_at_each_site_reaches_the_stream(model):
    plain, cache = model.run_with_cache(PROMPT)
    assert torch.equal(model.run_with_hooks(PROMPT, dict.fromkeys(model.sites, lambda value: value)), plain)
    for name, block in (site for site in model.sites if site[0] != "pattern"):
        logits, changed = model.run_with_cache(PROMPT, hooks={(name, block): lambda value: value.roll(1, -1)})
        assert_close(changed[name, block], cache[name, block].roll(1, -1))
        assert (logits - plain).abs().max() > 1e-3
        if name != "resid_post":
            parts = [changed[part, block] for part in ("resid_pre", "mixer_out", "mlp_out") if (part, block) in changed]
            assert_close(sum(parts), changed["resid_post", block], atol=2e-5, rtol=1e-5)


def test_zeroing_a_head_is_zeroing_its_columns(model):
    def without_head_2(z):
        z[:, :, 2] = 0

    family = model.module.config.model_type
    for block in model.sites.blocks("z"):
        edited = model_of(family)
        layer = child(child(ByName(edited.module, [5]).blocks[block], ATTENTION), OUTPUTS)
        (layer.weight.T if family == "gpt2" else layer.weight).chunk(HEADS, 1)[2].zero_()
        assert_close(model.run_with_hooks(PROMPT, {("z", block): without_head_2}), edited.run_with_hooks(PROMPT, {}))


def test_a_part_that_returns_a_list_and_a_norm_after_each_sum():
    model = model_of("openai-gpt")
    cache = model.run_with_cache(PROMPT, hooks={"mixer_out": torch.zeros_like, "mlp_out": torch.zeros_like})[1]
    block = model.module.transformer.h[1]
    assert_close(cache["resid_post", 1], block.ln_2(block.ln_1(cache["resid_pre", 1])))


def test_what_no_module_gives_whole_is_no_site():
    assert model_of("gpt_neox_japanese").sites.blocks("mixer_out") == [0]  # the last block adds a bias of its own


def test_texts_and_ids_in_any_form_agree_with_their_solo_runs(llama_model):
    texts = ["The bank", PROMPT]
    ids = [llama_model.tokenizer.encode(text) for text in texts]
    logits, cache = llama_model.run_with_cache(texts, sites=["z", ("resid_post", 1)])
    assert list(cache) == [("z", 0), ("z", 1), ("resid_post", 1)] and cache.lengths == [2, 9]
    assert torch.equal(llama_model.run_with_hooks(ids, {}), logits)
    for short in (texts[0], ids[0], torch.tensor(ids[0]), torch.tensor(ids[:1]).numpy()):
        solo, own = llama_model.run_with_cache(short)
        assert_close((logits[0, :2], logits[0, -1]), (solo[0], solo[0, -1]))
        assert_close(cache["z", 1][0, -1], own["z", 1][0, -1])
    losses = llama_model.losses(texts)
    assert_close(
        losses[1], torch.nn.functional.cross_entropy(logits[1, :-1], torch.tensor(ids[1][1:]), reduction="none")
    )
    assert losses[0].isnan().tolist() == [False] + [True] * 7


@pytest.mark.parametrize("texts", ["", [], [[]], [1.5], [512], [-1], None, ["a", None], [5] * 65])
def test_what_is_no_text_is_refused(llama_model, texts):
    with pytest.raises(ip.UserError):
        llama_model.run_with_cache(texts)


@pytest.mark.parametrize("site", [("z", 0), ("z", 2), ("z", -1), ("q", 1), "attn", ["z", 1], ("z", "1")])
def test_a_site_that_the_model_lacks_is_named_with_those_that_it_has(site):
    model = model_of("lfm2")
    with pytest.raises(ip.UserError, match=r"no site .* mlp_out, resid_post in blocks 0, 1; pattern, z in block 1"):
        model.run_with_cache(PROMPT, sites=[site])
    with pytest.raises(KeyError, match=r"this cache has no site \('z', 0\). It has z in block 1"):
        model.run_with_cache(PROMPT, sites=["z"])[1]["z", 0]


@pytest.mark.parametrize(
    ("site", "hook", "error"),
    [
        (("z", 0), lambda z: z[0], r"must return a tensor of shape \[1, 9, 4, 8\]"),
        (("z", 0), lambda z: 0, "not int"),
        (("pattern", 0), lambda weights: weights.zero_(), "can only be read"),
        (("pattern", 1), lambda _: 1 / 0, "division by zero"),
        (("mlp_out", 0), lambda _: 1 / 0, "division by zero"),
    ],
)
def test_hooks_last_for_one_call_also_when_it_raises(llama_model, site, hook, error):
    plain = llama_model.run_with_hooks(PROMPT, {})
    with pytest.raises(Exception, match=error):
        llama_model.run_with_hooks(PROMPT, {"resid_pre": torch.zeros_like, site: hook})
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in llama_model.module.modules())
    assert not torch._C._len_torch_function_stack() and torch.equal(llama_model.run_with_hooks(PROMPT, {}), plain)


def test_a_hook_that_never_fires_is_an_error():
    model = model_of()
    assert ("z", 1) in model.sites and "z" in model.sites
    model.module.model.layers[1].forward = lambda x, **_: x
    with pytest.raises(ip.UserError, match=r"\('z', 1\) never fired"):
        model.run_with_hooks(PROMPT, {("z", 1): lambda z: z})


def test_the_model_cannot_change_a_cached_tensor_that_a_hook_returns():
    model = model_of("falcon")  # it adds to its feed-forward part's output in place
    cache = model.run_with_cache("The bank")[1]
    before = cache["mlp_out", 0].clone()
    model.run_with_hooks("The river", {("mlp_out", 0): lambda _: cache["mlp_out", 0]})
    assert torch.equal(cache["mlp_out", 0], before)
