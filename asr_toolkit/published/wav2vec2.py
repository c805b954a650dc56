"""A published model of the wav2vec 2.0 family, with its CTC head, as our network and tokenizer."""

from typing import Any

import torch.nn.functional as F

from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.published.repository import Folder
from asr_toolkit.published.weights import moved, network_of, read_weights
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.dictionary import SPACE, UNKNOWN
from asr_toolkit.text.tokenizer import Tokenizer

_END_BIAS = -100.0  # CTC never gives the decoder's end, which is our last output
_UNSUPPORTED = ("add_adapter", "conv_pos_batch_norm")  # their output depends on padding


def read_wav2vec2(source: Folder, config: dict[str, Any]) -> ModelFile:
    if not any(name.endswith("ForCTC") for name in config.get("architectures") or ()):
        raise UserError("it has no CTC head, so it can't write text. Use one that was fine-tuned.")
    if found := [name for name in _UNSUPPORTED if config.get(name)]:
        raise UserError(f"its config.json sets {found[0]}, which isn't supported.")
    audio = source.json("preprocessor_config.json", "processor_config.json")
    audio = audio.get("feature_extractor", audio)
    config = config | {"do_normalize": audio.get("do_normalize", True)}
    features = FeatureSettings(audio.get("sampling_rate", 16000))
    rows, tokenizer = _outputs(source, config["vocab_size"])
    stored = read_weights(source)
    weights = moved(stored, f"{config['model_type']}.", "encoder.network.")
    weights["ctc.output.weight"] = F.pad(stored["lm_head.weight"][rows], (0, 0, 0, 1))
    weights["ctc.output.bias"] = F.pad(stored["lm_head.bias"][rows], (0, 1), value=_END_BIAS)
    parts = {"frontend": "waveform", "etype": "wav2vec2", "mtlalpha": 1.0}
    model = network_of(config, weights, features.n_mels, len(tokenizer.tokens), **parts)
    return ModelFile(model, tokenizer, features)


def _outputs(source: Folder, count: int) -> tuple[list[int], Tokenizer]:
    """The row of their head for each of our ids but the end. Their padding token is the blank."""
    options, ids = source.json("tokenizer_config.json"), source.json("vocab.json")
    if language := options.get("target_lang"):  # MMS has many, and its weights are for this one
        ids = ids[language]

    def special(name: str, usual: str) -> str:
        token = options.get(name) or usual
        return token["content"] if isinstance(token, dict) else token

    blank = ids[special("pad_token", "<pad>")]
    ours = {special("word_delimiter_token", "|"): SPACE, special("unk_token", "<unk>"): UNKNOWN}
    units = {
        row: ours.get(name, name.lower() if options.get("do_lower_case") else name)
        for name, row in sorted(ids.items(), key=lambda item: item[1])
        if row != blank and row < count
    }
    return [blank, *units], Tokenizer([*units.values()], "char")
