"""Tiny random models that transformers itself saves, in Hugging Face's layout."""

import json

import pytest
import torch

tokenizers, transformers = map(pytest.importorskip, ("tokenizers", "transformers"))

SENTENCES = ["One two, one Two. It's the one!", "été à l'île", "Привет, мир", "你好 世界 12.5%"]
LANGUAGES = ["en", "fr", "zh"]
WINDOW = 4  # seconds
LETTERS = {
    "|": 0,
    "a": 1,
    "b": 2,
    "c": 3,
    "[UNK]": 4,
    "[PAD]": 5,
}  # as fine-tuning guides order them
FAMILY = {
    "wav2vec2": ("Wav2Vec2", {}),
    "xls-r": (
        "Wav2Vec2",
        {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True},
    ),
    "mms": (
        "Wav2Vec2",
        {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "adapter_attn_dim": 4},
    ),
    "hubert": ("Hubert", {}),
    "wavlm": ("WavLM", {}),
    "wavlm-large": ("WavLM", {"feat_extract_norm": "layer", "do_stable_layer_norm": True}),
}


def byte_tokenizer():
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([f" {text}" for text in SENTENCES], 300, 1, show_progress=False)
    return tokenizer


def _shaken(model):
    """So that every weight matters, biases and norms too."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval()


def save_whisper(folder, positions=24, multilingual=True):
    """Returns transformers' model."""
    torch.manual_seed(0)
    end = (tokenizer := byte_tokenizer()).get_vocab_size()
    special = {"decoder_start_token_id": end + 1, "suppress_tokens": [3, *range(end + 1, end + 9)]}
    special |= {f"{name}_token_id": end for name in ("bos", "eos", "pad")}
    special["begin_suppress_tokens"] = [tokenizer.token_to_id("Ġ"), end]
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.WhisperConfig(
        vocab_size=end + 9,
        d_model=16,
        max_source_positions=50 * WINDOW,
        max_target_positions=positions,
        **{f"{side}_{name}": sizes[name] for name in sizes for side in ("encoder", "decoder")},
        **special,
    )
    model = _shaken(transformers.WhisperForConditionalGeneration(config))
    if multilingual:
        special["lang_to_id"] = {f"<|{code}|>": end + 2 + n for n, code in enumerate(LANGUAGES)}
        special["task_to_id"] = {"translate": end + 5, "transcribe": end + 6}
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=multilingual,
        no_timestamps_token_id=end + 8,
        alignment_heads=[[0, 1], [1, 0]],
        max_length=positions,
        **special,
    )
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def save_wav2vec2(folder, kind="wav2vec2"):
    """Returns transformers' model and processor."""
    torch.manual_seed(0)
    family, changes = FAMILY[kind]
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(LETTERS),
        pad_token_id=LETTERS["[PAD]"],
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=2,
        conv_dim=[6] * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        **changes,
    )
    model = _shaken(getattr(transformers, f"{family}ForCTC")(config))
    model.save_pretrained(folder)
    language = "eng" if kind == "mms" else None
    vocabulary = {"fra": {"[PAD]": 0}, "eng": LETTERS} if language else LETTERS
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    processor = transformers.Wav2Vec2Processor(
        transformers.Wav2Vec2FeatureExtractor(do_normalize=kind != "wavlm"),
        transformers.Wav2Vec2CTCTokenizer(
            folder / "vocab.json", unk_token="[UNK]", pad_token="[PAD]", target_lang=language
        ),
    )
    processor.save_pretrained(folder)
    return model, processor
