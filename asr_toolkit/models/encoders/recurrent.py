"""ESPnet's recurrent encoders: `[vgg][b]{lstm,gru}[p]`."""

import torch
from torch import Tensor, nn

from asr_toolkit.models.batch import Encoded
from asr_toolkit.models.encoders.settings import RecurrentSettings
from asr_toolkit.models.encoders.vgg import Vgg
from asr_toolkit.models.lengths import strided_lengths


def _reverse_each(sequences: Tensor, lengths: Tensor) -> Tensor:
    """Reverse each column of (frames, batch, width) within its own length."""
    frames, batch, _ = sequences.shape
    time = torch.arange(frames, device=lengths.device)[:, None]
    source = torch.where(time < lengths, lengths - 1 - time, time)
    rows = (source * batch + torch.arange(batch, device=lengths.device)).flatten()
    rows = rows.to(sequences.device, non_blocking=True)
    return sequences.flatten(0, 1).index_select(0, rows).view_as(sequences)


class RecurrentLayer(nn.Module):
    """One layer, in one or both directions.

    Each direction is a plain padded RNN whose padding comes last, where it changes nothing. That
    is exact, and avoids packed sequences, whose backward pass is quadratic in length on a CPU.
    """

    def __init__(self, inputs: int, settings: RecurrentSettings) -> None:
        super().__init__()
        kind = nn.LSTM if "lstm" in settings.etype else nn.GRU
        bidirectional = settings.etype.removeprefix("vgg").startswith("b")
        width = settings.eunits * (2 if bidirectional else 1)
        projects = settings.projects_each_layer
        self.norm = nn.LayerNorm(inputs) if settings.layer_norm else nn.Identity()
        self.ahead = kind(inputs, settings.eunits)
        self.back = kind(inputs, settings.eunits) if bidirectional else None
        self.projection = nn.Linear(width, settings.eprojs) if projects else nn.Identity()
        self.output_size = settings.eprojs if projects else width

    def forward(self, sequences: Tensor, lengths: Tensor, stride: int) -> Tensor:
        """(frames, batch, width) in and out."""
        return self.projection(self._states(self.norm(sequences), lengths)[::stride])

    def _states(self, sequences: Tensor, lengths: Tensor) -> Tensor:
        states = self.ahead(sequences)[0]
        if self.back is None:
            return states
        backward = self.back(_reverse_each(sequences, lengths))[0]
        return torch.cat([states, _reverse_each(backward, lengths)], dim=2)


class RecurrentEncoder(nn.Module):
    def __init__(self, bins: int, settings: RecurrentSettings) -> None:
        super().__init__()
        self.settings, self.output_size = settings, settings.eprojs
        self.vgg = Vgg(bins, settings.vgg_channels) if settings.has_vgg else None
        width = self.vgg.output_size if self.vgg else bins
        self.layers = nn.ModuleList()
        for _ in range(settings.elayers):
            layer = RecurrentLayer(width, settings)
            self.layers.append(layer)
            width = layer.output_size
        self.dropout = nn.Dropout(settings.dropout_rate)
        self.norm = nn.LayerNorm(width) if settings.layer_norm else nn.Identity()
        self.projection: nn.Module = nn.Identity()
        if not settings.projects_each_layer:
            self.projection = nn.Sequential(nn.Linear(width, settings.eprojs), nn.Tanh())

    def forward(
        self, features: Tensor, lengths: Tensor, early: list[Encoded] | None = None
    ) -> Encoded:
        """From (batch, frames, bins) to (batch, encoder frames, eprojs), and the new lengths."""
        if self.vgg is not None:
            features, lengths = self.vgg(features, lengths)
        sequences = features.transpose(0, 1).contiguous()
        for layer, stride in zip(self.layers, self.settings.layer_strides, strict=True):
            output = layer(sequences, lengths, stride)
            if layer is not self.layers[-1]:
                output = self.dropout(output)
                output = output.tanh() if self.settings.projects_each_layer else output
            if self.settings.residual and output.size(2) == sequences.size(2):
                output = output + sequences[::stride]
            sequences, lengths = output, strided_lengths(lengths, stride)
            if early is not None and layer is self.layers[0]:
                early.append(self._projected(sequences, lengths))
        return self._projected(sequences, lengths)

    def _projected(self, sequences: Tensor, lengths: Tensor) -> Encoded:
        return self.projection(self.norm(sequences)).transpose(0, 1).contiguous(), lengths
