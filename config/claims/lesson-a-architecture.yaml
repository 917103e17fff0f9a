# What Lesson A printed about LFM2.5-230M's shapes. These need no weights.
source: Lesson A, "Linear Algebra Inside a Model"
repo: LiquidAI/LFM2.5-230M
revision: "40cb2ad3b3044d5a41eee083a6103c8b523afa45"
architecture: LFM2.5-230M
claims:
  - {id: a/match/widen, number: 'match.products[expression="x @ w1.T"].shape', published: "(2, 6, 2560)"}
  - {id: a/match/narrow, number: 'match.products[expression="x @ w1.T @ w2.T"].shape', published: "(2, 6, 1024)"}
  - {id: a/match/untransposed, number: 'match.products[expression="x @ w1"].clash', published: "12x1024 and 2560x1024"}
  - {id: a/match/twice, number: 'match.products[expression="x @ w1.T @ w1.T"].clash', published: "12x2560 and 1024x2560"}
  - {id: a/work/matrices, number: work.matrices, published: "83"}
  - {id: a/work/multiply-adds, number: work.multiply_adds, published: "229,638,144"}
  - {id: a/work/head, number: work.head_multiply_adds, published: "67,108,864"}
  - {id: a/work/head-share, number: work.head_share, published: "29%"}
  - {id: a/work/parameters, number: work.parameters, published: "229,693,184"}
  - {id: a/work/outside, number: work.outside_matrices, published: "55,040"}
  - {id: a/work/blocks, number: work.blocks, published: "14"}
