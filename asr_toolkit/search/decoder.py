"""The attention decoder as a scorer."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from asr_toolkit.models.batch import log_softmax
from asr_toolkit.models.heads.decoder import Decoder
from asr_toolkit.search.cells import Layers, TokenGates, step_layers, top_output, zero_layers
from asr_toolkit.search.scorers import Scorer, distinct_in_rows, row_numbers


class DecoderScorer(Scorer):
    """Attention doesn't see the token that is being read, so it runs once for each parent."""

    def __init__(self, decoder: Decoder, encoded: Tensor, lengths: Tensor, beam: int) -> None:
        self.decoder = decoder
        self.weights = [list(cell.parameters()) for cell in decoder.cells]
        weight, _, bias, _ = self.weights[0]
        token_weight, self.context_weight = weight.tensor_split([decoder.settings.dunits], dim=1)
        self.token_gates = TokenGates(decoder.embedding, token_weight, bias)
        self.memory = decoder.attention.remember(encoded, lengths)
        self.attended = decoder.attention.start(self.memory, 1)  # (utterances, parents, ...)
        # Where in `attended` each hypothesis's parent is.
        self.places = torch.zeros(len(encoded), beam, dtype=torch.long, device=encoded.device)
        self.layers = zero_layers(self.weights, self.places.numel())
        self.advance(self.places, torch.full_like(self.places, decoder.eos))

    def next_scores(self) -> Tensor:
        return log_softmax(self.decoder.output(self.signal))

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        rows, beam = row_numbers(parents), parents.size(1)
        distinct, places, counts = distinct_in_rows(parents, beam)
        sources = beam * rows + distinct
        earlier = self.places.gather(1, distinct)
        state = tuple(part[rows, earlier] for part in self.attended)
        query = self.layers[0][:, 0].index_select(0, sources.flatten()).unflatten(0, sources.shape)
        memory = replace(self.memory, places=counts.cpu())
        context, self.attended = self.decoder.attention(memory, query, state)
        self.places = places

        # The cells take a flat list of the parents, which needs no padding.
        real, followed = (sources.size(1) * rows + places).flatten().unique(return_inverse=True)
        context = context.flatten(0, 1).index_select(0, real)
        layers = tuple(layer.index_select(0, sources.flatten()[real]) for layer in self.layers)
        self._read(layers, context, followed, tokens)

    def _read(self, layers: Layers, context: Tensor, parents: Tensor, tokens: Tensor) -> None:
        gates = self.token_gates(tokens.flatten())
        gates += F.linear(context, self.context_weight).index_select(0, parents)
        self.layers = step_layers(self.weights, layers, parents, gates)
        signal = top_output(self.layers)
        if self.decoder.settings.context_residual:
            signal = torch.cat([signal, context.index_select(0, parents)], dim=1)
        self.signal = signal.contiguous().unflatten(0, tokens.shape)

    def keep(self, rows: Tensor) -> None:
        grid = self.places.shape
        self.layers = tuple(layer.unflatten(0, grid)[rows].flatten(0, 1) for layer in self.layers)
        self.attended = tuple(part[rows] for part in self.attended)
        self.memory = self.memory.keep(rows)
        self.places, self.signal = self.places[rows], self.signal[rows]
