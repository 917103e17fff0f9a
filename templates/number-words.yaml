# What each number is, for the table of claims. A key is the number's name with each [...] emptied.
# {0} stands for the value in the first [field=value]. Where it holds a place, {@0} is that, and {#0} counts from 1.

exact.searches[].found: whether search {#0} finds the word
exact.pairs[][].score: spelling score of {0} and {1}
loop.products: products in the small dot product
loop.totals: its running totals
loop.result: the small dot product
meaning.cases[].products: votes against vector {#0}
meaning.cases[].sum: sum of the votes against vector {#0}
matrix.scores: scores of the small matrix's rows
matrix.best: the row that fits best
questions.answers: answers to the two questions
twolists.together: two inputs through one matrix
twolists.equal: whether together equals one at a time
mismatch.by_index: unequal lists, looped by index
mismatch.zip_pairs: unequal lists, paired by zip
flipgrid.transposed: the small grid, transposed
listfirst.cases[].result: product {#0} of a list and the grid
square.stored: the small square matrix's answer
square.flipped: its answer when transposed
count.tokens[].y: the small matrix's output for token {#0}
count.weights: weights in the small matrix
count.tokens[].multiply_adds: multiply-adds after token {#0}
neuron.products[]: the neuron's product at place {@0}
neuron.sum: the neuron's sum of products
neuron.z: that sum plus the bias
neuron.output: the neuron's output
readings.w: the arrow w
readings.by_products: x · w as a sum of products
readings.by_cosine: x · w as lengths times cosine
readings.by_projection: x · w as shadow times length
readings.x_length: length of the arrow x
readings.cosine: cosine between x and w
readings.projection: shadow of x on w
layer.flops: FLOPs of the small layer
operations.linear_rule_holds: whether a linear layer costs what the rule says
operations.batched_rule_holds: whether a batched product costs what the rule says
operations.rows_contiguous: whether a row's numbers lie side by side in memory
operations.operations[].shares_storage: whether {0} shares its input's memory
operations.operations[].flops: FLOPs of {0}
operations.softmax_row_sum: sum of a softmax row
cosines.cases[].std: spread of random cosines, d = {0}
scaling.cases[].std: spread of q · k, d = {0}

tokenize.count: tokens in the prompt
vector.token_id: the target's id
vector.length: numbers in a row
vector.first[]: number {#0} of the target's row
vector.last: last number of the target's row
near.words[].same: other spellings near {0}
near.words[].nearest[]: neighbour {#1} of {0}
pairs.pairs[][].closeness: closeness of {0} and {1}
pairs.pairs[][].place: rank of {1} among the neighbours of {0}
pairs.baseline.mean: mean closeness of random tokens
nicknames.holding: nicknames whose own name beats the other names, however narrowly
nicknames.holds_for_some_only: whether only some nicknames are nearest their own name
nicknames.nicknames[].own_is_nearest: whether {0} is nearest its own name
nicknames.nicknames[].neighbours: a neighbour of {0}
context.rows_identical: whether every sentence ends in the same row
context.closeness[][]: closeness at the ends of sentences {#0} and {#1}
dot.terms[].h: number {#0} of h
dot.terms[].weight: number {#0} of the target's output row
dot.terms[].product: product {#0} in the target's score
dot.dot_product: the target's dot product, in float64
dot.sum_in_dtype: the target's dot product, in the model's dtype
dot.score: the model's own score for the target
rank.scores: how many scores there are
rank.equal: whether h @ E.T gives the model's scores
rank.tied: whether the output layer is the embedding table
rank.top[].token: the token in place {#0}
rank.top[].id: id of the token in place {#0}
rank.top[].score: score of the token in place {#0}
rank.top[].probability: chance of the token in place {#0}
rank.target.probability: the target's chance
rank.target.place: the target's rank, with any tie in order of id
rank.target.score: the target's score
cases.cases[].lead: the lead in case {#0}
cases.mean.lead: the mean lead over the cases
split.lead: the lead
split.embedding: the embedding's share
split.mixers: all mixers' share
split.feed_forwards: all feed-forward parts' share
split.constant: the constant's share
split.blocks[].mixer: the share of block {@0}'s mixer
split.blocks[].feed_forward: the share of block {@0}'s feed-forward part
split.blocks[].heads[]: the share of head {@0}.{@1}
cases.mean.blocks[].mixer: attention's mean share in block {@0}
cases.mean.blocks[].heads[]: the mean share of head {@0}.{@1}
rows.x_shape: shape of the widening matrix's input
rows.w_shape: shape of the widening matrix
rows.y_shape: shape of the widening matrix's output
rows.equal: whether its output is the matrix product
rows.shown[].model: its output {@0}, for the last token
rows.rows_matching: outputs that equal their own dot product
storage.bits_per_weight: the bits stored for each weight
storage.format: how the weights are stored
storage.bytes: the stored size in bytes
project.matrices: matrices in one pass
project.matching: matrices that give their own product
project.with_bias: matrices that add a bias
project.block_kinds[].count: "{0} blocks"
project.block_kinds[].matrix_count: matrices in one {0} block
project.block_kinds[].matrices[].inputs: numbers into {1}
project.block_kinds[].matrices[].outputs: numbers out of {1}
project.head.inputs: numbers into the output layer
project.head.outputs: numbers out of the output layer
batch.x_shape: shape of the batch going in
batch.y_shape: shape of the batch coming out
batch.tokens_equal: tokens that get what they would get alone
batch.flat_shape: shape of the flattened batch
batch.flat.equal: whether flattening changes nothing
flip.first.block: block of the first square matrix
flip.first.part: name of the first square matrix
flip.first.before[].token: token in place {#0}, before the flip
flip.first.before[].probability: chance in place {#0}, before the flip
flip.first.after[].token: token in place {#0}, after the flip
flip.first.after[].probability: chance in place {#0}, after the flip
flip.square: square matrices
flip.parts[].count: square matrices named {0}
flip.kept_top: flips that keep the top token
flip.changed_top: flips that change the top token
flip.target_fell: flips that lower the target's chance

match.products[].shape: shape of {0}
match.products[].clash: sizes that clash in {0}
work.matrices: matrices
work.multiply_adds: multiply-adds for a token
work.flops: FLOPs for a token
work.head_multiply_adds: multiply-adds in the output layer
work.head_share: the output layer's share of the multiply-adds
work.parameters: parameters
work.outside_matrices: parameters outside matrices
work.blocks: blocks
work.width: numbers in the vector of a token
work.roles[].parameters: parameters in the {0}
work.block_kinds[].multiply_adds: multiply-adds in one block
work.block_kinds[].multiply_adds_in_all: multiply-adds in all such blocks
work.block_kinds[].matrices[].multiply_adds: multiply-adds in {1}
work.block_kinds[].matrices[].shape: shape of {1}
work.block_kinds[].other_parameters[].shape: shape of {1}
shapes.cases[][].attention_share: attention's share of the whole model, T = {1}
shapes.cases[][].blocks[].stream: shape into a block, T = {1}
shapes.cases[][].blocks[].weight_flops: a block's weight products, T = {1}
shapes.cases[][].blocks[].attention_flops: a block's attention products, T = {1}
shapes.cases[][].blocks[].attention_share: attention's share of one block, T = {1}
shapes.cases[][].blocks[].operations[].flops: cost of {3}, T = {1}
shapes.cases[][].blocks[].operations[].output: shape out of {3}, T = {1}
shapes.cases[][].blocks[].attention.head_size: numbers in a head
shapes.cases[][].blocks[].attention.scores: shape of attention's scores, T = {1}
shapes.cases[][].blocks[].attention.score_bytes: memory for attention's scores, T = {1}
shapes.cases[][].blocks[].attention.q: shape of the queries, T = {1}
shapes.cases[][].blocks[].attention.k: shape of the keys, T = {1}
shapes.cases[][].blocks[].attention.v: shape of the values, T = {1}
shapes.cases[][].blocks[].attention.queries_per_key: query heads that share a key
patch_cases.lead: mean lead of the cases
patch_cases.twin_lead: mean lead of their twins
patch_cases.blocks[].heads[]: part of the lead that head {@0}.{@1} restores
patch_cases.blocks[].stream[]: part of the lead that position {@1} restores before block {@0}
copying.blocks[].induction[]: induction score of head {@0}.{@1}
copying.blocks[].previous[]: attention of head {@0}.{@1} to the previous token
copying.blocks[].duplicate[]: attention of head {@0}.{@1} to the duplicate
copying.second_loss: loss on repeated tokens
copying.best_induction: best induction score
surprise.loss: loss on the text
cases.accuracy: share of the cases that are right
shapes.cases[][].window: tokens in the sliding window
shapes.cases[][].windowed_attention_flops: attention's FLOPs within its window, T = {1}
shapes.cases[][].windowed_attention_share: attention's share within its window, T = {1}
