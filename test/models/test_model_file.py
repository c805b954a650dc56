import json
import math
import os
import resource
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from tiny_models import batch_of, random_examples, tiny_model
from training_runs import TOKENS

from asr_toolkit import __version__, load_model
from asr_toolkit.cli import main
from asr_toolkit.errors import UserError
from asr_toolkit.features.framing import Framing
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.files import remove_partial_files
from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.storage import container, tensors
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.training.snapshots import Progress, Snapshots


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


def test_no_flipped_bit_and_no_cut_goes_unnoticed(tmp_path, monkeypatch):
    monkeypatch.setattr(tensors, "_LONGEST_VALUE", 150)
    content = {"weights": {"a": torch.ones(2), "b": torch.ones(0, 3)}, "n": 1.5, "long": "é" * 30}
    tensors.save(path := tmp_path / "file", "model", content)
    whole = path.read_bytes()
    assert b"long/json" in whole
    for place, byte in enumerate(whole):
        flips = [bytes([byte ^ 1 << bit]) + whole[place + 1 :] for bit in range(8)]
        for rest in (b"", *flips):
            path.unlink()  # overwriting would wait for the disk
            path.write_bytes(whole[:place] + rest)
            with pytest.raises(container.DamagedFileError):
                tensors.load(path, "model")


def test_a_later_format_is_refused(saved, monkeypatch):
    original, path = saved
    with monkeypatch.context() as later:
        later.setattr(container, "FORMAT_VERSION", 99)
        later.setattr(tensors, "__version__", "7.1.0")
        original.save(path)
    with pytest.raises(UserError, match=r"version 99.*Upgrade asr_toolkit to 7\.1\.0"):
        load_model(path)


@pytest.fixture
def from_later_release(monkeypatch):
    def rewrite(path, kind, keys, change):
        part = content = tensors.load(path, kind)
        for key in keys:
            part = part[key]
        part.update(change)
        monkeypatch.setattr(tensors, "__version__", "7.1.0")
        own = ("format", "version", "release", "checksum")
        tensors.save(path, kind, {key: content[key] for key in content if key not in own})

    return rewrite


@pytest.mark.parametrize("read", [ModelFile.load, ModelHeader.read])
@pytest.mark.parametrize(
    ("change", "message"),
    [({"etype": "branchformer"}, "--etype branchformer"), ({"warp": 9}, "--warp 9")],
)
def test_what_a_later_release_added_is_named(saved, from_later_release, read, change, message):
    _, path = saved
    from_later_release(path, "model", ["architecture"], change)
    with pytest.raises(UserError, match=f"{message}, which this release .* doesn't know.*7.1.0"):
        read(path)


@pytest.mark.parametrize("keys", ["features", "framing", "search", "lm architecture"])
def test_a_later_setting_of_any_part_is_named(saved, from_later_release, capsys, keys):
    original, path = saved
    replace(original, lm=tied_lm(), framing=Framing(90, 10, 30)).save(path)
    from_later_release(path, "model", keys.split(), {"warp": 9})
    assert main(["pack", str(path), f"{path}.packed"]) == 1
    error = capsys.readouterr().err
    assert "warp 9, which this release" in error and "7.1.0" in error


def test_a_later_snapshot_is_refused_and_kept(tmp_path, from_later_release):
    snapshots = Snapshots(tmp_path, {"settings": {}, "data": {}}, updates_per_epoch=3)
    path = snapshots.save(Progress(2), {}, keep=1)
    from_later_release(path, "snapshot", ["progress"], {"warp": 9})
    with pytest.raises(UserError, match=r"the setting warp 9, .*7\.1\.0"):
        snapshots.choose(None)
    assert path.exists()


def tied_lm():
    settings = LmSettings(layer=1, unit=4, tie_weights=True)
    return LmFile(RnnLm(len(TOKENS) + 2, settings), Tokenizer(TOKENS, "char"))


def header_of(path):
    """As a reader in another language would take it, with no NaN or Infinity."""
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["asr_toolkit"], parse_constant=pytest.fail)


def test_other_programs_can_read_it(saved):
    original, path = saved
    torch.testing.assert_close(load_file(path), dict(original.model.state_dict()), rtol=0, atol=0)
    header = header_of(path)
    assert (header["version"], header["release"]) == (2, __version__)
    assert header["features"]["n_mels"] == 10


def test_tied_weights_are_stored_once_and_stay_tied(tmp_path):
    tied_lm().save(path := tmp_path / "lm")
    assert "output.weight" not in load_file(path)
    model = LmFile.load(path).model
    assert model.output.weight is model.embedding.weight


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_keep_a_lower_precision(saved, dtype):
    original, path = saved
    original.model.to(dtype)
    original.save(path)
    loaded = load_model(path).state_dict()
    torch.testing.assert_close(loaded, original.model.state_dict(), rtol=0, atol=0)


def test_values_that_json_lacks_come_back(tmp_path):
    rows = torch.arange(6.0).view(2, 3)
    views = [rows.t(), rows[:1, 0], torch.tensor(2.0), torch.ones(0), torch.tensor([True])]
    plain = {"log": [math.nan, -math.inf, 0.1], 0: (0.9, 1), "$float": "1", "": None}
    tensors.save(path := tmp_path / "file", "snapshot", {"views": views, "plain": plain})
    loaded = tensors.load(path, "snapshot")
    torch.testing.assert_close(loaded["views"], views, rtol=0, atol=0)
    assert repr(loaded["plain"]) == repr(plain)
    assert header_of(path)


def test_text_beyond_the_limit_of_a_header(tmp_path):
    words = "猫" * 17_000_000  # 102 MB of JSON
    tensors.save(
        path := tmp_path / "file", "model", {"ngram": {"words": words, "keys": torch.ones(2)}}
    )
    assert container.read(path, "model")["ngram"] == {"words": words, "keys": None}
    assert tensors.load(path, "model")["ngram"]["keys"].tolist() == [1, 1]


def test_the_same_content_gives_the_same_bytes(saved, tmp_path):
    original, path = saved
    replace(original, lm=tied_lm(), hotwords=("a b",)).save(path)
    ModelFile.load(path).save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == path.read_bytes()


def test_a_loaded_model_is_free_of_its_file(saved):
    original, path = saved
    model = load_model(path)
    path.write_bytes(bytes(path.stat().st_size))
    torch.testing.assert_close(model.state_dict(), original.model.state_dict(), rtol=0, atol=0)


def test_a_file_has_the_usual_permissions(saved):
    original, path = saved
    before = os.umask(0o027)
    try:
        original.save(path)
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o640


def test_what_a_killed_writer_leaves_is_cleared(tmp_path):
    code = f"""
import pathlib, resource, signal, torch
from asr_toolkit.storage import tensors
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
tensors.save(pathlib.Path({str(tmp_path)!r}, "file"), "model", {{"a": torch.ones(100_000)}})
"""
    assert subprocess.run([sys.executable, "-Bc", code], check=False).returncode == -signal.SIGXFSZ
    assert list(tmp_path.iterdir())
    remove_partial_files(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_header_is_read_without_torch(saved, monkeypatch):
    original, path = saved
    monkeypatch.setattr(tensors, "_LONGEST_VALUE", 50)
    original.save(path)
    code = (
        "import pathlib, sys; from asr_toolkit.storage.header import ModelHeader; "
        "ModelHeader.read(pathlib.Path(sys.argv[1])); exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == 0


def test_the_package_and_its_settings_load_without_torch():
    commands = ", ".join(f"asr_toolkit.cli.{name}" for name in ("train", "recog", "pack", "tune"))
    code = f"import sys, {commands}; exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("room", [0, 100, 5000, 200_000, 400_200, 800_200])
def test_a_write_that_fails_at_any_point_names_its_cause(tmp_path, room):
    path, limits = tmp_path / "file", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("earlier")
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(UserError, match="File too large"):
            tensors.save(path, "model", {"a": torch.ones(100_000), "b": torch.ones(100_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["earlier"]
