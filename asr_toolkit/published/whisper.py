"""A published Whisper as our network and tokenizer."""

from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.published.repository import Folder
from asr_toolkit.published.weights import moved, network_of, read_weights
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import BytePairs

_END = "<|endoftext|>"
_SEARCH = {"beam_size": 5}  # as in Whisper's paper


def read_whisper(source: Folder, config: dict[str, Any]) -> ModelFile:
    if not config.get("tie_word_embeddings", True):
        raise UserError("its output layer isn't its embedding, and such a Whisper isn't supported.")
    stored = source.json("tokenizer.json", "vocab.json")
    ids = stored["model"]["vocab"] if isinstance(stored.get("model"), dict) else stored
    end = config["eos_token_id"]
    units = sorted((name for name in ids if ids[name] < end and name != _END), key=ids.__getitem__)
    if len(units) != end:
        raise UserError("its text tokens don't fill the ids before its end token, as Whisper's do.")
    # The prompt and the heads that show times are in here.
    config = config | {"generation": source.json("generation_config.json")}
    tokenizer, features, stored = BytePairs(units), FeatureSettings(), read_weights(source)
    weights = moved(stored, "model.encoder.", "encoder.network.")
    weights |= moved(stored, "model.decoder.", "decoder.network.")
    parts = {"frontend": "log_mel", "etype": "whisper", "decoder": "whisper", "mtlalpha": 0.0}
    model = network_of(config, weights, features.n_mels, len(tokenizer.tokens), **parts)
    return ModelFile(model, tokenizer, features, dict(_SEARCH))
