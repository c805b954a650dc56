import pytest

from asr_toolkit.errors import UserError
from asr_toolkit.inference.settings import parse_decoding
from asr_toolkit.training.settings import parse_training

ESPNET_STYLE = """\
batch-size: 30
maxlen_in: 800  # a comment
opt: adadelta
eps: 1e-8
sortagrad: 0
etype: vggblstmp
subsample: 1_2_2_1_1
aheads: 4
awin: 5
ctc_type: builtin
n-iter-processes: 2
report-cer: true
context-residual: False
lsm-type: ""
resume:
early-stop-criterion: validation/main/acc
model-module: "espnet.nets.pytorch_backend.e2e_asr:E2E"
"""


def test_an_espnet_config_loads_with_a_note_on_what_has_no_effect(tmp_path, caplog):
    (tmp_path / "train.yaml").write_text(ESPNET_STYLE, encoding="utf-8-sig", newline="\r\n")
    caplog.set_level("INFO", "asr_toolkit")
    setup = parse_training([f"--config={tmp_path}/train.yaml", "--backend", "pytorch", "--resume"])
    assert (setup.batch.batch_size, setup.optimizer.eps) == (30, 1e-8)
    assert (setup.model.encoder.subsample, setup.model.decoder.context_residual) == (
        "1_2_2_1_1",
        False,
    )
    assert "--n-iter-processes has no effect" in caplog.text


def test_later_configs_win_and_flags_win_over_all(tmp_path):
    (tmp_path / "1").write_text("batchsize: 1\nelayers: 1\neunits: 1\ndunits: 1\nresidual: true")
    (tmp_path / "2").write_text("batch-size: 2\nelayers: 2\neunits: 2")
    (tmp_path / "3").write_text("elayers: 3")
    configs = [f"--config3={tmp_path}/3", f"--config={tmp_path}/1", f"--config2={tmp_path}/2"]
    setup = parse_training([*configs, "--batch_size", "4", "--residual", "false"])
    assert [setup.model.values[name] for name in ("dunits", "eunits", "elayers")] == [1, 2, 3]
    assert (setup.batch.batch_size, setup.model.encoder.residual) == (4, False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--eunit 3", "unknown option --eunit. Did you mean --eunits"),
        ("--eunits many", "expected a whole number"),
        ("--mtlalpha 2", "must be 0 to 1"),
        ("--lr nan", "must be at least 0"),
        ("--etype lstn", "invalid choice"),
        ("--subsample 1,2", "1_2_2_1_1"),
        ("--subsample 2_2", "must start with 1"),
        ("--etype conformer --eprojs 30", "multiple of twice --eheads"),
        ("--etype conformer --cnn-module-kernel 4", "must be odd"),
        ("--backend chainer", "PyTorch alone"),
        ("--batch-count bin", "needs --batch-bins"),
        ("--freeze-mods encoder", "takes enc, dec"),
        ("--config missing.yaml", "missing.yaml"),
    ],
)
def test_a_wrong_flag_is_explained(flags, message):
    with pytest.raises(UserError, match=message):
        parse_training(flags.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("beam-sise: 3", "unknown setting beam-sise. Did you mean beam-size"),
        ("beam-size: [1, 2]", "takes one value"),
        ("beam-size: wide", "expected a whole number"),
        ("beam-size: 3\nbeam_size: 4", "beam_size is set twice"),
        ("beam-size: 3\nbeam-size: 4", "beam-size is set twice"),
        ("beam-size 3", "one `name: value` a line"),
        ("a: b: c", "not valid YAML"),
    ],
)
def test_a_wrong_config_is_named(tmp_path, text, message):
    (tmp_path / "decode.yaml").write_text(text)
    with pytest.raises(UserError, match=f"decode.yaml.*{message}"):
        parse_decoding([f"--config={tmp_path}/decode.yaml"])


def test_how_a_run_is_carried_out_is_no_part_of_its_identity():
    plain = parse_training([]).identity()
    assert (
        parse_training(
            ["--epochs", "9", "--ngpu", "4", "--device", "cpu", "--num-nodes", "2"]
        ).identity()
        == plain
    )
    assert parse_training(["--adim", "9"]).identity() != plain
