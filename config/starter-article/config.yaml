# Build the article with `innerproduct run`. Only the steps that it needs are measured.

models:
  - name: gpt2
    repo: openai-community/gpt2
    revision: "607a30d783dfa663caf39e06633721c8d4cfcd7e"

# The one prompt that the figures follow. The table is of `cases`, which by default are eight such prompts.
inputs:
  prompt: When John and Mary went to the shops, John gave the bag to
  target: " Mary"
  rival: " John"

report:
  article: paper.md
  # author:
  #   - {name: Your name, orcid: 0000-0000-0000-0000}
  # license: CC-BY-4.0
  # date: 2026-03-31
  # doi: 10.5281/zenodo.0000000
  # appendix: false # leave out the claims, the models' commits and how to run it again

strict: true # exit non-zero unless every marked value is reproduced
