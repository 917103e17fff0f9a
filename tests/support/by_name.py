"""The split worked out another way: with plain hooks on layers named from each family's modelling code."""

import torch

STACKS = ("layers", "h")
LAST_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "norm_f", "embedding_norm")
ATTENTION = ("self_attn", "attn", "attention", "self_attention")
OTHER_MIXERS = ("conv", "linear_attn", "mixer", "mamba")
OUTPUTS = ("o_proj", "out_proj", "c_proj", "dense")
NORM_ON_BRANCH = {"gemma2", "gemma3_text", "olmo2"}
GAIN_FROM_ZERO = {"gemma2", "gemma3_text", "qwen3_next"}
HEADS = 4


def child(module, names):
    return next((getattr(module, name) for name in names if getattr(module, name, None) is not None), None)


class ByName:
    """For one prompt. Vectors are those of its last position, in float64."""

    def __init__(self, model, ids):
        self.model, self.family, self.config = model, model.config.model_type, model.config
        self.body = getattr(model.base_model, "decoder", model.base_model)
        self.blocks, self.last_norm = child(self.body, STACKS), child(self.body, LAST_NORMS)
        self.given, self.gave = {}, {}
        hooks = [part.register_forward_hook(self.keep, with_kwargs=True) for part in model.modules()]
        with torch.no_grad():
            self.scores = model(torch.tensor([ids]), use_cache=False).logits[0, -1].double()
        for hook in hooks:
            hook.remove()

    def keep(self, module, arguments, keywords, output):
        x, y = [*arguments, *keywords.values(), None][0], output[0] if isinstance(output, tuple) else output
        for kept, tensor in ((self.given, x), (self.gave, y)):
            if isinstance(tensor, torch.Tensor) and tensor.ndim > 1 and tensor.numel():
                kept[module] = tensor.flatten(0, -2)[-1].double().clone()

    def held(self, norm, vector):
        """The vector through a norm, at the scale that the norm had in the pass."""
        centre = (lambda x: x - x.mean()) if "LayerNorm" in type(norm).__name__ else (lambda x: x)
        epsilon = child(norm, ("eps", "variance_epsilon"))
        scale = (centre(self.given[norm]).square().mean() + epsilon).rsqrt()
        return centre(vector) * scale * (norm.weight.double() + (self.family in GAIN_FROM_ZERO))

    def to_scores(self, h):
        if self.family == "opt":
            h = self.body.project_out.weight.double() @ h
        return self.factor * (self.model.get_output_embeddings().weight.double() @ h)

    @property
    def factor(self):
        factors = {"granite": 1 / 4, "cohere": 0.25, "falcon_h1": 0.5}  # as tiny.py sets them
        return factors.get(self.family, 1)

    @property
    def head_bias(self):
        bias = self.model.get_output_embeddings().bias
        return 0 if bias is None else bias.double()

    def split(self, target, rival=None):
        def lead(scores):
            return float(scores[target] - (scores.mean() if rival is None else scores[rival]))

        def share(vector):
            return lead(self.to_scores(self.held(self.last_norm, vector)))

        bias = getattr(self.last_norm, "bias", None)
        bias = torch.zeros(len(self.last_norm.weight)) if bias is None else bias
        blocks = []
        for index, block in enumerate(self.blocks):
            total, (mixer, heads) = share(self.gave[block] - self.given[block]), self.mixer(block)
            parts = {"mixer": share(mixer), "feed_forward": total - share(mixer), "heads": [*map(share, heads)]}
            blocks.append({"block": index, "total": total, **parts})
        constant = lead(self.to_scores(bias.double()) + self.head_bias)
        embedding = share(self.given[self.blocks[0]])
        return {"lead": lead(self.scores), "embedding": embedding, "constant": constant, "blocks": blocks}

    def mixer(self, block):
        attention, other = child(block, ATTENTION), child(block, OTHER_MIXERS)
        added = 0 if other is None else self.gave[other] * getattr(block, "ssm_out_multiplier", 1)
        if attention is None:
            return added, []

        def onward(vector):
            if self.family in NORM_ON_BRANCH:
                return self.held(block.post_attention_layernorm, vector)
            return vector * getattr(block, "residual_multiplier", 1) * getattr(block, "attn_out_multiplier", 1)

        layer = child(attention, OUTPUTS)
        weight = (layer.weight.T if self.family == "gpt2" else layer.weight).double()
        pairs = zip(weight.chunk(HEADS, 1), self.given[layer].chunk(HEADS), strict=True)
        return added + onward(self.gave[layer]), [onward(columns @ output) for columns, output in pairs]

    @torch.no_grad()
    def lens(self):
        for block in self.blocks:
            scores = self.to_scores(self.last_norm(self.gave[block].float()).double()) + self.head_bias
            cap = getattr(self.config, "final_logit_softcapping", None)
            yield cap * (scores / cap).tanh() if cap else scores
