# What Lesson B printed about Meta-Llama-3-8B's shapes. These need no weights.
source: 'Lesson B, "Transformers from the Weights Up, Part 2"'
repo: meta-llama/Meta-Llama-3-8B
architecture: Meta-Llama-3-8B
inputs: {batches: [1], tokens: [2048]}
claims:
  # Weights
  - {id: b/work/q, number: 'work.block_kinds[0].matrices[name=self_attn.q_proj].multiply_adds', published: "16,777,216"}
  - {id: b/work/k, number: 'work.block_kinds[0].matrices[name=self_attn.k_proj].multiply_adds', published: "4,194,304"}
  - {id: b/work/v, number: 'work.block_kinds[0].matrices[name=self_attn.v_proj].multiply_adds', published: "4,194,304"}
  - {id: b/work/o, number: 'work.block_kinds[0].matrices[name=self_attn.o_proj].multiply_adds', published: "16,777,216"}
  - {id: b/work/gate, number: 'work.block_kinds[0].matrices[name=mlp.gate_proj].multiply_adds', published: "58,720,256"}
  - {id: b/work/up, number: 'work.block_kinds[0].matrices[name=mlp.up_proj].multiply_adds', published: "58,720,256"}
  - {id: b/work/down, number: 'work.block_kinds[0].matrices[name=mlp.down_proj].multiply_adds', published: "58,720,256"}
  - {id: b/work/block, number: 'work.block_kinds[0].multiply_adds', published: "218,103,808"}
  - {id: b/work/blocks, number: work.blocks, published: "32"}
  - {id: b/work/all-blocks, number: 'work.block_kinds[0].multiply_adds_in_all', published: "6,979,321,856"}
  - {id: b/work/embedding, number: 'work.roles[role="embedding table"].parameters', published: "525,336,576"}
  - {id: b/work/head, number: 'work.roles[role="output layer"].parameters', published: "525,336,576"}
  - {id: b/work/norms, number: 'work.roles[role="norm gains"].parameters', published: "266,240"}
  - {id: b/work/parameters, number: work.parameters, published: "8,030,261,248"}
  - {id: b/work/flops, number: work.flops, published: "15 GFLOP"}
  - {id: b/weights/q, number: 'work.block_kinds[0].matrices[name=self_attn.q_proj].shape', published: "[4096, 4096]"}
  - {id: b/weights/k, number: 'work.block_kinds[0].matrices[name=self_attn.k_proj].shape', published: "[1024, 4096]"}
  - {id: b/weights/v, number: 'work.block_kinds[0].matrices[name=self_attn.v_proj].shape', published: "[1024, 4096]"}
  - {id: b/weights/o, number: 'work.block_kinds[0].matrices[name=self_attn.o_proj].shape', published: "[4096, 4096]"}
  - {id: b/weights/gate, number: 'work.block_kinds[0].matrices[name=mlp.gate_proj].shape', published: "[14336, 4096]"}
  - {id: b/weights/up, number: 'work.block_kinds[0].matrices[name=mlp.up_proj].shape', published: "[14336, 4096]"}
  - {id: b/weights/down, number: 'work.block_kinds[0].matrices[name=mlp.down_proj].shape', published: "[4096, 14336]"}
  - {id: b/weights/norm, number: 'work.block_kinds[0].other_parameters[name=input_layernorm].shape', published: "[4096]"}
  # One block, at B = 1 and T = 2048
  - {id: b/flops/q, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=self_attn.q_proj].flops', published: "68.72 GFLOP"}
  - {id: b/flops/k-and-v, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=self_attn.k_proj].flops', published: "34.36 GFLOP", plus: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=self_attn.v_proj].flops'}
  - {id: b/flops/scores, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name="scores"].flops', published: "34.36 GFLOP"}
  - {id: b/flops/scores-times-v, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name="scores times v"].flops', published: "34.36 GFLOP"}
  - {id: b/flops/o, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=self_attn.o_proj].flops', published: "68.72 GFLOP"}
  - {id: b/flops/gate-and-up, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=mlp.gate_proj].flops', published: "481.04 GFLOP", plus: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=mlp.up_proj].flops'}
  - {id: b/flops/down, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=mlp.down_proj].flops', published: "240.52 GFLOP"}
  - {id: b/flops/weights, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].weight_flops', published: "893.35 GFLOP"}
  - {id: b/flops/attention, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention_flops', published: "68.72 GFLOP"}
  - {id: b/flops/share, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention_share', published: "7.1%"}
  - {id: b/shapes/head-size, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention.head_size', published: "128"}
  - {id: b/shapes/scores, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention.scores', published: "[1, 32, 2048, 2048]"}
  - {id: b/shapes/score-memory, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention.score_bytes', published: "268 MB"}
  - {id: b/shapes/q, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention.q', published: "[1, 32, 2048, 128]"}
  - {id: b/shapes/k, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention.k', published: "[1, 8, 2048, 128]"}
  - {id: b/shapes/v, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention.v', published: "[1, 8, 2048, 128]"}
  - {id: b/shapes/queries-per-key, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].attention.queries_per_key', published: "4"}
  - {id: b/shapes/gate, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=mlp.gate_proj].output', published: "[1, 2048, 14336]"}
  - {id: b/shapes/up, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=mlp.up_proj].output', published: "[1, 2048, 14336]"}
  - {id: b/shapes/stream, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].stream', published: "[1, 2048, 4096]"}
  - {id: b/shapes/k-unsplit, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=self_attn.k_proj].output', published: "[1, 2048, 1024]"}
  - {id: b/shapes/v-unsplit, number: 'shapes.cases[batch=1][tokens=2048].blocks[0].operations[name=self_attn.v_proj].output', published: "[1, 2048, 1024]"}
