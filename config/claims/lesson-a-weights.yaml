# What Lesson A printed about LFM2.5-230M's weights. The allowances are estimates from bfloat16's precision.
source: Lesson A, "Linear Algebra Inside a Model"
repo: LiquidAI/LFM2.5-230M
revision: "40cb2ad3b3044d5a41eee083a6103c8b523afa45"
dtype: bfloat16
inputs:
  prompt: The capital of France is
  other_prompt: The capital of Spain is
  target: " Paris"
  sentences:
    - I put my money in the bank
    - He opened an account at the bank
    - We fished from the river bank
    - The boat drifted toward the bank
  nicknames:
    - [" Mike", " Michael"]
    - [" Dick", " Richard"]
    - [" Liz", " Elizabeth"]
    - [" Bob", " Robert"]
    - [" Bill", " William"]
    - [" Tom", " Thomas"]
    - [" Jim", " James"]
claims:
  # A token's row. Stored numbers are the same on any machine, so they need no allowance.
  - {id: a/prompt/tokens, number: tokenize.count, published: "6"}
  - {id: a/vector/id, number: vector.token_id, published: "5242"}
  - {id: a/vector/length, number: vector.length, published: "1024"}
  - {id: a/vector/0, number: 'vector.first[0]', published: "-0.0315"}
  - {id: a/vector/1, number: 'vector.first[1]', published: "0.0420"}
  - {id: a/vector/2, number: 'vector.first[2]', published: "-0.0280"}
  - {id: a/vector/3, number: 'vector.first[3]', published: "-0.0197"}
  - {id: a/vector/4, number: 'vector.first[4]', published: "-0.0162"}
  - {id: a/vector/last, number: vector.last, published: "-0.0183"}
  # Neighbours
  - {id: a/near/paris/same, number: 'near.words[word=" Paris"].same', published: ["Paris", " paris"], inputs: {words: [" Paris"]}}
  - {id: a/near/paris/1, number: 'near.words[word=" Paris"].nearest[0]', published: " París", inputs: {words: [" Paris"]}}
  - {id: a/near/paris/2, number: 'near.words[word=" Paris"].nearest[1]', published: " London", inputs: {words: [" Paris"]}}
  - {id: a/near/paris/3, number: 'near.words[word=" Paris"].nearest[2]', published: " Parigi", inputs: {words: [" Paris"]}}
  - {id: a/near/paris/4, number: 'near.words[word=" Paris"].nearest[3]', published: " Berlin", inputs: {words: [" Paris"]}}
  - {id: a/near/paris/5, number: 'near.words[word=" Paris"].nearest[4]', published: " France", inputs: {words: [" Paris"]}}
  - {id: a/near/doctor/same, number: 'near.words[word=" doctor"].same', published: [" Doctor"], inputs: {words: [" doctor"]}}
  - {id: a/near/doctor/1, number: 'near.words[word=" doctor"].nearest[0]', published: " doctors", inputs: {words: [" doctor"]}}
  - {id: a/near/doctor/2, number: 'near.words[word=" doctor"].nearest[1]', published: " physician", inputs: {words: [" doctor"]}}
  - {id: a/near/doctor/3, number: 'near.words[word=" doctor"].nearest[2]', published: " Doctors", inputs: {words: [" doctor"]}}
  - {id: a/near/doctor/4, number: 'near.words[word=" doctor"].nearest[3]', published: " dentist", inputs: {words: [" doctor"]}}
  - {id: a/near/doctor/5, number: 'near.words[word=" doctor"].nearest[4]', published: "医師", inputs: {words: [" doctor"]}}
  - {id: a/near/king/same, number: 'near.words[word=" king"].same', published: [" King", "King"], inputs: {words: [" king"]}}
  - {id: a/near/king/1, number: 'near.words[word=" king"].nearest[0]', published: " kings", inputs: {words: [" king"]}}
  - {id: a/near/king/2, number: 'near.words[word=" king"].nearest[1]', published: " queen", inputs: {words: [" king"]}}
  - {id: a/near/king/3, number: 'near.words[word=" king"].nearest[2]', published: " rey", inputs: {words: [" king"]}}
  - {id: a/near/king/4, number: 'near.words[word=" king"].nearest[3]', published: " emperor", inputs: {words: [" king"]}}
  - {id: a/near/king/5, number: 'near.words[word=" king"].nearest[4]', published: " Queen", inputs: {words: [" king"]}}
  # Pairs
  - {id: a/pairs/big-large, number: 'pairs.pairs[a=" big"][b=" large"].closeness', published: "0.55", inputs: {pairs: [[" big", " large"]]}}
  - {id: a/pairs/big-bag, number: 'pairs.pairs[a=" big"][b=" bag"].closeness', published: "0.14", inputs: {pairs: [[" big", " bag"]]}}
  - {id: a/pairs/doctor-physician, number: 'pairs.pairs[a=" doctor"][b=" physician"].closeness', published: "0.58", inputs: {pairs: [[" doctor", " physician"]]}}
  - {id: a/pairs/doctor-doctrine, number: 'pairs.pairs[a=" doctor"][b=" doctrine"].closeness', published: "0.13", inputs: {pairs: [[" doctor", " doctrine"]]}}
  - {id: a/pairs/mike-michael, number: 'pairs.pairs[a=" Mike"][b=" Michael"].closeness', published: "0.43", inputs: {pairs: [[" Mike", " Michael"]]}}
  - {id: a/pairs/mike-robert, number: 'pairs.pairs[a=" Mike"][b=" Robert"].closeness', published: "0.22", inputs: {pairs: [[" Mike", " Robert"]]}}
  # Nicknames
  - {id: a/nicknames/some-only, number: nicknames.holds_for_some_only, published: "yes", where: &chosen "the lesson names three of its seven nicknames; the other four are this project's"}
  - {id: a/nicknames/dick, number: 'nicknames.nicknames[nickname=" Dick"].own_is_nearest', published: "no", where: *chosen}
  - {id: a/nicknames/liz, number: 'nicknames.nicknames[nickname=" Liz"].neighbours', published: "license", among: true}
  # Context
  - {id: a/context/rows, number: context.rows_identical, published: "yes"}
  - {id: a/context/money-account, number: 'context.closeness[0][1]', published: "0.77", allowance: "0.01", because: &rounding "bfloat16 activations round differently on other hardware"}
  - {id: a/context/fished-boat, number: 'context.closeness[2][3]', published: "0.81", allowance: "0.01", because: *rounding}
  - {id: a/context/money-fished, number: 'context.closeness[0][2]', published: "0.47", allowance: "0.01", because: *rounding}
  - {id: a/context/money-boat, number: 'context.closeness[0][3]', published: "0.48", allowance: "0.01", because: *rounding}
  - {id: a/context/account-fished, number: 'context.closeness[1][2]', published: "0.52", allowance: "0.01", because: *rounding}
  - {id: a/context/account-boat, number: 'context.closeness[1][3]', published: "0.53", allowance: "0.01", because: *rounding}
  # One score. Near 21, neighbouring bfloat16 numbers are 0.125 apart.
  - {id: a/dot/0/h, number: 'dot.terms[0].h', published: "-0.5469", allowance: "0.1", because: *rounding}
  - {id: a/dot/0/weight, number: 'dot.terms[0].weight', published: "-0.0315"}
  - {id: a/dot/0/product, number: 'dot.terms[0].product', published: "0.0172", allowance: "0.003", because: *rounding}
  - {id: a/dot/1/h, number: 'dot.terms[1].h', published: "4.5938", allowance: "0.1", because: *rounding}
  - {id: a/dot/1/weight, number: 'dot.terms[1].weight', published: "0.0420"}
  - {id: a/dot/1/product, number: 'dot.terms[1].product', published: "0.1929", allowance: "0.004", because: *rounding}
  - {id: a/dot/2/h, number: 'dot.terms[2].h', published: "-0.8633", allowance: "0.1", because: *rounding}
  - {id: a/dot/2/weight, number: 'dot.terms[2].weight', published: "-0.0280"}
  - {id: a/dot/2/product, number: 'dot.terms[2].product', published: "0.0241", allowance: "0.003", because: *rounding}
  - {id: a/dot/sum, number: dot.sum_in_dtype, published: "21.0", allowance: "0.25", because: *rounding}
  - {id: a/dot/score, number: dot.score, published: "21.0", allowance: "0.25", because: *rounding}
  # All scores
  - {id: a/rank/scores, number: rank.scores, published: "65,536"}
  - {id: a/rank/equal, number: rank.equal, published: "yes", where: &bits "printed as bit-equal; within rounding counts, as bit-equality depends on the processor"}
  - {id: a/rank/tied, number: rank.tied, published: "yes"}
  - {id: a/rank/1/token, number: 'rank.top[0].token', published: " Paris"}
  - {id: a/rank/1/id, number: 'rank.top[0].id', published: "5242"}
  - {id: a/rank/1/score, number: 'rank.top[0].score', published: "21.00", allowance: "0.25", because: *rounding}
  - {id: a/rank/2/token, number: 'rank.top[1].token', published: " Re"}
  - {id: a/rank/2/id, number: 'rank.top[1].id', published: "1416"}
  - {id: a/rank/2/score, number: 'rank.top[1].score', published: "15.88", allowance: "0.25", because: *rounding}
  - {id: a/rank/3/token, number: 'rank.top[2].token', published: " Strasbourg"}
  - {id: a/rank/3/id, number: 'rank.top[2].id', published: "51596"}
  - {id: a/rank/3/score, number: 'rank.top[2].score', published: "15.69", allowance: "0.25", because: *rounding}
  - {id: a/rank/4/token, number: 'rank.top[3].token', published: " Bordeaux"}
  - {id: a/rank/4/id, number: 'rank.top[3].id', published: "40642"}
  - {id: a/rank/4/score, number: 'rank.top[3].score', published: "15.31", allowance: "0.25", because: *rounding}
  - {id: a/rank/5/token, number: 'rank.top[4].token', published: " Lyon"}
  - {id: a/rank/5/id, number: 'rank.top[4].id', published: "26969"}
  - {id: a/rank/5/score, number: 'rank.top[4].score', published: "15.12", allowance: "0.25", because: *rounding}
  # One matrix
  - {id: a/rows/x, number: rows.x_shape, published: "(1, 6, 1024)"}
  - {id: a/rows/w, number: rows.w_shape, published: "(2560, 1024)"}
  - {id: a/rows/y, number: rows.y_shape, published: "(1, 6, 2560)"}
  - {id: a/rows/equal, number: rows.equal, published: "yes", where: *bits}
  - {id: a/rows/0, number: 'rows.shown[row=0].model', published: "0.3555", allowance: "0.006", because: *rounding}
  - {id: a/rows/1, number: 'rows.shown[row=1].model', published: "-0.3008", allowance: "0.006", because: *rounding}
  - {id: a/rows/2559, number: 'rows.shown[row=2559].model', published: "0.0962", allowance: "0.006", because: *rounding}
  - {id: a/rows/matching, number: rows.rows_matching, published: "2,560", where: *bits}
  # Every matrix. Block 2 is the first attention block.
  - {id: a/project/matrices, number: project.matrices, published: "83"}
  - {id: a/project/matching, number: project.matching, published: "83", where: *bits}
  - {id: a/project/biases, number: project.with_bias, published: "0"}
  - {id: a/project/conv-blocks, number: 'project.block_kinds[kind=conv].count', published: "8"}
  - {id: a/project/conv-matrices, number: 'project.block_kinds[kind=conv].matrix_count', published: "5"}
  - {id: a/project/attention-blocks, number: 'project.block_kinds[kind="full attention"].count', published: "6"}
  - {id: a/project/attention-matrices, number: 'project.block_kinds[kind="full attention"].matrix_count', published: "7"}
  - {id: a/project/q/in, number: 'project.block_kinds[kind="full attention"].matrices[name=self_attn.q_proj].inputs', published: "1024"}
  - {id: a/project/q/out, number: 'project.block_kinds[kind="full attention"].matrices[name=self_attn.q_proj].outputs', published: "1024"}
  - {id: a/project/k/in, number: 'project.block_kinds[kind="full attention"].matrices[name=self_attn.k_proj].inputs', published: "1024"}
  - {id: a/project/k/out, number: 'project.block_kinds[kind="full attention"].matrices[name=self_attn.k_proj].outputs', published: "512"}
  - {id: a/project/v/in, number: 'project.block_kinds[kind="full attention"].matrices[name=self_attn.v_proj].inputs', published: "1024"}
  - {id: a/project/v/out, number: 'project.block_kinds[kind="full attention"].matrices[name=self_attn.v_proj].outputs', published: "512"}
  - {id: a/project/out/in, number: 'project.block_kinds[kind="full attention"].matrices[name=self_attn.out_proj].inputs', published: "1024"}
  - {id: a/project/out/out, number: 'project.block_kinds[kind="full attention"].matrices[name=self_attn.out_proj].outputs', published: "1024"}
  - {id: a/project/w1/in, number: 'project.block_kinds[kind="full attention"].matrices[name=feed_forward.w1].inputs', published: "1024"}
  - {id: a/project/w1/out, number: 'project.block_kinds[kind="full attention"].matrices[name=feed_forward.w1].outputs', published: "2560"}
  - {id: a/project/w3/in, number: 'project.block_kinds[kind="full attention"].matrices[name=feed_forward.w3].inputs', published: "1024"}
  - {id: a/project/w3/out, number: 'project.block_kinds[kind="full attention"].matrices[name=feed_forward.w3].outputs', published: "2560"}
  - {id: a/project/w2/in, number: 'project.block_kinds[kind="full attention"].matrices[name=feed_forward.w2].inputs', published: "2560"}
  - {id: a/project/w2/out, number: 'project.block_kinds[kind="full attention"].matrices[name=feed_forward.w2].outputs', published: "1024"}
  - {id: a/project/head/in, number: project.head.inputs, published: "1024"}
  - {id: a/project/head/out, number: project.head.outputs, published: "65536"}
  # A batch
  - {id: a/batch/x, number: batch.x_shape, published: "(2, 6, 1024)"}
  - {id: a/batch/y, number: batch.y_shape, published: "(2, 6, 2560)"}
  - {id: a/batch/tokens-equal, number: batch.tokens_equal, published: "12", where: *bits}
  - {id: a/batch/flat, number: batch.flat_shape, published: "(12, 2560)"}
  - {id: a/batch/flat-equal, number: batch.flat.equal, published: "yes", where: *bits}
  # Flips
  - {id: a/flip/block, number: flip.first.block, published: "0"}
  - {id: a/flip/matrix, number: flip.first.part, published: "conv.out_proj"}
  - {id: a/flip/before/1/token, number: 'flip.first.before[0].token', published: " Paris"}
  - {id: a/flip/before/1/probability, number: 'flip.first.before[0].probability', published: "95.2%", allowance: "1.5%", because: *rounding}
  - {id: a/flip/before/2/token, number: 'flip.first.before[1].token', published: " Re"}
  - {id: a/flip/before/2/probability, number: 'flip.first.before[1].probability', published: "0.6%", allowance: "0.2%", because: *rounding}
  - {id: a/flip/before/3/token, number: 'flip.first.before[2].token', published: " Strasbourg"}
  - {id: a/flip/before/3/probability, number: 'flip.first.before[2].probability', published: "0.5%", allowance: "0.2%", because: *rounding}
  - {id: a/flip/after/1/token, number: 'flip.first.after[0].token', published: " and"}
  - {id: a/flip/after/1/probability, number: 'flip.first.after[0].probability', published: "27.7%", allowance: "4%", because: *rounding}
  - {id: a/flip/after/2/token, number: 'flip.first.after[1].token', published: " is"}
  - {id: a/flip/after/2/probability, number: 'flip.first.after[1].probability', published: "8.4%", allowance: "2%", because: *rounding}
  - {id: a/flip/after/3/token, number: 'flip.first.after[2].token', published: " in"}
  - {id: a/flip/after/3/probability, number: 'flip.first.after[2].probability', published: "7.0%", allowance: "2%", because: *rounding}
  - {id: a/flip/square, number: flip.square, published: "20"}
  - {id: a/flip/conv-outputs, number: 'flip.parts[part=conv.out_proj].count', published: "8"}
  - {id: a/flip/queries, number: 'flip.parts[part=self_attn.q_proj].count', published: "6"}
  - {id: a/flip/attention-outputs, number: 'flip.parts[part=self_attn.out_proj].count', published: "6"}
  - {id: a/flip/kept, number: flip.kept_top, published: "11", allowance: "1", because: &close "in bfloat16 a close call can go the other way on other hardware"}
  - {id: a/flip/changed, number: flip.changed_top, published: "9", allowance: "1", because: *close}
  - {id: a/flip/fell, number: flip.target_fell, published: "20"}
