"""ESPnet's recurrent decoder with attention."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import distinct_in_rows, row_numbers
from asr_toolkit.models.heads.attention import make_attention
from asr_toolkit.models.heads.attention.base import AttentionState, Memory
from asr_toolkit.models.heads.decoder import Decoder
from asr_toolkit.models.heads.settings import AttentionSettings
from asr_toolkit.models.token_rnn import Layers, Step, TokenRnn, as_parts, as_torch_state

Cells = Iterable[Callable[[Tensor, Any], Any]]  # each is called as torch's are
Parts = list[tuple[Tensor, ...]]  # each layer's output, and an LSTM's cell


class _State(NamedTuple):
    step_layers: Step
    memory: Memory
    attended: AttentionState  # (utterances, parents, ...)
    places: Tensor  # (utterances, beam): where in `attended` each hypothesis's parent is
    layers: Layers  # with a row for each place of the grid


class AttentionDecoder(Decoder, TokenRnn):
    def __init__(self, inputs: int, outputs: int, settings: AttentionSettings) -> None:
        super().__init__(outputs, settings)
        units, self.context_residual = settings.dunits, settings.context_residual
        self.cell_shape = settings.dtype, settings.dlayers, units
        cell = nn.LSTMCell if settings.dtype == "lstm" else nn.GRUCell
        self.embedding = nn.Embedding(outputs, units)
        self.attention = make_attention(inputs, settings)
        self.cells: Any = nn.ModuleList(
            cell(units if layer else units + inputs, units) for layer in range(settings.dlayers)
        )
        self.output = nn.Linear(units + inputs if self.context_residual else units, outputs)
        self.dropout = nn.Dropout(settings.dropout_rate_decoder)

    def forward(
        self, encoded: Tensor, lengths: Tensor, labels: Tensor, use_own_guess: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        memory, cells = self._prepare(encoded, lengths)
        attended = self.attention.start(memory, beam=1)
        parts = [layer.unbind(1) for layer in self.zero_layers(len(encoded))]
        signals, weights = list[Tensor](), []
        inputs = self.dropout(self.embedding(F.pad(labels, (1, 0), value=self.eos)))
        for position, embedded in enumerate(inputs.unbind(1)):
            if use_own_guess is not None and position > 0:
                guess = self.dropout(self.embedding(self.output(signals[-1].detach()).argmax(1)))
                embedded = torch.where(use_own_guess[:, position - 1, None], guess, embedded)
            contexts, attended = self.attention(
                memory, self.dropout(parts[0][0])[:, None], attended
            )
            context = contexts.squeeze(1)
            signal, parts = self._through(cells, torch.cat([embedded, context], dim=1), parts)
            signals.append(torch.cat([signal, context], dim=1) if self.context_residual else signal)
            weights.append(attended[0])
        return self.output(torch.stack(signals, dim=1)), weights

    def start(self, encoded: Tensor, lengths: Tensor, beam: int) -> _State:
        memory = self.attention.remember(encoded, lengths)
        places = torch.zeros(len(encoded), beam, dtype=torch.long, device=encoded.device)
        layers = self.zero_layers(places.numel())
        return _State(self.stepper(), memory, self.attention.start(memory, 1), places, layers)

    def step(self, state: _State, parents: Tensor, tokens: Tensor) -> tuple[Tensor, _State]:
        """Attention doesn't see the token that is being read, so it runs once for each parent."""
        rows, beam = row_numbers(parents), parents.size(1)
        distinct, places, counts = distinct_in_rows(parents, beam)
        sources, earlier = (beam * rows + distinct).flatten(), state.places.gather(1, distinct)
        context, attended = self.attention(
            replace(state.memory, places=counts.cpu()),
            state.layers[0][:, 0].index_select(0, sources).unflatten(0, distinct.shape),
            tuple(part[rows, earlier] for part in state.attended),
        )
        # The cells take a flat list of the parents, which needs no padding.
        real, followed = (distinct.size(1) * rows + places).flatten().unique(return_inverse=True)
        context = context.flatten(0, 1).index_select(0, real)
        layers = tuple(layer.index_select(0, sources[real]) for layer in state.layers)
        layers = state.step_layers(layers, followed, tokens.flatten(), context)
        signal = layers[-1][:, 0]
        if self.context_residual:
            signal = torch.cat([signal, context.index_select(0, followed)], dim=1)
        logits = self.output(signal.contiguous().unflatten(0, tokens.shape))
        return logits, state._replace(attended=attended, places=places, layers=layers)

    def reorder(self, state: _State, rows: Tensor) -> _State:
        grid, attended = state.places.shape, super().reorder(state.attended, rows)
        layers = tuple(layer.unflatten(0, grid)[rows].flatten(0, 1) for layer in state.layers)
        memory = state.memory.keep(rows)
        return _State(state.step_layers, memory, attended, state.places[rows], layers)

    def step_layers(
        self, layers: Layers, parents: Tensor, tokens: Tensor, *contexts: Tensor
    ) -> Layers:
        signal = torch.cat([self.embedding(tokens), *(each[parents] for each in contexts)], dim=1)
        _, parts = self._through(self.cells, signal, [layer[parents].unbind(1) for layer in layers])
        return tuple(torch.stack(layer, dim=1) for layer in parts)

    def _prepare(self, encoded: Tensor, lengths: Tensor) -> tuple[Memory, Cells]:
        """What every step of teacher forcing uses."""
        return self.attention.remember(encoded, lengths), self.cells

    def _through(self, cells: Cells, signal: Tensor, before: Parts) -> tuple[Tensor, Parts]:
        after = []
        for cell, parts in zip(cells, before, strict=True):
            after.append(as_parts(cell(signal, as_torch_state(parts))))
            signal = self.dropout(after[-1][0])
        return signal, after
