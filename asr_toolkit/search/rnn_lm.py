"""The recurrent language model, one step at a time."""

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.models.lm import LmState, RnnLm
from asr_toolkit.models.lm_file import LmFile
from asr_toolkit.search.language import State

_SAMPLED_CONTEXTS = 64


class RnnPredictor:
    """On the recognizer's own dictionary. A state's parts are (hypotheses, layers, units)."""

    def __init__(self, model: RnnLm) -> None:
        self.model = model

    def start(self) -> State:
        return self._step(np.array([self.model.eos]), None)

    def read(self, state: State, tokens: np.ndarray) -> State:
        return self._step(tokens, tuple(part.transpose(0, 1).contiguous() for part in state))

    def next_scores(self, state: State) -> Tensor:
        return self.model.predict(state[0][:, -1])

    def most_gain(self, steps: int) -> float:
        return 0.0

    def _step(self, tokens: np.ndarray, state: LmState | None) -> State:
        _, state = self.model.read(torch.as_tensor(tokens, device=self.model.device)[None], state)
        return tuple(part.transpose(0, 1) for part in state)


class RnnWords:
    """On words of its own. A state ends with its softmax's log total, so one word is cheap."""

    def __init__(self, lm: LmFile) -> None:
        assert lm.tokenizer.unknown_id is not None
        self.steps, self.output = RnnPredictor(lm.model), lm.model.output
        self.words, self.unknown, self.end = (
            lm.tokenizer.tokens,
            lm.tokenizer.unknown_id,
            lm.model.eos,
        )

    def start(self) -> State:
        return self._with_total(self.steps.start())

    def read(self, state: State, words: np.ndarray) -> State:
        return self._with_total(self.steps.read(state[:-1], words))

    def scores(self, state: State, words: np.ndarray) -> np.ndarray:
        logits = (state[0][:, -1] * self.output.weight[words]).sum(1) + self.output.bias[words]
        return _array(logits - state[-1])

    def table(self, state: State, words: np.ndarray) -> np.ndarray:
        logits = state[0][:, -1] @ self.output.weight[words].t() + self.output.bias[words]
        return _array(logits - state[-1][:, None])

    @torch.inference_mode()
    def unigrams(self) -> np.ndarray:
        """The network has no counts, so this is its mean prediction early in a sentence."""
        start = self.steps.start()
        first = self.steps.next_scores(start)
        likely = first[0].topk(min(_SAMPLED_CONTEXTS, len(self.words))).indices.cpu().numpy()
        starts = tuple(part.expand(len(likely), -1, -1) for part in start)
        second = self.steps.next_scores(self.steps.read(starts, likely))
        return _array(torch.cat([first, second]).double().exp().mean(0).log())

    def _with_total(self, state: State) -> State:
        return (*state, self.output(state[0][:, -1]).logsumexp(1))


def _array(scores: Tensor) -> np.ndarray:
    return scores.double().clamp(max=0).cpu().numpy()
