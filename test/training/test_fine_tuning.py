import json
import pickle
import zipfile
from pathlib import Path

import pytest
import torch
from tiny_models import BINS, SIZES
from training_runs import Dump, contents, distance, log_of, saved, utterances

from asr_toolkit.cli import main
from asr_toolkit.errors import UserError
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.settings import UnitSettings
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.text.units import build_tokenizer
from asr_toolkit.training.fine_tuning import load_parts
from asr_toolkit.training.sources import PARTS, Source

SHAPE = ["--etype=vggblstm", "--layer-norm", "--eunits=9"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    dump = Dump.make(folder / "dump", utterances([*range(30, 60)] * 8))
    assert dump.train_here(folder / "out", *SHAPE, "--lr=0.01", "--epochs=3") == 0
    return folder / "out"


def loss(outdir):
    return log_of(outdir)[-1]["validation/main/loss"]


def test_zero_steps_reproduce_the_source_and_more_continue(source, dump, out, caplog):
    caplog.set_level("INFO")
    flags = [f"--init={source}/model.last", "--mtlalpha=1", "--n-average=2"]
    assert dump.train_here(out, *flags, "--epochs=0") == 0
    assert distance(out, source) == 0
    assert loss(out) == loss(source)
    assert "Loaded enc, dec, att, ctc from" in caplog.text
    assert "--etype vggblstm (not vggblstmp)" in caplog.text
    assert dump.train_here(out, *flags) == 0
    assert distance(out, source) > 0
    assert "mean of epochs [1]." in caplog.text
    before = contents(out)
    assert dump.train_here(out, *flags, "--epochs=0") == 1
    assert contents(out) == before


def test_on_new_data_it_beats_training_from_nothing(source, tmp_path):
    dump = Dump.make(tmp_path / "dump", utterances(range(30, 50), seed=7), utterances([40] * 9, 8))
    assert dump.train_here(tmp_path / "tuned", f"--init={source}/model.last") == 0
    assert dump.train_here(tmp_path / "new", *SHAPE) == 0
    assert loss(tmp_path / "tuned") < loss(tmp_path / "new") / 2


def test_known_tokens_keep_their_rows_when_the_dictionary_changes(source, dump, out, caplog):
    caplog.set_level("INFO")
    (dump.folder / "units.txt").write_text("<unk> 1\nc 2\nz 3\na 4\nb 5\n<space> 6\n")
    for name in ("train.json", "valid.json"):
        manifest = json.loads((dump.folder / name).read_text())
        for utterance in manifest["utts"].values():
            utterance["output"][0]["shape"][1] = 8
        (dump.folder / name).write_text(json.dumps(manifest))
    assert dump.train_here(out, f"--init={source}/model.last", "--epochs=0") == 0
    assert "7 outputs keep their rows, and 1 are new: z." in caplog.text
    old, new = saved(source).model, saved(out).model
    for name in ("ctc.output.bias", "decoder.output.weight", "decoder.embedding.weight"):
        kept = new.get_parameter(name)[[0, 1, 6, 4, 5, 2, 7]]
        assert kept.equal(old.get_parameter(name))


@pytest.mark.parametrize(
    ("flags", "loaded"),
    [
        ("--enc-init={} --mtlalpha=0.2", {"encoder"}),
        ("--dec-init={}", {"decoder"}),
        ("--enc-init={} --enc-init-mods=enc.enc.,ctc.", {"encoder", "ctc"}),
        ("--dec-init={} --dec-init-mods=ctc", {"ctc"}),
    ],
)
def test_only_the_named_parts_are_loaded(source, dump, out, flags, loaded):
    flags = flags.format(source / "model.last").split()
    assert dump.train_here(out, *SHAPE, *flags, "--epochs=0") == 0
    old, new = saved(source).model, saved(out).model
    equal = {n.split(".")[0] for n, p in new.named_parameters() if p.equal(old.get_parameter(n))}
    assert equal == loaded


@pytest.mark.parametrize(
    ("change", "message"), [("--eunits=8", "It has --eunits 9"), ("--residual", "in residual")]
)
def test_a_part_that_does_not_fit_is_refused(source, dump, out, capsys, change, message):
    assert (
        dump.train_here(out, *SHAPE, change, f"--enc-init={source}/model.last", "--check-only") == 1
    )
    assert message in capsys.readouterr().err


def test_a_run_does_not_continue_from_another_source(source, dump, out, capsys):
    assert dump.train_here(out, f"--init={source}/model.last", "--epochs=0") == 0
    assert dump.train_here(out, f"--init={source}/model.ep.2") == 1
    assert "differs in --init" in capsys.readouterr().err


def test_packing_a_source_does_not_make_it_another(source, tmp_path):
    assert main(["pack", f"{source}/model.last", f"{tmp_path}/packed", "--beam-size=3"]) == 0
    assert (
        ModelHeader.read(tmp_path / "packed").digest
        == ModelHeader.read(source / "model.last").digest
    )


def test_espnets_own_file_is_pointed_to_the_importer(source, dump, out, capsys):
    torch.save(saved(source).model.state_dict(), dump.folder / "model.acc.best")
    assert dump.train_here(out, f"--init={dump.folder}/model.acc.best") == 1
    assert "asrtk import-espnet" in capsys.readouterr().err


@pytest.mark.parametrize(("own_mean", "mean"), [(0, 12), (3, 3)])
def test_a_model_without_statistics_gets_those_of_the_data(source, tmp_path, own_mean, mean):
    trained, target = saved(source), saved(source)
    trained.model.frontend.mean.fill_(own_mean)
    trained.save(tmp_path / "source")
    target.model.frontend.mean.fill_(12)
    load_parts(target, Source("init", ModelHeader.read(tmp_path / "source"), PARTS), Path())
    assert target.model.frontend.mean.eq(mean).all()


def test_normalised_features_are_refused_for_a_model_that_normalises(source, dump, out, capsys):
    trained = saved(source)
    trained.model.frontend.mean.fill_(12)
    trained.model.frontend.std.fill_(3)
    trained.save(dump.folder / "source")
    assert dump.train_here(out, f"--init={dump.folder}/source", "--check-only") == 1
    assert "seem normalised already" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "unit", "tokens"),
    [
        ([], "word", ["<unk>", "no", "yes", "so"]),
        (["--unit=word"], "word", ["<unk>", "no", "yes", "so"]),
        (["--unit=char"], "char", ["<unk>", "<space>", "n", "o", "s"]),
    ],
)
def test_a_models_units_are_kept_unless_others_are_asked_for(tmp_path, flags, unit, tokens):
    words = Tokenizer(["<unk>", "no", "yes"], "word")
    model = HybridModel(BINS, len(words.tokens), ModelSettings(**SIZES))
    ModelFile(model, words, None).save(tmp_path / "model")
    (tmp_path / "text").write_text("u no so\n")
    units = tmp_path / "units.txt"
    assert main(["units", str(tmp_path), str(units), f"--extend={tmp_path}/model", *flags]) == 0
    assert (Tokenizer.load(units).unit, Tokenizer.load(units).tokens[1:-1]) == (unit, tokens)


def test_a_text_in_the_other_case_keeps_the_models_rows(source, tmp_path):
    old = saved(source)
    units = old.tokenizer.extended(["CAB A [noise]"]).tokens[1:-1]
    assert units == ["<unk>", "<space>", "A", "B", "C", "[noise]"]
    model = HybridModel(BINS, len(units) + 2, old.model.settings)
    start = Source("init", ModelHeader.read(source / "model.last"), PARTS)
    load_parts(ModelFile(model, Tokenizer(units), None), start, source.parent / "dump/train.json")
    assert model.ctc.output.weight[:6].equal(old.model.ctc.output.weight[:6])
    assert old.tokenizer.extended(["Cab"]).tokens[3:-1] == ["a", "b", "c", "C"]
    with pytest.raises(UserError, match="--case lower"):
        build_tokenizer(["the cat sat", "a hat"], UnitSettings("bpe", 9)).extended(["A CAT"])


def test_a_header_is_read_without_running_anything(source, tmp_path):
    model, header = saved(source), ModelHeader.read(source / "model.last")
    assert header.architecture.values == model.model.settings.values
    assert header.tokenizer.tokens == model.tokenizer.tokens

    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(Marker()))
    with pytest.raises(UserError, match="not an asr_toolkit model"):
        ModelHeader.read(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("unit", ["char", "word", "bpe", "unigram"])
def test_extended_units_keep_their_ids_and_spell_the_new_text(unit):
    old = build_tokenizer(["the cat sat", "a hat"], UnitSettings(unit, 9))
    text = "the çô [noise] cat 猫犬"
    new = old.extended([text])
    assert new.encode("a cat") == old.encode("a cat")
    assert new.decode(new.encode(text)) == text
    assert new.unknown_id not in new.encode(text)
