# The default run. Your own file overrides it: snakemake --cores 4 --configfile mine.yaml
# docs/config.md lists every setting.

models:
  # The model, commit and dtype of Lesson A. Where it can't be fetched, its shapes are still measured.
  - name: lfm2.5-230m
    repo: LiquidAI/LFM2.5-230M
    revision: "40cb2ad3b3044d5a41eee083a6103c8b523afa45"
    dtype: bfloat16
    optional: true
    architecture: LFM2.5-230M
  - name: smollm2-instruct
    repo: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: "12fd25f77366fa6b3b4b768ec3050bf629380bac"
  - name: smollm2
    repo: HuggingFaceTB/SmolLM2-135M
    revision: "93efa2f097d58c2a74874c7e644dbc9b0cee75a2"
  - name: gpt2
    repo: openai-community/gpt2
    revision: "607a30d783dfa663caf39e06633721c8d4cfcd7e"
    steps: [default, patch_cases]
  # The architecture of Lesson B. Its repo is gated, so it comes from config/architectures/.
  - name: llama-3-8b
    architecture: Meta-Llama-3-8B

compare:
  - [smollm2, smollm2-instruct] # the reference comes first

# Inputs default to the lessons' own. Quotes keep a leading space, which is part of the token.
# inputs:
#   prompt: The capital of France is
#   target: " Paris"
#   words: [" Paris", " doctor", " king"]

device: cpu
