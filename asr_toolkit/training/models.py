"""The kinds of model that the trainer takes, and how a run's first one is made."""

import numpy as np
import torch

from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.kernels.accelerating import accelerate
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.training.fine_tuning import load_parts
from asr_toolkit.training.job import Job
from asr_toolkit.training.optimizers import learning_parameters

Model = HybridModel | RnnLm
SavedModel = ModelFile | LmFile


def first_model(job: Job, device: torch.device) -> tuple[SavedModel, list[str]]:
    """The model before any update, and a line on each trained model that went into it."""
    setup, tokenizer = job.setup, job.data.tokenizer
    torch.manual_seed(setup.optimizer.seed)
    saved: SavedModel
    if isinstance(setup.model, LmSettings):
        saved, loaded = LmFile(RnnLm(len(tokenizer.tokens), setup.model), tokenizer), []
    else:
        saved = _recognizer(job)
        loaded = [load_parts(saved, source, job.data.train.index.path) for source in setup.sources]
    is_double = setup.optimizer.train_dtype == "float64"
    saved.model.to(device, torch.float64 if is_double else torch.float32)
    if not setup.run.plain:
        accelerate(saved.model)
    return saved, loaded


def check_parts(job: Job) -> None:
    """Refuse parts to load that don't fit, and parts to freeze that aren't there."""
    saved, _ = first_model(job, torch.device("cpu"))
    learning_parameters(saved.model, job.setup.optimizer.frozen_parts)


def _recognizer(job: Job) -> ModelFile:
    data, settings = job.data, job.setup.model
    index, outputs = data.train.index, len(data.tokenizer.tokens)
    model = HybridModel(index.bins, outputs, settings)
    if model.cmvn:
        model.cmvn.mean.copy_(torch.from_numpy(data.mean))
        model.cmvn.std.copy_(torch.from_numpy(data.std))
    if model.decoder and settings.decoder.lsm_type == "unigram":
        counts = np.pad(index.token_counts, (0, outputs - len(index.token_counts))).clip(min=1)
        counts[0], counts[-1] = 0, len(index)  # never a blank; one end an utterance
        model.decoder.smoothing_target.copy_(torch.from_numpy(counts / counts.sum()))
    features = FeatureSettings(**data.features) if data.features else None
    framing = data.trimmer.framing if data.trimmer else None
    return ModelFile(model, data.tokenizer, features, framing=framing)
