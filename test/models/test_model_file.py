import resource
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny_models import batch_of, random_examples, tiny_model
from training_runs import TOKENS

from asr_toolkit import load_model
from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.storage import tensors
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer


@pytest.fixture
def saved(tmp_path):
    model = tiny_model(layer_norm=True)
    model.frontend.mean.fill_(3)
    original = ModelFile(model, Tokenizer(TOKENS, "char"), FeatureSettings(n_mels=10), {"nbest": 2})
    original.save(tmp_path / "model")
    return original, tmp_path / "model"


def test_a_model_file_holds_everything(saved):
    original, path = saved
    loaded, batch = ModelFile.load(path), batch_of(random_examples((30, 3)))
    assert loaded.model(batch).per_utterance == original.model(batch).per_utterance
    assert loaded.tokenizer.to_spec() == original.tokenizer.to_spec()
    assert (loaded.features, loaded.search) == (original.features, original.search)
    assert isinstance(load_model(str(path)), torch.nn.Module)


def test_loading_draws_no_random_number(saved):
    before = torch.get_rng_state()
    load_model(saved[1])
    assert torch.equal(torch.get_rng_state(), before)


def test_loading_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"format": "asr_toolkit.model", "version": 1, "x": Payload()}, tmp_path / "model")
    with pytest.raises(UserError, match="not an asr_toolkit model"):
        load_model(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


def test_damage_is_noticed(saved):
    original, path = saved
    whole = path.read_bytes()
    weight = whole.index(original.model.ctc.output.weight.detach().numpy().tobytes())
    flipped = whole[:weight] + bytes([whole[weight] ^ 1]) + whole[weight + 1 :]
    for damaged in (b"", b"text", whole[: len(whole) // 2], flipped):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="damaged"):
            load_model(path)


def test_a_later_format_is_refused(saved):
    _, path = saved
    torch.save(torch.load(path) | {"version": 99}, path)
    with pytest.raises(UserError, match="version 99"):
        load_model(path)


@pytest.mark.parametrize("read", [ModelFile.load, ModelHeader.read])
@pytest.mark.parametrize(
    ("change", "message"),
    [({"etype": "branchformer"}, "the encoder --etype branchformer"), ({"warp": 9}, "--warp 9")],
)
def test_what_a_later_release_added_is_named(saved, read, change, message):
    _, path = saved
    content = torch.load(path)
    torch.save(content | {"architecture": content["architecture"] | change}, path)
    with pytest.raises(UserError, match=f"{message}, which this release .* doesn't know"):
        read(path)


def test_the_package_and_its_settings_load_without_torch():
    commands = ", ".join(f"asr_toolkit.cli.{name}" for name in ("train", "recog", "pack", "tune"))
    code = f"import sys, {commands}; exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("room", [0, 100, 5000, 200_000, 400_200, 800_500])
def test_a_write_that_fails_at_any_point_names_its_cause(tmp_path, room):
    path, limits = tmp_path / "file", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("earlier")
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(UserError, match="File too large"):
            tensors.save(path, "model", 1, {"a": torch.ones(100_000), "b": torch.ones(100_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["earlier"]
