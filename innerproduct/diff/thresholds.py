"""Every threshold of a comparison, with its unit and its reason.

A gap is ‖b − a‖ / ‖b‖ of a tensor, or the same of an output. A share is a part of a count.
"""

# Rounding

# Gap. What a few float32 operations leave.
FLOAT32_NOISE = 2e-6
# Of a dtype's ε. A cast leaves a gap of about 0.2 ε.
CAST_GAP = 0.45
# Of ε times the largest value nearby. A merge or a fold rounds each value twice, by half an ε at most.
CAST_BOUND = 2
# In place of float32's ε, where a factor was fitted: the fit is no more exact than this.
FITTED_EPSILON = 1e-4
# Relative. Two settings or rope frequencies this near are one, since a GGUF file holds them in float32.
SAME_SETTING = 1e-5

# Quantising

# Values. Every format's groups are a multiple of this long, so such a run shares one scale.
RUN = 8
# Gaps. 8 bits move a matrix by more than the first, and bfloat16 by less. 1.5 bits move it by less than the second.
FINEST_GRID, COARSEST_GRID = 0.0025, 0.7
# Gap times 2^bits. GPTQ and AWQ leave about 2.
COMPENSATED_GAP = 5
# Share of a group's largest value. AWQ's search clips to no less than half.
CLIPPED_TO = 0.4
# Gap. 8-bit floats have 3 bits of mantissa, which leaves 0.027.
FLOAT8_GAP = 0.06
# Neighbours that rounding put out of order, for each pair that it made equal. To the nearest level there are none.
STRAY_INVERSIONS = 1e-5
# The same, where scales were fitted first, which leaves the order of near values to chance.
FITTED_INVERSIONS = 0.6
# The same, below which the order counts as kept but for damage, which can end in a group that is within its bound.
INVERSIONS_BESIDE_DAMAGE = 0.02
# Share of the squared error that a neighbour's level would have saved. Truncating or pruning leaves over 0.1.
NOT_NEAREST = 0.05
# Share of equal neighbours that became unequal, above which the reference was on a grid too.
ALSO_ROUNDED = 0.01
# The median error over its root mean square, within groups. Rounding gives 0.9, and clipping or one edit about 0.
ERROR_SPREAD = 0.1
# Pairs made equal, without which values that declare no format show no grid.
FEWEST_TIES = 3
# Where no format is declared, the bound is this many times the error that this share of the groups stay under.
# llama.cpp's types reach 2.2 times it.
INFERRED_BOUND, INFERRED_FROM = 2.7, 0.9
# A K-quant rounds its scales too, so a faint group errs by up to this share of what its loudest neighbour may.
NEIGHBOURS_SHARE, NEIGHBOURHOOD = 0.25, 256
# Times the bound, where a fitted factor stands between the reference and the quantiser.
FITTED_BOUND = 1.5
# Times the largest gap of the tensors that show a grid, which one too small to show it may have. Also for a row.
BESIDE_PEERS = 2
# Ratio of neighbouring singular values. Noise's lie closer together than this.
RANK_CLIFF = 1.6
# Share of the side of a matrix, above which a rank is not low.
LOW_RANK = 0.6
# Share of a squared change that its low-rank part must have: beside quantising, and alone.
RANK_BESIDE_ROUNDING, RANK_ALONE = 0.05, 0.7
# Of the median column's squared error, the share that one factor may explain. By chance it is under 1 / rows.
COLUMN_GAIN = 0.15

# Damage

# Values in the runs by which damage is looked for, which is the commonest group.
DAMAGE_RUN = 32
# Share of the runs. Past this, there is no rest of the tensor to say what is allowed.
MOST_DAMAGED = 0.5
# Error as a share of its run's largest value. Zeroed tiles, random bytes and a wrong scale give 1 or more.
DAMAGE_BESIDE_ROUNDING, DAMAGE_BESIDE_TRAINING = 0.3, 0.9
# Times the error that rounding allows.
FAR_OUTSIDE = 1.5
# Times the usual error of its rows, and of its columns, in at least this many runs. Training moves whole lines.
STANDS_OUT, FEWEST_RUNS = 8, 8
# Times the reference's size, or its largest value. Bits that are read as another type grow so, and training does not.
FAR_GROWN = 4
# Expected number of lines or runs that are zero by chance, above which zeros say nothing, as after pruning.
ZEROS_BY_CHANCE = 0.1
# Share of a vector's larger values that must be zero.
PARTLY_ZERO = 0.08

# Misplaced and lost values

# Quantising moves a matrix by about 0.2 and misplacing by 1 or more, so a right explanation at least halves the gap.
HALVED = 0.5
# Gap. A tensor or row this far from the reference's may be another one.
FAR = 0.4
# Of what the best so far leaves. A later detector, which is less simple, wins only below this.
CLEARLY_LESS = 0.7
# Correlation. Below it, values are unrelated.
UNRELATED = 0.35
# Share of the rows or columns. Training may redraw fewer, such as new tokens'.
LINES_LOST = 0.05
# Share of the far rows that are unrelated. Training leaves rows at every distance, and a bad copy good or lost ones.
LOST_AMONG_FAR = 0.7
# Share of a table's rows. Training scripts start fewer new tokens than this as copies of old ones.
COPIED_TOKENS = 0.02
# Share of the far rows that must each match another row, and the gap of a match in the sketch, which blurs it.
ROWS_MATCHED, SKETCH_GAP = 0.4, 0.65
# Share. So many of a set of rows, or of a block's matrices, speak for all of it.
MOST = 0.8
# Share of a block's matrices that hold another block's, for the rest of it to be taken along.
BLOCK_MOVED = 0.6
# Of the gap left in place. A real model's norms can lie within 3% of one another, and training moves them as far.
NEARER_VECTOR, NEARER_SHORT_VECTOR = 0.2, 0.02
# Relative. Moving values about keeps their norm, but for a cast.
SAME_NORM = 0.004
# Times the usual move of the other vectors, for one that looks unrelated to count.
VECTOR_STANDS_OUT = 4

# Offsets and factors

# Share of a squared change that its mean must have: in a matrix, which training never shifts, and in a vector.
MATRIX_SHIFTED, VECTOR_SHIFTED, VECTOR_CLEARLY_SHIFTED = 0.6, 0.9, 0.96
# Absolute. An optimiser's steps can move every gain by less than this.
TRAINED_OFFSET = 0.25
# Relative. Offsets and factors this near are one, and a factor nearer to 1 is not told from rounding.
SAME_VALUE, FAINTEST_FACTOR = 0.1, 0.02
# Standard errors that a fitted factor must lie from 1.
FIT_ERRORS = 6
# A factor's logarithm must pass these times the gap that it leaves, and times its square: rounding shrinks so.
SHRINKAGE = (0.3, 1.5)
# The gap that a factor leaves, over its logarithm, below which it is exact however near to 1.
EXACT_FACTOR = 0.05
# Weight decay scales too. A factor's logarithm is beyond it above the first, and the second times the gap it leaves.
DECAY_OF_MATRIX, DECAY_OF_VECTOR = (0.1, 2.5), (0.25, 5)
# Times the usual matrix's move, for one faint factor to count beside training.
MATRIX_STANDS_OUT = 3
# Share of a squared change that factors for rows or columns must explain, and times what they would by chance.
CHANNELS_EXPLAIN, BEYOND_CHANCE = 0.25, 3
# Ratio to the usual factor. Some fine-tuning learns one for each row, and stays within this.
LEARNT_FACTOR = 4 / 3
# A smaller factor leaves nothing to divide by, so the values come from the reference.
NO_FACTOR = 0.01

# The checkpoint as a whole

# Gaps of the usual matrix: training may have left nothing of some; a smaller model is no longer a cut one.
FAR_TRAINED, ANOTHER_MODEL = 0.3, 0.2
# Gaps of the nearest quarter of the matrices: the weights are unrelated; and they may be fresh.
LITTLE_LIKENESS, FRESH = 0.5, 0.9
# Share of the loss of blind guessing, above which a model predicts nothing.
PREDICTS_NOTHING = 0.9
# Share of the ids that stand for other tokens, above which two models cannot be run on the same ids.
OTHER_TOKENS = 0.1

# Outputs

# Gaps of a module's output that a rewrite may leave: in float32, and where a rounded vector is part of it.
REWRITE_GAP, REWRITE_CAST_GAP = 3e-4, 0.008
# The same in the scores, where it is far smaller than in the block that causes it.
REWRITE_GAP_IN_SCORES = 0.005
# Times the gap that a fit leaves in a matrix, which its output may then have.
FIT_IN_OUTPUT = 1.5
# Relative error of each gain that a fold changed: this, or so many times the gap that the fit leaves.
FOLD_ERROR, FOLD_ERROR_BY_GAP = 0.03, 4
# Times ε, and at least the second: how far scores worked out from the output layer may be from the model's own.
ROUNDING_OF_OUTPUT, SAME_SCORES = 4, 1e-4
# Rounding builds up from module to module. A gap this many times the largest before it is more than that.
JUMP = 8
# Nats. In float32 a KL below the first is noise, and equal weights never give one above the second.
KL_NOISE, KL_OF_EQUAL_WEIGHTS = 1e-6, 1e-5
# Standard errors of the paired difference in KL, for undoing a fault to have a measurable effect.
MEASURABLE = 3
# Nats. Above these, rounding and quantising are said to have a large effect.
LARGE_ROUNDING, LARGE_QUANTISING = 0.05, 0.5
# Times the usual move of the kind of matrix that moved most, for the largest to be mentioned.
WORTH_MENTION = 1.5
