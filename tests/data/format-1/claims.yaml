format: 1
source: A fixture, with one claim of each verdict
repo: openai-community/gpt2
revision: "607a30d783dfa663caf39e06633721c8d4cfcd7e"
dtype: float32
claims:
  - {id: right, number: work.parameters, published: 124 million}
  - {id: wrong-on-purpose, number: "rank.top[0].token", published: " Paris"}
  - {id: other-prompt, number: rank.target.probability, published: 5%, inputs: {prompt: The capital of Spain is}}
