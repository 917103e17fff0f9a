"""Train a model of two blocks on data where copying pays, and save a checkpoint every 50 steps in ./run.

The first block is a short convolution, which can tell each position what the token before it was. The second is
attention. A token is one character.
"""

import random
import sys
from pydoc_data.topics import topics  # the manual that comes with Python, as a source of English

import torch
import transformers
from tokenizers import Tokenizer, decoders, models

STEPS = int(sys.argv[1]) if sys.argv[1:] else 2000
CHARACTERS = [chr(code) for code in range(32, 127)]
# Copying is quickest to learn in a short text, where attention has few places to try.
LENGTHS = [16, 16, 16, 32, 64, 200]
TOKENS_IN_BATCH = 1200

torch.set_num_threads(1)
transformers.set_seed(0)

tokenizer = Tokenizer(models.BPE({character: number for number, character in enumerate(CHARACTERS)}, merges=[]))
tokenizer.decoder = decoders.Fuse()
prose = torch.tensor(tokenizer.encode(" ".join(" ".join(topics.values()).split())).ids)


def batch(_: object) -> dict[str, torch.Tensor]:
    """Runs of random tokens, repeated. They vary in length, so looking a fixed distance back does not pay."""
    length = random.choice(LENGTHS)
    rows, places = TOKENS_IN_BATCH // length, torch.arange(length)
    runs = torch.randint(max(length // 8, 3), length * 11 // 20 + 1, (rows, 1))
    ids = torch.randint(len(CHARACTERS), (rows, length)).gather(1, places % runs)
    ids[::6] = prose[torch.randint(len(prose) - length, (len(ids[::6]), 1)) + places]  # every sixth row is prose
    return {"input_ids": ids, "labels": ids}


config = transformers.Lfm2Config(
    vocab_size=len(CHARACTERS),
    hidden_size=64,
    intermediate_size=64,
    block_auto_adjust_ff_dim=False,
    num_hidden_layers=2,
    layer_types=["conv", "full_attention"],
    num_attention_heads=4,
    num_key_value_heads=4,
    max_position_embeddings=max(LENGTHS),
    initializer_range=0.1,
    tie_word_embeddings=False,
    pad_token_id=None,
)
arguments = transformers.TrainingArguments(
    "run",
    max_steps=STEPS,
    per_device_train_batch_size=1,  # of calls to `batch`
    learning_rate=3e-3,
    lr_scheduler_type="constant",
    adam_beta2=0.95,
    logging_steps=25,
    save_steps=50,
    save_only_model=True,
    remove_unused_columns=False,
    use_cpu=True,
    report_to="none",
)
transformers.Trainer(
    transformers.Lfm2ForCausalLM(config),
    arguments,
    train_dataset=range(STEPS),
    data_collator=batch,
    processing_class=transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer),
).train()
