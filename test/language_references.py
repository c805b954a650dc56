"""Small random language models, and slow scores of whole hypotheses to compare with.

A reference takes token ids, which end in the last id if the hypothesis has ended.
"""

import itertools
import math
import random

import torch

from asr_toolkit import accelerate
from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.text.tokenizer import Tokenizer

# Each has the tiny models' seven outputs.
CHARACTERS = Tokenizer(["<unk>", "<space>", "a", "b", "c"], "char")
SUBWORDS = Tokenizer(["▁", "▁a", "a", "b", "ab"])
WHOLE_WORDS = Tokenizer(["<unk>", "a", "ab", "ba", "cc"], "word")
WORDS = ["a", "b", "ab", "aba", "abab", "bb", "ba"]


def random_lm(tokenizer, seed=0, kind="lstm"):
    torch.manual_seed(seed)
    model = (
        accelerate(RnnLm(len(tokenizer.tokens), LmSettings(kind, layer=2, unit=5))).double().eval()
    )
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_()
    return LmFile(model, tokenizer)


def rnn_probability(lm):
    """A function from earlier words and the next one to its log probability."""
    ids = {word: number for number, word in enumerate(lm.tokenizer.tokens)} | {"</s>": lm.model.eos}

    def probability(history, word):
        tokens = torch.tensor([[ids[w]] for w in ("</s>", *history)])
        signals, _ = lm.model.rnn(lm.model.embedding(tokens))
        return float(lm.model.predict(signals)[-1, 0, ids[word]])

    return probability


def random_ngrams(words, order, seed=0):
    """Each n-gram's base-10 probability and back-off. As after pruning, suffixes may be missing."""
    rng = random.Random(seed)
    ngrams = last = [(word,) for word in ("<s>", "</s>", *words)]
    for _ in range(order - 1):
        longer = itertools.product([g for g in last if g[-1] != "</s>"], ("</s>", *words))
        last = [(*gram, word) for gram, word in longer if rng.random() < 0.4]
        ngrams = ngrams + last
    rng.shuffle(ngrams)
    return {
        gram: (-rng.randint(20, 90) / 32, rng.randint(-32, 4) / 32 * (len(gram) < order))
        for gram in ngrams
    }


def arpa_text(ngrams, order):
    sections = [[gram for gram in ngrams if len(gram) == n] for n in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in enumerate(sections, 1))]
    for n, grams in enumerate(sections, 1):
        lines += ["", f"\\{n}-grams:"]
        for gram in grams:
            probability, backoff = ngrams[gram]
            lines.append(f"{probability}\t{' '.join(gram)}" + f"\t{backoff}" * bool(backoff))
    return "\n".join([*lines, "", "\\end\\", ""])


def ngram_probability(ngrams):
    def backed_off(gram):
        if gram in ngrams:
            return ngrams[gram][0]
        return ngrams.get(gram[:-1], (0, 0))[1] + backed_off(gram[1:])

    return lambda history, word: math.log(10) * backed_off(("<s>", *history, word))


def _sentence(probability, words):
    return sum(probability(words[:place], word) for place, word in enumerate(words))


def _text(tokenizer, ids):
    """Its whole words, its unfinished word, and whether it has ended."""
    tokens = [tokenizer.tokens[token] for token in ids]
    gap = " " if tokenizer.unit == "word" else ""
    text = gap.join(tokens).replace("<space>", " ").replace("▁", " ").replace("<eos>", " ")
    whole, _, unfinished = text.rpartition(" ")
    return whole.split(), unfinished, "<eos>" in tokens


def token_reference(tokenizer, probability, known):
    others = [token for token in tokenizer.tokens[1:-1] if token not in known or token == "<unk>"]

    def score(ids):
        tokens = [tokenizer.tokens[token].replace("<eos>", "</s>") for token in ids]
        words = ["<unk>" if token in others else token for token in tokens]
        return _sentence(probability, words) - words.count("<unk>") * math.log(len(others) or 1)

    return score


def word_reference(tokenizer, probability, unigrams):
    """`unigrams` has the log probability of each word and of <unk>, for looking ahead."""
    alphabet = set("".join(tokenizer.tokens[1:-1]).replace("<space>", "▁"))
    letter, known = -math.log(len(alphabet)), unigrams.keys() - {"<unk>"}

    def score(ids):
        words, unfinished, ended = _text(tokenizer, ids)
        listed = [word if word in known else "<unk>" for word in words]
        total = _sentence(probability, listed + ["</s>"] * ended)
        total += sum(letter * (len(word) + 1) for word in words if word not in known)
        if not unfinished:
            return total
        if mass := sum(math.exp(unigrams[w]) for w in known if w.startswith(unfinished)):
            return total + min(0, math.log(mass))
        return total + unigrams["<unk>"] + letter * len(unfinished)

    return score


def hotword_reference(tokenizer, phrases):
    def score(ids):
        words, unfinished, ended = _text(tokenizer, ids)
        tails = [words[start:] for start in range(len(words) + 1)]
        total, advance = 0, 0
        for phrase, tail in itertools.product(set(phrases), tails):
            size, begun = len(phrase.split()), " ".join([*tail, unfinished])
            total += size * (tail[:size] == phrase.split())
            if phrase.startswith(begun) and not ended:
                advance = max(advance, size * len(begun) / len(phrase))
        return total + advance

    return score
