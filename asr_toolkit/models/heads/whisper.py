"""Whisper's decoder. Our id of a text token is its own plus 1, and the prompt stays in here.

The layers are transformers'. They are run here, so that a beam shares its frames' keys and values.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from asr_toolkit.errors import UserError
from asr_toolkit.models.batch import padding_mask, row_numbers
from asr_toolkit.models.heads.decoder import Decoder
from asr_toolkit.models.heads.settings import WhisperDecoderSettings
from asr_toolkit.models.transformers_modules import build_module

_BLANK_LOGIT = -100.0  # far below any of its own, and finite for label smoothing

Pairs = list[tuple[Tensor, Tensor]]  # each layer's keys and values


class _State(NamedTuple):
    memory: Pairs  # of the encoder's frames: (utterances, heads, frames, width)
    real: Tensor  # (utterances, 1, 1, frames): those that may be attended to
    past: Pairs  # of the tokens so far: (utterances, beam, heads, tokens, width)


class WhisperDecoder(Decoder):
    is_published = attends_throughout = may_invent = True
    suppressed: Tensor  # (2, outputs): what a search may not write first, and later

    def __init__(self, outputs: int, settings: WhisperDecoderSettings) -> None:
        super().__init__(outputs, settings)
        self.settings, self.network = settings, build_module(settings.config, "Decoder")
        config, generation = self.network.config, settings.config["generation"]
        self._first, self._last = (
            config.decoder_start_token_id,
            generation["no_timestamps_token_id"],
        )
        self._prompt_length = 4 if settings.languages else 2
        self.most_tokens: int = config.max_target_positions - self._prompt_length
        layers, heads = config.decoder_layers, config.decoder_attention_heads
        upper_half = [(n, head) for n in range(layers // 2, layers) for head in range(heads)]
        self._alignment_heads = generation.get("alignment_heads") or upper_half
        suppressed = torch.zeros(2, outputs, dtype=torch.bool)
        for rows, name in (
            (suppressed, "suppress_tokens"),
            (suppressed[:1], "begin_suppress_tokens"),
        ):
            rows[:, [token + 1 for token in generation.get(name) or () if token < self.eos]] = True
        self.register_buffer("suppressed", suppressed, persistent=False)

    def forward(
        self, encoded: Tensor, lengths: Tensor, labels: Tensor, use_own_guess: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """All tokens at once. Outside training, with the mean weights of the alignment heads."""
        if labels.size(1) > self.most_tokens:
            raise UserError(
                f"Whisper takes {self.most_tokens} tokens at once, and a clip has "
                f"{labels.size(1)}. Use shorter clips, or a lower --max-piece."
            )
        if use_own_guess is not None:
            return super().forward(encoded, lengths, labels, use_own_guess)
        state = self.start(encoded, lengths, 1)
        tokens = self._own_ids(F.pad(labels, (1, 0), value=self.eos))
        hidden, _, queries = self._read(state, tokens[:, None])
        weights = [] if self.training else [self._alignment(state, queries, lengths)]
        return self._logits(hidden[:, 0]), weights

    def start(self, encoded: Tensor, lengths: Tensor, beam: int) -> _State:
        """After all of the prompt but its last token, for which our start stands."""
        state, logits = self._opening(encoded, lengths)
        past = state.past
        if languages := self.settings.languages:
            named = languages.get(self.settings.prompt_language)
            choices = torch.tensor(
                [named] if named else [*languages.values()], device=logits.device
            )
            task = self.settings.config["generation"]["task_to_id"]["transcribe"]
            prompt = F.pad(choices[logits[:, choices].argmax(1)][:, None, None], (0, 1), value=task)
            past = self._read(state, prompt)[1]
        size = (-1, beam, -1, -1, -1)
        return state._replace(
            past=[(keys.expand(size), values.expand(size)) for keys, values in past]
        )

    def step(self, state: _State, parents: Tensor, tokens: Tensor) -> tuple[Tensor, _State]:
        is_first = state.past[0][0].size(3) < self._prompt_length
        if parents.size(1) > 1:
            places = row_numbers(parents), parents
            state = state._replace(past=[(k[places], v[places]) for k, v in state.past])
        hidden, past, _ = self._read(state, self._own_ids(tokens)[:, :, None])
        logits = self._logits(hidden[:, :, 0])
        if not self.training:
            logits.masked_fill_(self.suppressed[int(not is_first)], -torch.inf)
        return logits, state._replace(past=past)

    def reorder(self, state: _State, rows: Tensor) -> _State:
        memory, past = (
            [(k[rows], v[rows]) for k, v in part] for part in (state.memory, state.past)
        )
        return _State(memory, state.real[rows], past)

    def no_speech(self, encoded: Tensor, lengths: Tensor) -> Tensor:
        """The token for that comes just before the one for no timestamps."""
        return self._opening(encoded, lengths)[1].float().softmax(1)[:, self._last - 1]

    def _opening(self, encoded: Tensor, lengths: Tensor) -> tuple[_State, Tensor]:
        """The state after the prompt's first token, and the logits of all of Whisper's own ids."""
        memory = [_keys_and_values(layer.encoder_attn, encoded) for layer in self.network.layers]
        real = ~padding_mask(lengths, encoded.size(1), encoded.device)[:, None, None]
        state = _State(memory, real | (not self.settings.real_lengths), [])
        hidden, past, _ = self._read(state, real.new_ones(len(real), 1, 1) * self._first)
        logits = F.linear(hidden[:, 0, 0], self.network.embed_tokens.weight)
        return state._replace(past=past), logits

    def _own_ids(self, tokens: Tensor) -> Tensor:
        return (tokens - 1).clamp(min=0).masked_fill(tokens == self.eos, self._last)

    def _logits(self, hidden: Tensor) -> Tensor:
        logits = F.linear(hidden, self.network.embed_tokens.weight[: self.eos])
        return F.pad(logits, (1, 0), value=_BLANK_LOGIT)

    def _read(self, state: _State, tokens: Tensor) -> tuple[Tensor, Pairs, list[Tensor]]:
        """For (utterances, beam, tokens): outputs, the new past, and each layer's cross queries."""
        network, (_, beam, count) = self.network, tokens.shape
        done = state.past[0][0].size(3) if state.past else 0
        places = torch.arange(done + count, device=tokens.device)
        earlier = places <= places[done:, None]
        # Scoring a finished hypothesis steps past its end, and nothing reads that output.
        positions = places[done:].clamp(max=network.max_target_positions - 1)
        hidden = network.embed_tokens(tokens) + network.embed_positions.weight[positions]
        past, asked = [], []
        for number, layer in enumerate(network.layers):
            own, cross = layer.self_attn, layer.encoder_attn
            signal = layer.self_attn_layer_norm(hidden)
            keys, values = _keys_and_values(own, signal)
            if state.past:
                keys = torch.cat([state.past[number][0], keys], 3)
                values = torch.cat([state.past[number][1], values], 3)
            past.append((keys, values))
            queries = _by_head(own, own.q_proj(signal))
            flat = (part.flatten(0, 1) for part in (queries, keys, values))
            hidden = hidden + _attend(own, *flat, earlier).view_as(hidden)
            # A beam's hypotheses are so many more queries of their utterance's frames.
            signal = layer.encoder_attn_layer_norm(hidden).flatten(1, 2)
            asked.append(_by_head(cross, cross.q_proj(signal)))
            context = _attend(cross, asked[-1], *state.memory[number], state.real)
            hidden = hidden + context.unflatten(1, (beam, count))
            signal = layer.final_layer_norm(hidden)
            hidden = hidden + layer.fc2(layer.activation_fn(layer.fc1(signal)))
        return network.layer_norm(hidden), past, asked

    def _alignment(self, state: _State, queries: list[Tensor], lengths: Tensor) -> Tensor:
        """(utterances, tokens, frames), over the real frames alone."""
        padding = padding_mask(lengths, state.real.size(3), state.real.device)[:, None]
        total: Any = 0
        for layer, head in self._alignment_heads:
            keys = state.memory[layer][0][:, head]
            energies = queries[layer][:, head] @ keys.mT * keys.size(2) ** -0.5
            total = total + energies.masked_fill(padding, -torch.inf).softmax(2)
        return total / len(self._alignment_heads)


def _by_head(attention: Any, signal: Tensor) -> Tensor:
    """From (..., steps, channels) to (..., heads, steps, width)."""
    return signal.unflatten(-1, (attention.num_heads, -1)).transpose(-2, -3)


def _keys_and_values(attention: Any, signal: Tensor) -> tuple[Tensor, Tensor]:
    keys, values = (_by_head(attention, of(signal)) for of in (attention.k_proj, attention.v_proj))
    return keys.contiguous(), values.contiguous()


def _attend(attention: Any, *parts: Any) -> Tensor:
    """For queries, keys, values and a mask: (rows, steps, channels)."""
    return attention.out_proj(F.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
