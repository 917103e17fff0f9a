activation: What a neuron gives out, once its dot product has been through the bend.
attention: The part of a block in which each token takes a weighted mix of the tokens up to it, with weights that come from dot products.
batch: Several inputs, stacked so that they pass through the same matrices together.
bias: A stored number that is added after a dot product.
bit-identical: Equal in every binary digit, when the sum is done again in the model's own dtype. Another processor may add in another order, and only come within rounding.
block: One of the repeated stages of a model. It takes a vector for each token and gives back a reworked one.
BOS: A special token that some tokenizers put at the beginning of every text.
closeness: The cosine of the angle between two vectors, from −1 to 1. It is their dot product divided by both lengths.
column: One upright line of a matrix. In Python, column j is [row[j] for row in matrix].
context: The tokens before a token. A model's context is also the greatest number of tokens that it is made to read.
convolution: A short list of weights that is dotted with the numbers of the latest few tokens, at every position alike.
dot product: Multiply two vectors place by place, and add up the products.
dtype: The format of the numbers. float32 keeps about 7 digits, float16 about 3, and bfloat16 between 2 and 3.
embedding: The row of numbers that a token's id picks from the model's first table.
expert: One of several feed-forward parts in a block. A small matrix, the router, chooses a few of them for each token.
feed-forward part: The part of a block that works on each token alone, as a rule by widening its vector and narrowing it again.
flip: Reading a square matrix the wrong way round, with its rows as columns. No shape changes, so no error is raised.
FLOP: One multiplication or one addition. k, M, G, T and P stand for 10³, 10⁶, 10⁹, 10¹² and 10¹⁵ of them.
gate: In a feed-forward part, a second dot product for each neuron. It is bent, and then multiplies the first.
gradient descent: Moving every parameter a small step in the direction that lowers the loss.
head: One of several slices of the queries, keys and values, each with attention scores of its own.
key: The vector that a token offers to be matched against queries.
KL divergence: How far one set of probabilities is from another. It is 0 when they are the same.
lead: How far the target's score lies above the mean score of all tokens, or above a rival's.
length: How long a vector's arrow is. Square its numbers, add them up, and take the square root.
lens: Reading the residual stream part of the way through a model, with the last norm and the output layer.
loss: One number for how wrong a model is. For a token, it is minus the natural logarithm of the chance that the model gave it.
mask: What keeps a token from attending to later tokens, or to those outside its window.
matrix: A grid of numbers, which can be read as a stack of rows of equal size.
matrix multiplication: Taking the dot product of every row on the left with every column on the right.
mixer: The part of a block that brings in other tokens, by attention, a convolution or a scan.
multiply-add: One multiplication, and the addition of its result to a total.
neuron: A dot product of an input with stored weights, plus a bias, passed through a fixed function.
norm: A step that divides a vector by its scale, which is how large its numbers typically are, and then multiplies each place by a stored gain.
output layer: The last matrix of a model. It has a row for each token, and gives the scores.
parameters: The numbers that training sets and a checkpoint stores.
perplexity: How many equally likely tokens a model is choosing among, on average, as it reads a text. Lower is better.
projection: A matrix applied to a vector to give a new vector, often of another size.
quantisation: Storing each weight as a code of a few bits. A run of weights along a row shares one scale, and a weight is read back, or dequantised, from its code and that scale.
query: The vector with which a token, in one head, asks what to look at.
rank: Where a token comes when all are sorted, by score or by closeness to some word. Rank 1 is the first.
residual stream: The running vector for one token. It starts as the embedding, and each block adds to it.
row: One of the vectors that a matrix or table is a stack of.
scores: One number for each token in the vocabulary, higher for those more likely to come next. Also called logits.
shape: The sizes of a tensor's sides, outermost first.
share: The dot product of what one part added to the residual stream with the direction that raises the lead.
softmax: Turns scores into probabilities, by raising e to each and dividing by the total.
superposition: Holding more features than there are dimensions, in directions that are nearly at right angles.
temperature: A number that every score is divided by before softmax. Below 1 it favours the top token, and above 1 it evens the chances out.
tensor: A block of numbers with any number of sides. A vector has one, and a matrix two.
tied: Said of an output layer that is the same table as the embedding.
token: A piece of text that a model treats as one unit, such as a word, a part of one, or a mark.
training: Showing a model a great deal of text, and nudging its parameters each time so that the true next token scores higher.
transpose: A matrix with its rows turned into columns.
value: The vector that a token hands over to those that attend to it.
vector: A list of numbers. It can be pictured as an arrow.
vocabulary: All the tokens that a model knows, each with an id.
weight: A parameter that an input is multiplied by.
weight matrix: A matrix of parameters, which a model multiplies its vectors by.
within rounding: No further from the float64 result than the model's dtype and the number of terms can explain.
ablation: Switching a part off, here by setting its output to zero, to see what changes.
induction head: A head that looks at the token after an earlier copy of the current one, which lets a model copy.
patching: Running one prompt with one activation taken from another prompt's run.
twin: A prompt of as many tokens as another, that should not give its target.
