# Build the report with `innerproduct run`. What you leave out keeps its default.

models:
  - name: smollm2
    repo: HuggingFaceTB/SmolLM2-135M
    revision: main # a branch, tag or commit; models.lock remembers where a branch stood
    # dtype: bfloat16

  # - name: mine # a folder with config.json, weights and a tokenizer
  #   path: checkpoints/step-1000

  # - name: llama-70b # shapes only, from a config.json or a shipped name
  #   architecture: Llama-3.1-70B

# compare:
#   - [smollm2, mine] # the reference comes first

# Quotes keep a leading space, which is part of the token.
inputs:
  prompt: The capital of France is
  target: " Paris"
  # words: [" Paris", " doctor", " king"]
  # batches: [1, 8]
  # tokens: [1, 128, 2048, 8192]

report:
  title: The linear algebra inside a language model
  # author: Your name
  # chapters: [vectors, dot-product, scores, matrices, sides, block, split, causes, cost, dimensions, series, compare, more, review]

# Keep the numbers in your own text true.
# claims: [my-claims.yaml]
# strict: true # exit non-zero when a claim differs, or one of yours cannot be run
# published_claims: false # leave out the two lessons' claims
# export: # to results/numbers.tex and results/_variables.yml
#   ParisChance: {model: smollm2, number: rank.target.probability, format: .1%}

# device: auto # or cpu, cuda, mps

# Files in steps/ and templates/ beside this one add to the installed ones, or replace them by name.
