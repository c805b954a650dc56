"""A language model's training and validation text, as the trainer takes them. No torch."""

import argparse

import numpy as np

from asr_toolkit.batching.plan import make_batches
from asr_toolkit.batching.sentences import Text, commonest_words, index_texts
from asr_toolkit.batching.settings import BatchSettings
from asr_toolkit.errors import UserError
from asr_toolkit.options import settings_from
from asr_toolkit.text.normalize_settings import NormalizeSettings
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.training.data import DataSet, TrainingData


def open_text(arguments: argparse.Namespace, batching: BatchSettings) -> TrainingData:
    train, valid = (_texts(arguments, use) for use in ("train", "valid"))
    if bool(arguments.dict) == bool(arguments.vocabsize):
        raise UserError("give --dict for a model of its units, or --vocabsize for one of words.")
    if arguments.dict:
        tokenizer = Tokenizer.load(arguments.dict)
    else:
        tokenizer = commonest_words(train, arguments.vocabsize)
    sets, nothing = [], np.zeros(0)
    for texts in (train, valid):
        index = index_texts(texts, tokenizer, arguments.outdir)
        batches = make_batches(index.frames, index.label_counts, 0, len(tokenizer.tokens), batching)
        sets.append(DataSet(index, batches, index.frames, left_out=np.zeros(0, int)))
    return TrainingData(sets[0], sets[1], tokenizer, None, nothing, nothing)


def _texts(arguments: argparse.Namespace, use: str) -> list[Text]:
    values = vars(arguments)
    form = settings_from(NormalizeSettings, values)
    texts = [Text(path, form) for path in values[f"{use}_text"] or ()]
    if labels := values[f"{use}_label"]:
        texts.append(Text(labels, form, is_tokenized=True))
    if not texts:
        raise UserError(f"training needs --{use}-text. See `asrtk lm-train --help`.")
    return texts
