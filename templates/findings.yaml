# The sentence for each finding. A step stores which of its findings hold, and those are said, in this order.
# In a sentence, `m` is the model and `r` is the result. A findings.yaml of your own adds sentences or replaces them.

# The overview says each of these once, of the `group` of models in which it holds.
surprises:
  storage.quantised: >-
    In {{ group | names }}, the weights are [quantised](term:quantisation). They are measured dequantised, which is no
    test of a runtime's kernels.
  project.different: In {{ group | names }}, **some layers do not compute their own matrix product**.
  batch.not_as_alone: In {{ group | names }}, **a batch was not confirmed to give what its tokens give alone**.
  batch.drifts: In {{ group | names }}, **a prompt in a batch differs from the same prompt by itself**.
  rank.unexplained: In {{ group | names }}, **the output layer's products do not explain the scores**.
  norm.different: In {{ group | names }}, **working the norms by hand does not give the model's own output**.
  convolution.different: In {{ group | names }}, **working the convolutions by hand does not give the model's own output**.
  feed_forward.different: In {{ group | names }}, **working the feed-forward part by hand does not give its own output**.
  attention.different: In {{ group | names }}, **working attention by hand does not give the model's own output**.
  split.sum_no: In {{ group | names }}, **the shares do not add up to the lead**.
  rank.own_table_against_config: >-
    In {{ group | names }}, the config ties the output layer to the embedding table, but their weights differ.
  rank.tied_against_config: >-
    In {{ group | names }}, the output layer equals the embedding table, though the config does not tie them.
  tokenize.doubled_bos: In {{ group | names }}, the prompt begins with a doubled BOS (start of text) token.
  rank.not_finite: In {{ group | names }}, **some scores are not finite**, so there are no probabilities.
  rank.loses: In {{ group | names }}, the target is not the top token.
  rank.ties: In {{ group | names }}, the target ties for first place.
  rank.rough: In {{ group | names }}, scores are held with so few digits that **the chances are rough**.

target caveats:
  tokenize.target.moved: >-
    The end of the prompt joins the answer in one token, and so is measured as part of the target:
    {% call(m) by_model(group) %}{{ m.tokenize.moved | token }} moved into {{ m.tokenize.target_pieces | tokens }}{% endcall %}.
  tokenize.target.in_pieces: >-
    Where the target is several tokens, **its score and chance are those of one piece**:
    {% call(m) by_model(group) %}{{ m.tokenize.target_scored | token }} of {{ m.tokenize.target_pieces | tokens }}{% endcall %}.
  tokenize.target.after_space: In {{ group | names }}, that piece is only white space, which any word could follow.
  tokenize.target.unknown: >-
    In {{ group | names }}, the tokenizer does not know the target, so **its results are about the "unknown" token**.
limits of storage:
  storage.quantised: >-
    In {{ group | names }}, every number in this report is measured on the stored weights, dequantised. **That is no
    test of a runtime's kernels**, which multiply the codes in their own way.
  storage.not_simulated: >-
    A runtime would also round {% call(m) by_model(group) %}{{ m.storage.not_simulated | listed }}{% endcall %}. That is
    not simulated.
  storage.adapter_on_quantised: >-
    In {{ group | names }}, the adapter is added to the dequantised base, and the sum is not rounded again.

checkpoint:
  not_finite: >-
    **{{ m.name }} has weights that are not finite** (NaN or infinite), in
    {{ r.not_finite | map(attribute="tensor") | map("code") | listed(3) }}.
  zero_rows: >-
    In {{ m.name }} the embedding row is all zeros for {{ r.zero_rows | plural("token") }}, such as
    {{ r.zero_row_tokens[0] | token }}. Such a row has no closeness to anything.
  unused_tensors: >-
    The checkpoint of {{ m.name }} holds tensors that the model does not use: {{ r.unused_tensors | map("code") | listed(3) }}.

tokenize:
  doubled_bos: The prompt begins with a doubled [BOS](term:) token. One is enough, and the tokenizer may add its own.
  bos: The prompt begins with a [BOS](term:) token, which marks the start of a text.
  spare_rows: >-
    Of the {{ r.rows | count }} rows, {{ r.spare_rows | count }} belong to no token. They are counted and scored, but
    never listed as neighbours.

tokenize.target:
  moved: >-
    The prompt ends in {{ m.tokenize.moved | token }}, which joins the answer in one token. So it is measured as part of
    the target, {{ m.tokenize.target_pieces | tokens }}, and the prompt stops before it.
  inside_word: >-
    **There is no space before the target**, so it is scored as the rest of the word that begins
    {{ m.tokenize.pieces[-1] | token }}.
  in_pieces: >-
    The target is several tokens, {{ m.tokenize.target_pieces | tokens }}. **Its row, score and chance are those of one
    piece**, {{ m.tokenize.target_scored | token }}.
  after_space: >-
    That piece is only white space, which any word could follow.
    {{ "" if report.publish else "To score the next piece, move the space from the target to the end of the prompt." }}
  unknown: The tokenizer does not know the target, so **its results are about the "unknown" token**.

vector:
  as_stored: The row enters the model just as it is stored.
  scaled: On its way into the model, the row is scaled by {{ r.lookup.scale | digits(4) }}.
  projected: On its way into the model, the row is projected by a matrix.
  normalised: On its way into the model, the row is normalised.
  position_added: >-
    On its way into the model, the row has a second vector added to it, which says where in the text the token stands.
  transformed: On its way into the model, the row is changed in a way that this report cannot name.

pairs:
  disagree: >-
    In {{ m.name }}, closeness and spelling can disagree. The pair {{ r.counterexample.near | tokens }} is near and
    {{ r.counterexample.far | tokens }} is not, though the second is spelt more alike.
  disagree_by_rank: >-
    In {{ m.name }}, the pair {{ r.counterexample_by_rank.near | tokens }} is near and
    {{ r.counterexample_by_rank.far | tokens }} is not, though the second is spelt more alike. Only rank shows this: the
    second pair's closeness is no lower, but more tokens crowd round its first word.
  no_counterexample: >-
    In {{ m.name }}, no near pair is spelt less alike than a pair that is not near. These pairs do not tell spelling
    from meaning.
  undefined: >-
    {{ r.undefined | plural("pair has", "pairs have") }} no closeness, because a row is zero or not finite.
  split_words: >-
    Some of these words are several tokens: {{ r.split_words | map("tokens", 8) | listed(4) }}.

pairs.baseline:
  drawn: >-
    In {{ m.name }}, the mean is {{ r.mean | fixed(3) }} and the spread {{ r.std | fixed(3) }}. Random arrows would give
    a mean of zero and a spread of {{ r.std_if_isotropic | fixed(3) }}.
  too_few_rows: In {{ m.name }}, too few rows are finite and other than zero, so there is nothing to draw from.
  leans: The mean lies above the band, so the rows lean in a common direction.
  wider: The cosines spread more widely than those of random arrows.

nicknames:
  counted: In {{ m.name }}, it clearly holds for {{ r.clearly_holding }} of {{ r.count | plural("nickname") }}.
  narrow_wins: Asking only that its own name beats the others, however narrowly, gives {{ r.holding }}.
  too_close_to_call: >-
    For {{ r.groups.too_close_to_call | map("token") | listed(4) }}, the own name and another are too close to call.
  another_is_nearer: For {{ r.groups.another_is_nearer | map("token") | listed(4) }}, another name in the list is nearer.
  not_near: For {{ r.groups.not_near | map("token") | listed(4) }}, the own name beats the others, but is not near.
  undefined: For {{ r.groups.undefined | map("token") | listed(4) }}, a row is zero or not finite, so nothing can be judged.
  in_pieces: >-
    The model has no single row for {{ r.groups.in_pieces | map("token") | listed(4) }}. The mean of the pieces stands
    in, and that may say little about the name.

context:
  same_row_same_vector: >-
    Every sentence ends in the same token, so the same row goes in. The vectors that come out hardly differ either.
  same_row_slightly_different: >-
    Every sentence ends in the same token, so the same row goes in. Slightly different vectors come out.
  same_row_different: Every sentence ends in the same token, so the same row goes in. Different vectors come out.
  different_tokens: >-
    **The sentences end in different tokens**, so they start from different rows. Context is not the only cause of what
    differs.
  last_piece: >-
    Where the last word is several tokens, or has a mark after it, **only the last piece is measured**. The table shows
    which.
  separate: >-
    In {{ m.name }}, the senses separate. The lowest closeness within one sense,
    {{ r.separation.lowest_within | fixed(3) }}, beats the highest between two,
    {{ r.separation.highest_across | fixed(3) }}.
  separate_centred: In {{ m.name }}, the raw cosines do not separate the senses, but with the mean removed they do.
  not_separate: >-
    In {{ m.name }}, the cosines do not separate the senses, and removing the mean does not help. Two sentences of
    different senses reach {{ r.separation.highest_across | fixed(3) }}, while two of one sense have
    {{ r.separation.lowest_within | fixed(3) }}.
  too_few_senses: Whether senses separate was not tested. That takes two sentences of one sense, and one of another.
  no_senses: >-
    Whether senses separate was not tested, since the sentences have no labels.
    {{ "" if report.publish else "To test it, give each a label under the input “senses”." }}
  nearly_alike: >-
    All the vectors are nearly alike ({{ [r.lowest, r.highest] | span("fixed", 3) }}). They share one large part, which
    hides what differs.
  undefined: Some of the vectors are zero or not finite, so they have no closeness.

dot:
  identical: >-
    In {{ m.name }}, the working above gives the score. Done in the model's own dtype it is bit-identical, because it
    rounds just as the model does. The finer sum in float64 lies {{ r.gap | digits }} from both.
  within_rounding: >-
    In {{ m.name }}, the working above gives the score, within rounding. The gap from float64 is {{ r.gap | digits }}.
    Summed in the model's own dtype, the products come to {{ r.sum_in_dtype | fixed(4) }}.
  different: >-
    In {{ m.name }} **a gap of {{ r.gap | digits(3) }} is unexplained**: neither rounding nor any step that was seen
    accounts for it.
  not_finite: In {{ m.name }}, the score is not finite, so it cannot be checked.

rank:
  not_finite: In {{ m.name }}, some scores are not finite, so there are no probabilities.
  loses: >-
    In {{ m.name }}, the target does not win. It has {{ r.target.probability | percent }} against
    {{ r.top[0].probability | percent }} for {{ r.top[0].token | token }}, and there
    {{ "is" if r.target.ahead == 1 else "are" }} {{ r.target.ahead | plural("token") }} ahead of it.
  ties: >-
    In {{ m.name }}, the target **ties for first place** with {{ r.target.tied_with | plural("other token") }}, with a
    chance of {{ r.target.probability | percent }}.
  wins: In {{ m.name }}, the target comes first, with a chance of {{ r.target.probability | percent }}.
  ties_by_id: Tokens with equal scores are listed in order of id.
  rough: The dtype holds the top score only in steps of {{ r.score_spacing }}, so **read these chances as rough**.
  explained: >-
    `h @ E.T`, with any steps that the model takes after it, gives all {{ r.scores | count }} of the model's scores:
    {{ r.verdict }}.
  unexplained: >-
    **`h @ E.T` does not explain the model's scores.** The largest gap is {{ r.gap | digits }}.
  partly_checked: Some scores are not finite, so those could not be checked against `h @ E.T`.
  tied: >-
    The output layer is [tied](term:): it is the embedding table, used a second time.
  tied_against_config: >-
    The output layer holds the very numbers of the embedding table, so it counts as [tied](term:) here. The config does
    not tie them.
  own_table: The output layer is a table of its own, not [tied](term:) to the embedding table.
  own_table_against_config: >-
    The output layer is a table of its own, not [tied](term:) to the embedding table. **The config says otherwise**: it
    sets `tie_word_embeddings` to true.

rank.angles:
  same: >-
    Here {{ r.winner.token | token }} has both the top score and the row that is closest to $h$, at
    {{ r.winner.closeness | fixed(3) }}. It need not have been so.
  other: >-
    The row that is closest to $h$ does not get the top score. That row is {{ r.closest.token | token }}, with a
    closeness of {{ r.closest.closeness | fixed(4) }} and a length of {{ r.closest.length | fixed(3) }}. The winner,
    {{ r.winner.token | token }}, has {{ r.winner.closeness | fixed(4) }} and {{ r.winner.length | fixed(3) }}.

chances:
  matches: >-
    In {{ m.name }}, our loop gives PyTorch's own chances for all {{ r.count | count }} tokens, within rounding. At a
    temperature of {{ r.temperatures[1] }}, {{ r.top[0].token | token }} has {{ r.top[0].chances[1] | percent }} and the
    tokens outside the top {{ r.top | length }} have {{ r.others[1] | percent }} together. At {{ r.temperatures[2] }} that
    is {{ r.top[0].chances[2] | percent }} and {{ r.others[2] | percent }}.
  different: >-
    In {{ m.name }}, **our loop does not give PyTorch's own chances**. The largest gap is {{ r.gap | digits }}.

sentence:
  target_first: In {{ m.name }}, the text goes straight on with the target.
  target_later: In {{ m.name }}, the target comes after {{ r.target_after | plural("other token") }}.
  no_target: In {{ m.name }}, the target is not among these {{ r.written | length | plural("token") }}.
  ended: The model then stops, since the last of them is its token for the end of a text.
  agrees: >-
    Reading the finished text in one pass, the model gives each token the same chance, within rounding. What comes later
    changes nothing before it.
  agrees_roughly: >-
    Reading the finished text in one pass, the model gives chances that differ by up to {{ r.gap | percent }} of
    themselves. Rounding in its dtype can explain that much.
  disagrees: >-
    **Reading the finished text in one pass, the model gives other chances**. One moves by {{ r.gap | percent }} of itself.

whole_word:
  in_pieces: >-
    In {{ m.name }}, {{ inputs.target | token }} is {{ r.pieces | length }} tokens. To write it, the model must pick each
    in turn, so their chances multiply. The first piece, {{ r.pieces[0].token | token }}, has a chance of
    {{ r.first_probability | chance }}, and **the whole word {{ r.probability | chance }}**. That counts longer words
    that begin in the same way, and leaves out other ways to spell it in tokens.
  one_token: In {{ m.name }}, the target is one token, so its chance is that of the whole word.

rows:
  confirmed: >-
    In {{ m.name }}, each of the {{ r.rows | count }} outputs is one such dot product, to within rounding. So is the
    whole of $y$, for every token.
  not_confirmed: >-
    In {{ m.name }}, **the output is not confirmed as this matrix's product**. The verdict is "{{ r.verdict }}", and
    {{ r.rows_matching | count }} of {{ r.rows | count }} outputs match.

storage.stored:
  scales_unread: In the checkpoint itself this row is {{ r.format }}, whose scales are not shown here.
  one_scale: >-
    In the checkpoint itself this row is {{ r.format }}: {{ r.bits }} bits to a code, with one scale,
    {{ r.blocks.scales[0] | digits(3) }}.
  scales: &scales >-
    In the checkpoint itself this row is {{ r.format }}: {{ r.bits }} bits to a code, with
    {{ r.blocks.scales | length | plural("scale") }} from {{ r.blocks.scales | span("digits", 3) }}, each for a block of
    {{ "up to " if r.findings.ragged_scales else "" }}{{ r.blocks.length | plural("weight") }}.
  ragged_scales: *scales
  shared_by_rows: A scale is shared by {{ r.blocks.rows | count }} rows.
  scattered: "The weights of a block are not neighbours here: the quantiser took the columns in an order of its own."

project:
  counted: >-
    In {{ m.name }}, {{ r.matching | count }} of {{ r.matrices | plural("matrix", "matrices") }} give their own product,
    and {{ r.with_bias | plural("adds", "add") }} a bias. The largest gap from float64 is {{ r.gap | digits }}. Worked in
    the model's own dtype, which rounds as the model does, {{ r.bit_identical | plural("is", "are") }} bit-identical.
  different: >-
    **The output differs from the product** for {{ r.different | map("code") | listed(6) }}.
  not_finite: >-
    {{ r.not_finite | plural("matrix", "matrices") }} met numbers that are not finite, and could not be checked.
  stored_in_out: >-
    {{ r.stored_in_out | plural("matrix is", "matrices are") }} stored [in, out], and checked as `x @ W`, plus any bias.
  outside_layers: >-
    {{ r.outside_layers | plural("matrix has", "matrices have") }} no layer of their own, as with experts. For those
    only the multiplication is checked, not which way round it is, or what the code does before and after it.
  unchecked: >-
    No token reached {{ r.unchecked | length | plural("more matrix", "more matrices") }}, such as
    {{ r.unchecked[0] | code }}. Those are unchecked.
  unknown_operations: The model also runs {{ r.unknown_operations | map("code") | listed }}, which this check cannot see into.

batch:
  as_alone: Each of the {{ r.tokens | count }} tokens gets what its vector would get alone, to within rounding.
  not_as_alone: >-
    **Only {{ r.tokens_equal | count }} of {{ r.tokens | count }} tokens were confirmed to get what they would get alone.**
  as_flat: >-
    Pile all the vectors into one stack, and the answers are the same, now of shape {{ r.flat_shape | shape }}. To the
    matrix, a batch is just a taller stack of vectors.
  not_as_flat: >-
    **One flat stack of all the tokens was not confirmed to give the same answers.** The verdict is "{{ r.flat.verdict }}".
  expert: >-
    The matrix is an [expert](term:)'s, and the router would send it only some of the tokens. So here we multiply them
    all by it ourselves: $y$ is not the model's own.
  padded: >-
    The shorter prompt was padded, and the shapes count the padding. Its real tokens agree with a run of that prompt by
    itself.
  drifts: >-
    **A prompt in the batch differs from the same prompt by itself**, by {{ r.solo_drift | percent(2) }}.
  drift_unchecked: Some outputs are zero or not finite, so the batch could not be compared with each prompt by itself.

match:
  square: In {{ m.name }}, `w1` is square, so the wrong products raise no error.
  transposing_fails: In {{ m.name }}, the matrices are stored [in, out]. So here `x @ w1` is right, and the `.T` is the error.
  not_transposing_fails: In {{ m.name }}, leaving out the `.T` is an error, because the sizes that meet are not equal.
  fused: >-
    `w1` is two matrices fused into one. The model splits its output in half before `w2`, so the two do not chain
    directly.

flip:
  counted: In {{ m.name }}, {{ r.square | plural("matrix was", "matrices were") }} flipped, and no flip raised an error.
  all_change_top: Every flip changes the top token.
  some_keep_top: >-
    After {{ r.kept_top | plural("flip") }} the top token is as it was, so a glance at the answer would show nothing wrong.
  all_hurt: Every flip lowers the target's probability.
  some_do_not_hurt: >-
    A flip need not hurt the target: its probability does not fall in {{ r.target_held }} of {{ r.square }}.
  not_finite: >-
    {{ r.not_finite | plural("flip leaves", "flips leave") }} scores that are not finite, which counts as changing the
    top token.
  unreached: >-
    This prompt never reaches {{ r.unreached | plural("more square matrix", "more square matrices") }}, in experts.
    Those were not flipped.

norm:
  matches: >-
    In {{ m.name }}, this working gives every number of the first norm's output in {{ r.norms | plural("block") }},
    within rounding.
  different: >-
    In {{ m.name }}, **this working does not give the norms' own output**. The largest gap is {{ r.gap | digits }}.
  centres: This model first takes the mean of the list from each number. The table shows the numbers after that.
  uneven: >-
    The scale that a norm meets runs from {{ r.smallest.scale | digits(4) }} in block {{ r.smallest.block }} to
    {{ r.largest.scale | digits(4) }} in block {{ r.largest.block }}. After the division it is the same in all.
  even: >-
    The scale that a norm meets changes little here: from {{ r.smallest.scale | digits(4) }} to
    {{ r.largest.scale | digits(4) }}.
  elsewhere: >-
    In this model a block's first norm does not read the stream as it comes in. It stands later, on what a branch gives
    or on the sum.

attention:
  heaviest: >-
    Head {{ r.worked.block }}.{{ r.worked.head }} gives most weight to {{ r.worked.top.token | token }}, at position
    {{ r.worked.top.position }}: {{ r.worked.top.weight | percent }}.
  all_match: >-
    {{ r.heads | plural("head") }} of {{ m.name }} were worked in this way. Every number of their outputs at the last
    position matches the model's own, within rounding.
  different: >-
    **Working by hand does not give the model's own output** in every block. The largest gap is {{ r.gap | digits }}, so
    the model does something that this working lacks, and some heads' weights may be wrong.
  not_finite: Some heads' outputs are not finite, so they cannot be checked.
  unread: The attention of block {{ r.unread_blocks | listed }} takes a form that is not read, and was not worked.

attention.worked:
  by_root: To make a score, each dot product is divided by √{{ r.head_size }}.
  by_other: To make a score, this model does not divide by √{{ r.head_size }}. It multiplies by {{ r.scale | digits(3) }}.
  position_bias: It also adds a bias that depends on the position.
  soft_cap: It also squeezes the scores with a soft cap.
  sink: >-
    It also has a sink, a further score that takes weight and has no value, so the weights come to
    {{ r.all_weights | percent }}.
  turned: >-
    The query and keys here have been turned by their positions. Straight from the layers, that dot product is
    {{ m.attention.rotation.product_before | fixed }}. [The next section](#how-word-order-gets-in) works the turn.
  window: In this block some earlier tokens are masked too, as a window does.

attention.rotation:
  turned: >-
    In {{ m.name }}, head {{ w.block }}.{{ w.head }} gets its query and the key of {{ w.top.token | token }} from its
    layers with a dot product of {{ r.product_before | fixed }}. Turning every pair makes that
    {{ r.product_after | fixed }}, and gives the model's own query and key, within rounding.
  stretched: This model also multiplies each pair by {{ r.stretch | digits(4) }} as it turns it.
  one_token: In {{ m.name }}, the prompt is one token, and at position 0 no turn would show.
  not_turned: In {{ m.name }}, head {{ w.block }}.{{ w.head }} does not turn its queries and keys.
  unexplained: >-
    In {{ m.name }}, what head {{ w.block }}.{{ w.head }} does to its queries and keys before their dot product takes a
    form that is not worked here.
  position_bias: Its scores have a bias added, which depends on the position.

attention.first_token:
  draws: >-
    In {{ m.name }}, an average head puts {{ m.attention.on_first_token | percent(0) }} of its weight on the first token,
    {{ m.attention.tokens[0] | token }}. An even spread would give it {{ r.even | percent(0) }}.
  does_not_draw: >-
    In {{ m.name }}, the first token draws no special attention here: {{ m.attention.on_first_token | percent(0) }} of an
    average head's weight, where an even spread would give it {{ r.even | percent(0) }}.
  too_short: In {{ m.name }}, the prompt has too few tokens to tell.
  short_value: >-
    In the median head, that token's value is only {{ r.value_ratio | percent(0) }} as long as the other tokens' are on
    average.
  long_value: >-
    Its value is not much shorter than the others: in the median head, {{ r.value_ratio | percent(0) }} of their mean
    length.

order:
  moves: In {{ m.name }}, the order matters, though the tokens are the same and so is the last of them.
  hardly_moves: In {{ m.name }}, this change of order hardly moves the target's chance.
  cannot_tell: In {{ m.name }}, rounding is too coarse to tell whether this change of order moves the target's chance.
  position_added: >-
    It adds a row for the position. The last token's row begins {{ r.added.row | fixed(4) }}, and the row for position
    {{ r.added.position }} begins {{ r.added.place | fixed(4) }}. Their sum is what enters the first block:
    {{ r.added.entering | fixed(4) }}.

order.first_token:
  by_place: >-
    The place draws that weight, and not the word. In the reversed prompt {{ m.order.orders[1].tokens[0] | token }}
    comes first, and gets {{ m.order.orders[1].on_first_token | percent(0) }}.

convolution:
  matches: >-
    In {{ m.name }}, {{ r.convolutions | plural("convolution was", "convolutions were") }} worked in this way. Every
    number of the output at the last position matches the model's own, within rounding.
  different: >-
    In {{ m.name }}, **this working does not give the convolutions' own output**. The largest gap is {{ r.gap | digits }}.
  not_finite: In {{ m.name }}, some outputs are not finite, so they cannot be checked.
  unread: >-
    {{ r.unread | plural("more convolution takes", "more convolutions take") }} a form that is not read.

feed_forward:
  matches: >-
    In {{ m.name }}, this working gives all {{ r.neurons | count }} activations, and their answers add up to the last
    matrix's own output, within rounding.
  different: >-
    In {{ m.name }}, **this working does not give the part's own output**. The largest gap is {{ r.gap | digits }}.
  active: Leaving signs aside, half of all the activation lies in {{ r.holding_half | plural("neuron") }}.
  share_of_block: These questions and answers are {{ r.share_of_block | percent(0) }} of the block's parameters.
  beside_experts: The block also has [experts](term:expert), further such parts that only some tokens pass through.

# These serve one prompt's split, and the mean of many. `lead` says which lead is meant.
cases.mean: &sum
  sum_yes: The shares add up to the {{ lead }}, {{ r.lead | fixed }}, within rounding. The gap is {{ r.gap | digits }}.
  sum_no: >-
    **The shares do not add up.** They come to {{ r.parts_sum | fixed(3) }}, and should come to
    {{ r.to_add_up_to | fixed(3) }}. Rounding could explain only {{ r.bound | digits }} of the gap. Do not rely on them.
  sum_cannot_tell: >-
    **Rounding is too coarse to check that the shares add up.** They come to {{ r.parts_sum | fixed(3) }}, and should come
    to {{ r.to_add_up_to | fixed(3) }}, but rounding alone could open a gap of {{ r.bound | digits }}.
  soft_cap: >-
    This model squeezes its scores with a soft cap, which is not a sum. So **the shares need not add up to the
    {{ lead }}**, {{ r.lead | fixed(3) }}, but to what it was before the cap.
  sum_before_the_cap: They add up to the {{ lead }} before the cap, {{ r.before_cap | fixed(3) }}, within rounding.
  norm_after_sum: >-
    This model puts a norm after each sum, on the stream itself. So **what its blocks add does not add up to the
    {{ lead }} as it stands**. Each share shown is carried through every later norm, with that norm's scale held too,
    and the norms' biases count as constant.
  sum_with_every_norm_held: In that form the shares come to the {{ lead }}, {{ r.lead | fixed }}, within rounding.
  scale_on_stream: >-
    This model's blocks multiply the stream itself by a factor. Each share shown is what is left of it after every later
    factor.
  norm_on_branch: >-
    A norm rescales what each mixer gives before it is added. Its scale is held too, so that the heads can be told apart.
  rough: Rounding alone could move the sum by {{ r.bound | digits }}, so **read the shares as rough**.

split:
  unevenly_spaced: >-
    **Only one of the target and the rival has a space before it**, so the other is scored as the rest of a word.
  <<: *sum
  rival_in_pieces: >-
    The rival is several tokens, {{ r.rival_pieces | tokens }}. **The lead is over one piece**, {{ r.rival | token }}.
  rival_is_space: That piece of the rival is only white space, which any word could follow.
  rival_unknown: The tokenizer does not know the rival, so **the lead is over its "unknown" token**.
  negative: The lead is negative, so the target scores below what it is measured against.
  largest_parts: >-
    {% from "parts/split-words.md" import largest_parts %}The largest shares of a block's parts, of either sign, are
    {{ largest_parts(r) }}.
  some_against: >-
    Of the {{ r.blocks | length | plural("block") }}, {{ r.against | length | plural("has", "have") }} a negative total.
    The lowest is block {{ r.against[0].block }}'s, at {{ r.against[0].total | digits(3) }}.
  none_against: No block has a negative total.
  unsplit: >-
    In block {{ r.unsplit_blocks | listed }}, attention's share is not split by head: no layer was seen to take the heads
    side by side and add them to the stream.

split.by_head:
  adds: >-
    In {{ m.name }}, head {{ top.block }}.{{ top.head }} alone adds {{ top.share | fixed }}, where all the shares come to
    {{ m.split.parts_sum | fixed }}.
  takes_away: >-
    In {{ m.name }}, head {{ top.block }}.{{ top.head }} alone takes away {{ top.share | abs | fixed }}, where all the
    shares come to {{ m.split.parts_sum | fixed }}.
  in_largest: >-
    Leaving signs aside, these {{ m.split.largest | length }} of the {{ r.count | count }} heads hold
    {{ r.in_largest | percent(0) }} of all the heads' shares.

neurons:
  largest: >-
    In {{ m.name }}, neuron {{ r.largest[0].neuron }} of block {{ r.largest[0].block }} alone has a share of
    {{ r.largest[0].share | fixed }}. The shares of all {{ r.count | count }} neurons come to {{ r.total | fixed }}.
  unsplit: >-
    The feed-forward part of block {{ r.unsplit_blocks | listed }} takes a form that is not read, so its neurons are left out.

lens:
  enters: >-
    In {{ m.name }}, the target enters the top {{ r.near_the_top }} after block {{ r.enters.block }}. The last block is
    {{ r.blocks[-1].block }}.
  never_enters: In {{ m.name }}, the target is never among the top {{ r.near_the_top }}.
  best_earlier: >-
    Its best rank is {{ r.best.rank | count }}, after block {{ r.best.block }}. It ends at rank
    {{ r.blocks[-1].rank | count }}.
  settles_earlier: It ends at rank {{ r.best.rank | count }}, which it first reaches after block {{ r.best.block }}.
  best_at_end: It ends at rank {{ r.best.rank | count }}, and no earlier block puts it as high.
  ties: At the end **it ties with {{ r.ends_tied_with | plural("other token") }}**. Equal scores are ranked by id.

work:
  counted: >-
    In {{ m.name }}, a token costs about {{ r.multiply_adds_per_parameter | fixed }} multiply-adds for each parameter.
    The output layer alone is {{ r.head_share | percent(0) }} of the cost.
  tied: The embedding table is also the output layer, so it is counted once and multiplied once.
  own_table: The embedding table is only looked up. It adds parameters, and no multiply-adds.
  routed: >-
    A router sends each token to a few [experts](term:expert), so only {{ r.active_parameters | count }} of the
    parameters are active, or {{ r.active_share | percent(0) }}.
  reused: >-
    The code does more multiply-adds than there are active parameters. It uses some matrices more than once, or runs
    experts whose output it throws away.
  beyond_text: >-
    The model is measured by its text part. Another {{ r.beyond_text | count }} parameters, which text never reaches,
    are not counted.
  left_out: >-
    Only products with the {{ r.matrices | count }} weight matrices are counted. That leaves out {{ r.left_out | listed }}.

shapes:
  share: >-
    In {{ m.name }} at T = {{ r.shown.tokens | count }}, attention is {{ r.shown.of_block | percent }} of one
    {{ r.shown.kind }} block. It is {{ r.shown.of_model | percent }} of the whole model, which also has the output layer.
  shown_past_context: That is a longer text than the model is made to read.
  window_counts: >-
    That counts the whole square. Some of its blocks look at no more than {{ r.shown.window | count }} tokens, and with
    that window attention is {{ r.shown.windowed_of_model | percent }} of the whole model.
  window_idle: >-
    Some of its blocks look at no more than {{ r.shown.window | count }} tokens. For longer texts than that, the whole
    square overstates their work. [Shapes in full](#shapes-in-full) gives both counts.
  no_attention: In {{ m.name }}, no attention was seen, so it has no share.
  no_crossing: The costs do not grow exactly with $T$ and $T^2$, so no crossing point is given.
  overtakes: >-
    Counting the whole square, attention in the whole model overtakes the weights at {{ r.overtakes_at | count }} tokens.
  within_context: That is within the {{ r.context | count }} that the model is made to read.
  past_context: That is not within the {{ r.context | count }} that the model is made to read.
  other_products: Convolutions or recurrent layers multiply too. They are listed apart, as neither weights nor attention.
  unknown_operations: >-
    The model runs {{ r.unknown_operations | map("code") | listed }}, which multiplies in a way that we have no rule for.
    **Its FLOPs are missing from these totals.**

cases:
  ahead: In {{ m.name }}, the target leads in {{ r.ahead | count }} of {{ r.measured | plural("case") }}.
  clearly_ahead: >-
    The mean lead is {{ r.lead | fixed }}, with a standard error of {{ r.lead_error | fixed }}: above 0 by more than the
    choice of cases would explain.
  clearly_behind: >-
    The mean lead is {{ r.lead | fixed }}, with a standard error of {{ r.lead_error | fixed }}: below 0 by more than the
    choice of cases would explain.
  unclear: >-
    The mean lead is {{ r.lead | fixed }}, with a standard error of {{ r.lead_error | fixed }}. These cases cannot tell
    that from no lead at all.
  conditions: >-
    A condition is called above or below only where chance would take it that far less than one time in twenty. So
    among many conditions, a few can be called so by chance.
  in_pieces: >-
    In {{ r.in_pieces | plural("case") }}, an answer is several tokens, so **the lead is that of its first piece**.
  after_space: In {{ r.after_space | plural("case") }}, **an answer's first piece is only white space**.
  unevenly_spaced: >-
    In {{ r.unevenly_spaced | plural("case") }}, **only one answer has a space before it**, so the other is scored as the
    rest of a word.
  mixed: >-
    **The mean mixes two kinds of lead.** {{ r.without_rival | plural("case has", "cases have") }} no rival, and a lead
    over the average token is usually far larger than one over a rival.
  accuracy: >-
    Over all their pieces, the target is likelier than the rival in {{ r.accuracy | percent }} of
    {{ r.judged | plural("case") }}.
  moved: >-
    In {{ r.moved | plural("case") }}, the end of the prompt joins an answer in one token, and so is measured as part of
    the answers.
  bos_missing: >-
    This tokenizer has no [BOS](term:) token, so {{ r.bos_missing | plural("case that asks", "cases that ask") }} for one
    ran without it.
  different: >-
    **In {{ r.different | plural("case") }} the shares do not add up**, by more than rounding can explain.

patch:
  twin_ahead: >-
    **The target leads by more after the twin than after the prompt**, so here to restore is to lower the lead.
  arrives: >-
    In {{ m.name }}, the last position alone restores over half from block {{ r.arrives.block }} on. Patched before that
    block it restores {{ r.arrives.restored | fixed }}, and one block earlier {{ r.arrives.before | fixed }}.
  from_the_start: In {{ m.name }}, the last position alone restores over half from the very first block.
  never_arrives: >-
    In {{ m.name }}, the last position alone restores no more than half even before the last block.
  checked: &controls >-
    As a check, patching the whole stream restores {{ r.whole_stream | fixed }}, and patching from the twin itself
    {{ r.from_twin | abs | fixed }}, as they should to within rounding.
  unsound: &failed_controls >-
    **The checks failed, so nothing can be read from these patches.** The whole stream should restore all, and restores
    {{ r.whole_stream | digits(4) }}. The twin itself should restore nothing, and restores {{ r.from_twin | digits(4) }}.

patch.by_head:
  largest: >-
    In {{ m.name }}, head {{ r.clear[0].block }}.{{ r.clear[0].head }} moves the lead most: it restores
    {{ r.clear[0].restored | fixed }}, and its share is {{ r.clear[0].share | fixed }}.
  also_by_share: The heads that restore most are all among the five with the largest shares.
  not_by_share: >-
    **The shares alone would miss head {{ r.unseen[0].block }}.{{ r.unseen[0].head }}.** It restores
    {{ r.unseen[0].restored | fixed }}, yet its share of {{ r.unseen[0].share | fixed }} is not among the five largest.
  none_clear: In {{ m.name }}, no single head restores more than a slight part, or than rounding could give.
  no_heads: "{{ m.name }} has no heads that could be patched. The CSV has what each block's mixer restores."

patch_cases:
  largest: >-
    In {{ m.name }}, the mean lead is {{ r.lead | fixed }} after the prompts and {{ r.twin_lead | fixed }} after their twins.
    The heads that move it most are {% for head in r.largest[:3] %}{{ head.block }}.{{ head.head }}
    ({{ head.restored | fixed }}){{ "." if loop.last else " and " if loop.revindex == 2 else ", " }}{% endfor %}
  left_out: >-
    **Some cases are left out**: {% for group in r.left_out %}{{ group.count | plural("case") }}
    ({{ group.reason }}){{ "." if loop.last else "; " }}{% endfor %}
  checked: *controls
  unsound: *failed_controls

surprise:
  mean: In {{ m.name }}, the mean loss on these {{ r.tokens | plural("token") }} is {{ r.loss | fixed }}.
  ends: >-
    It is highest on {{ r.highest.token | token }} at position {{ r.highest.position }}, {{ r.highest.loss | fixed }}, and
    lowest on {{ r.lowest.token | token }} at position {{ r.lowest.position }}, {{ r.lowest.loss | digits(2) }}.
  text_cut: The text is cut short, to fit this model's context.

ablate:
  unlike_share: >-
    **A share is not a cause.** In {{ m.name }}, head {{ r.furthest.head }} has a share of
    {{ r.furthest.share | fixed }}, and without it the lead changes by {{ r.furthest.lead_change | fixed }}.
  like_share: In {{ m.name }}, the lead moves by about each head's share, or by no more than rounding could hide.
  interact: >-
    Together they change the lead by {{ r.together.lead_change | fixed }}, while their changes one at a time add up to
    {{ r.apart | fixed }}. So what one head does depends on the others.
  lead_rises: Not every head helps this answer. The lead rises without {{ r.raising | listed(5) }}.
  loss_falls: On this one text, the loss is lower without {{ r.lowering | listed(5) }}.

copying:
  copies: >-
    {{ m.name }} copies. Its mean loss falls from {{ r.first_loss | fixed }} on the first run to
    {{ r.second_loss | fixed }} on the second.
  copies_a_little: >-
    In {{ m.name }}, the mean loss falls from {{ r.first_loss | fixed }} to {{ r.second_loss | fixed }}: by more than chance,
    but by less than half.
  no_gain: >-
    {{ m.name }} does not clearly gain from the repeat: its mean loss is {{ r.first_loss | fixed }} on the first run, and
    {{ r.second_loss | fixed }} on the second.
  induction: >-
    {{ r.induction_heads | plural("head gives", "heads give") }} over half of the attention to the token after the earlier
    copy. Head {{ r.best.induction.block }}.{{ r.best.induction.head }} gives most,
    {{ r.best.induction.induction | percent }}.
  no_induction: >-
    No head gives half of its attention to the token after the earlier copy. The most is
    {{ r.best.induction.induction | percent }}.
  previous: >-
    Head {{ r.best.previous.block }}.{{ r.best.previous.head }} gives {{ r.best.previous.previous | percent }} of its
    attention to the token just before. Such a head can tell each position which token it follows.
  no_attention: This model has no attention, so it has no induction heads.
  unread: "**The attention of some blocks could not be read**: {{ r.unread_blocks | listed(6) }}."

# For each number that a series tracks.
tracked:
  one_value: is {{ r.last.value }} at {{ r.last.revision | code }}, and has no other value.
  constant: stays at {{ r.last.value }}.
  moved: >-
    {{ "went" if r.direction == "level" else r.direction }} from {{ r.first.value }} at {{ r.first.revision | code }} to
    {{ r.last.value }} at {{ r.last.revision | code }}. It moved most between {{ r.largest_move.start | code }} and
    {{ r.largest_move.end | code }}, by {{ r.largest_move.change }}.
  went_back: >-
    It went back {{ r.went_back | plural("time") }}, furthest between {{ r.largest_move_back.start | code }} and
    {{ r.largest_move_back.end | code }}, by {{ r.largest_move_back.change }}.
  never_back: From one revision to the next it never went back.

# For each comparison, in the overview.
comparison:
  faulty: 'It is faulty: {{ r.faults[0].summary }}{{ ", and more is wrong" if r.faults[1:] else "" }}.'
  unchecked: "It was not checked for faults: {{ r.unchecked }}."
  changed: It has changed, and no fault was found.
  quantised: It is the same model, stored in fewer bits.
  rounding: It is the same model, but for rounding or a rewrite that keeps its function.
  identical: It is the same model.
  not_run: A runtime would also quantise {{ r.not_run | sum(start=[]) | unique | listed }}, and that was not run.
