"""Loading parts of a trained recognizer into a new one, whose dictionary may differ."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from asr_toolkit.batching.levels import require_expected_levels
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.options import flag
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.training.sources import Source

# The start of the names of each part's weights. Attention is also a part of the decoder.
PREFIXES = {
    "enc": ("encoder.", "frontend."),
    "dec": ("decoder.", "transducer."),
    "att": ("decoder.attention.",),
    "ctc": ("ctc.",),
}


@torch.no_grad()
def load_parts(target: ModelFile, source: Source, manifest: Path) -> str:
    """For training on `manifest`. Returns a sentence that says what was loaded."""
    trained = ModelFile.load(source.model.path)
    ours, theirs = target.model.state_dict(), trained.model.state_dict()
    prefixes = tuple(prefix for part in source.parts for prefix in PREFIXES[part])
    if source.gives_features and not _takes_its_statistics(target, trained, manifest):
        prefixes = tuple(prefix for prefix in prefixes if prefix != "frontend.")
    for weights in (ours, theirs):
        weights.pop("decoder.smoothing_target", None)  # which is the new corpus's
    names = [name for name in ours if name.startswith(prefixes)]
    by_token = _rows_by_token(target.model).intersection(names)
    misfits = [
        name
        for name in sorted({*names, *(name for name in theirs if name.startswith(prefixes))})
        if name not in ours
        or name not in theirs
        or ours[name].shape[name in by_token :] != theirs[name].shape[name in by_token :]
    ]
    given, had = target.model.settings, trained.model.settings
    if source.gives_features:  # some settings change what it computes, and yet no weight's shape
        new, old = (one.frontend.essentials() | one.encoder.essentials() for one in (given, had))
        misfits += [name for name in old if new.get(name) != old[name]]
    if misfits or not names:
        settings = [f"{flag(n)} {v}" for n, v in had.values.items() if v != given.values.get(n)]
        raise UserError(
            f"{flag(source.option)} {source.model.path} doesn't fit this model: "
            + (f"they differ in {some_of(misfits, 2)}" if names else "neither has such a part")
            + f". It has {some_of(settings, 20) or 'the same settings'}. Give those that shape "
            "these parts, or use --init, which takes them all."
        )

    old_ids = _old_ids(trained.tokenizer.tokens, target.tokenizer.tokens)
    rows = torch.tensor([old_ids.get(token, -1) for token in target.tokenizer.tokens], device="cpu")
    for name in names:
        ours[name].copy_(_mapped(theirs[name], rows) if name in by_token else theirs[name])
    parts = [part for part in source.parts if any(n.startswith(PREFIXES[part]) for n in names)]
    count = sum(p.numel() for name, p in target.model.named_parameters() if name in names)
    report = f"Loaded {', '.join(parts)} from {source.model.path}: {count:,} weights."
    if by_token:
        added = [token for token in target.tokenizer.tokens if token not in old_ids]
        report += f" {len(rows) - len(added)} outputs keep their rows"
        report += f", and {len(added)} are new: {some_of(added)}." if added else "."
    return report


def _old_ids(old: Sequence[str], new: Sequence[str]) -> dict[str, int]:
    """Of each new token that the old ones have, if only in another letter case."""
    ids = {token: number for number, token in enumerate(old)}
    dropped = {token.casefold(): ids[token] for token in sorted(ids.keys() - set(new))}
    return {token: dropped[token.casefold()] for token in new if token.casefold() in dropped} | ids


def _takes_its_statistics(target: ModelFile, trained: ModelFile, manifest: Path) -> bool:
    """ESPnet's dumps are already normalised, so a model of theirs may have no statistics."""
    if not (target.model.cmvn and trained.model.cmvn):
        return True
    data_has, model_has = bool(target.model.cmvn.mean.any()), bool(trained.model.cmvn.mean.any())
    if not data_has:
        require_expected_levels(trained, manifest)
    return model_has or (trained.features is not None and not trained.takes_normalised)


def _rows_by_token(model: HybridModel) -> set[str]:
    """The weights that have a row for each token: those that grow with the dictionary."""
    with torch.device("meta"):
        grown = HybridModel(model.bins, model.outputs + 1, model.settings).state_dict()
    return {name for name, ours in model.state_dict().items() if ours.shape != grown[name].shape}


def _mapped(weights: Tensor, rows: Tensor) -> Tensor:
    """A new token (row -1) starts as the mean of the old ones, so it never outscores the best."""
    return torch.cat([weights, weights.mean(0, keepdim=True)])[rows]
