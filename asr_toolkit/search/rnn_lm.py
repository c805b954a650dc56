"""The recurrent language model, one step at a time."""

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.token_rnn import Step, top_output
from asr_toolkit.search.language import State
from asr_toolkit.storage.lm_file import LmFile

_SAMPLED_CONTEXTS = 64


class RnnPredictor:
    """On the recognizer's own dictionary. A state is the cells' `Layers`."""

    def __init__(self, model: RnnLm) -> None:
        self.model = model
        self._steps: dict[torch.device, Step] = {}  # the model may move after this

    def start(self) -> State:
        zeros = self.model.zero_layers(1)
        return self.read(zeros, np.array([0]), np.array([self.model.eos]))

    @torch.no_grad()
    def read(self, state: State, parents: np.ndarray, tokens: np.ndarray) -> State:
        if (device := self.model.device) not in self._steps:
            self._steps[device] = self.model.stepper()
        rows, ids = (torch.as_tensor(numbers, device=device) for numbers in (parents, tokens))
        return self._steps[device](state, rows, ids)

    def next_scores(self, state: State) -> Tensor:
        return self.model.predict(top_output(state))

    def most_gain(self, steps: int) -> float:
        return 0.0


class RnnWords:
    """On words of its own. A state starts with its softmax's log total, so one word is cheap."""

    def __init__(self, lm: LmFile) -> None:
        assert lm.tokenizer.unknown_id is not None
        self.model, self.steps, self.end = lm.model, RnnPredictor(lm.model), lm.model.eos
        self.words, self.unknown = lm.tokenizer.tokens, lm.tokenizer.unknown_id

    def start(self) -> State:
        return self._with_total(self.steps.start())

    def read(self, state: State, words: np.ndarray) -> State:
        return self._with_total(self.steps.read(state[1:], np.arange(len(words)), words))

    def scores(self, state: State, words: np.ndarray) -> np.ndarray:
        return self.table(state, words[:, None])[:, 0]

    def table(self, state: State, words: np.ndarray) -> np.ndarray:
        tokens = torch.as_tensor(words, device=self.model.device)
        return _array(self.model.logits_of(top_output(state), tokens) - state[0][:, None])

    @torch.inference_mode()
    def unigrams(self) -> np.ndarray:
        """The network has no counts, so this is its mean prediction early in a sentence."""
        start = self.steps.start()
        first = self.steps.next_scores(start)
        likely = first[0].topk(min(_SAMPLED_CONTEXTS, len(self.words))).indices.cpu().numpy()
        second = self.steps.next_scores(self.steps.read(start, np.zeros_like(likely), likely))
        return _array(torch.cat([first, second]).double().exp().mean(0).log())

    def _with_total(self, state: State) -> State:
        return (self.model.output(top_output(state)).logsumexp(1), *state)


def _array(scores: Tensor) -> np.ndarray:
    return scores.double().clamp(max=0).cpu().numpy()
