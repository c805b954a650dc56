"""Flags, checked before any stage runs."""

import shlex
from pathlib import Path

import pytest
from cluster_fixtures import put_program
from recipe_runs import ROOT

from asr_toolkit.errors import UserError
from asr_toolkit.recipe.flags import parse_flags
from asr_toolkit.recipe.runners import choose_runners, job_count
from asr_toolkit.recipe.scaffold import shipped_recipes

SETS = ["--train-set=train", "--train-dev=dev", "--recog-set=test"]
ESPNET_LINE = (
    "--stage 4 --queue g.q --ngpu 4 --etype vggblstm --elayers 3 --eunits 1024 --eprojs 1024 "
    "--batchsize 16 --train_set train_nodev_perturb --maxlen_in 2200"
)


@pytest.fixture(autouse=True)
def in_an4(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT / "egs/an4/asr1")
    for name in ("run.pl", "queue.pl", "slurm.pl", "pbs.pl"):
        put_program(tmp_path / "bin", name, "exit 1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("SGE_ROOT", raising=False)


def parse(line, caller=ROOT):
    return parse_flags(shlex.split(line), SETS, caller)


def runners(line, **cmd_sh):
    chosen = choose_runners(parse(line), cmd_sh)
    return [" ".join(words) for words in (chosen.train_cmd, chosen.cuda_cmd, chosen.decode_cmd)]


def test_flags_reach_their_steps():
    flags = parse(
        f"{ESPNET_LINE} --beam_size=3 --penalty -0.5 --decode-batchsize 5 --n-mels 23 --resume "
        "--bpemode bpe --nbpe 30 --case lower --seed 7 --split-seed 9 --backend pytorch"
    )
    assert (flags.recipe.stage, flags.recipe.train_set) == (4, "train_nodev_perturb")
    assert (flags.training.batch.batch_size, flags.decoding.run.batchsize) == (16, 5)
    assert (flags.training.batch.maxlen_in, flags.training.model.encoder.eunits) == (2200, 1024)
    assert (flags.decoding.search.beam_size, flags.decoding.search.penalty) == (3, -0.5)
    assert (flags.features.n_mels, flags.units.unit, flags.units.nbpe) == (23, "bpe", 30)
    assert (flags.training.optimizer.seed, flags.splitting.seed) == (7, 9)
    assert flags.normalize.case == "lower"
    assert not flags.to_train.snapshot


@pytest.mark.parametrize(
    ("step", "text", "read"),
    [
        ("train", "eunits: 7", lambda flags: flags.training.model.encoder.eunits),
        ("decode", "beam-size: 7", lambda flags: flags.decoding.search.beam_size),
        ("fbank", "n-mels: 7", lambda flags: flags.features.n_mels),
        ("units", "nbpe: 7", lambda flags: flags.units.nbpe),
        ("text", "case: lower", lambda flags: flags.normalize.case == "lower" and 7),
        ("data", "seed: 7", lambda flags: flags.splitting.seed),
    ],
)
def test_a_config_is_found_where_the_user_stands(tmp_path, step, text, read):
    (tmp_path / "mine.yaml").write_text(text)
    assert read(parse(f"--{step}-config mine.yaml", caller=tmp_path)) == 7


def test_the_language_models_text_adds_up_and_idle_flags_do_nothing(tmp_path):
    for name in "ab":
        (tmp_path / name).touch()
    (tmp_path / "lm.yaml").write_text(f"train-text: {tmp_path}/a\nverbose: 1")
    lm = parse("--lm-config lm.yaml --lm-text b", caller=tmp_path).lm
    assert ([path.name for _, path in lm.texts], lm.options) == (["a", "b"], {})
    assert parse("--lm-resume= --lm-config=").lm is None


def test_a_subword_count_without_subwords_is_pointed_out(caplog):
    parse("--nbpe 30 --unit char")
    assert "--nbpe has no effect" in caplog.text


def test_a_config_replaces_the_recipes_own_and_flags_override_it():
    model = parse("--eunits 9 --train-config conf/train_espnet.yaml").training.model
    assert (model.encoder.etype, model.encoder.eunits, model.encoder.layer_norm) == (
        "blstmp",
        9,
        False,
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--etyp blstm", "Did you mean --etype?"),
        ("--decode-beam-sise 3", "Did you mean --decode-beam-size?"),
        ("--elayers many", "whole number"),
        ("--stop-stage 0 --ctc-weight 2", "0 to 1"),
        ("--backend chainer", "Chainer"),
        ("--lm-config missing.yaml", "no such file"),
        ("--lm-layr 2", "Did you mean --lm-layer?"),
        ("--mtlalpha 0 --search rescore", "needs a CTC head"),
        ("--lm-outdir x", "set by the recipe"),
        ("--lm-text missing.txt", "no such file"),
        ("--init conf/train.yaml", "not an asr_toolkit model"),
        ("--outdir x", "set by the recipe"),
        ("--recog-set dev test", "needs quotes"),
        ("--train-set train_perturb_perturb", "perturbed twice"),
        ("--train-set ../train", "can't name a set"),
        ("--tag a/b", "no slash"),
        ("--stage 3 --stop-stage 2", "no stage is left"),
        ("--train-config conf/trian.yaml", "Did you mean conf/train.yaml?"),
        ("--resume exp/snapshot.7", "no such file"),
        ("--nj 0", "1 to 10000"),
        ("--train-config", "expected one argument"),
        ("--config2", "expected one argument"),
    ],
)
def test_a_wrong_flag_is_explained(line, message):
    with pytest.raises(UserError) as error:
        parse(line)
    assert message in str(error.value)


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_shipped_config_loads(monkeypatch, name):
    monkeypatch.chdir(ROOT / "egs" / name / "asr1")
    configs = list(Path("conf").glob("train*.yaml"))
    assert configs
    for config in configs:
        assert parse(f"--train-config {config}").training.run.epochs > 0


def test_the_queue_picks_the_one_scheduler_on_path(tmp_path):
    with pytest.raises(UserError, match="--scheduler local"):
        runners(ESPNET_LINE)
    for name in ("qsub", "qconf"):
        put_program(tmp_path / "bin", name, "exit 1")
    assert runners(ESPNET_LINE) == ["queue.pl", "queue.pl --gpu 4 -q g.q", "queue.pl"]
    put_program(tmp_path / "bin", "sbatch", "exit 1")
    with pytest.raises(UserError, match="--scheduler slurm or --scheduler sge"):
        runners(ESPNET_LINE)
    assert runners("--queue p --num-nodes 2", train_cmd="slurm.pl")[1] == (
        "slurm.pl --num-nodes 2 -q p"
    )


def test_a_sites_commands_are_kept_unless_another_scheduler_is_chosen():
    site = {"train_cmd": "utils/queue.pl -l 'h=a b' --mem 2G", "cuda_cmd": "queue.pl --gpu 1"}
    kept = "queue.pl -l h=a b --mem 2G"
    assert runners("--dry-run", **site) == [kept, "queue.pl --gpu 1 --gpu 0", kept]
    assert runners("--dry-run --scheduler slurm --ngpu 2 --device cpu --decode-ngpu 1", **site) == [
        "slurm.pl --mem 2G",
        "slurm.pl --gpu 2",
        "slurm.pl --mem 2G --gpu 1",
    ]


@pytest.mark.parametrize(
    ("line", "command", "message"),
    [
        ("--num-nodes 2", "run.pl", "Slurm"),
        ("", "slurm.pl", "sbatch is not on PATH"),
        ("--dry-run", "slurm.pl --colour red", "colour"),
        ("--dry-run", "queue.pl --config conf/none.conf", "no such file"),
        ("", "ssh.pl", "ssh.pl, which is not on PATH"),
    ],
)
def test_a_runner_that_would_fail_is_refused_at_once(line, command, message):
    with pytest.raises(UserError, match=message):
        runners(line, cuda_cmd=command)


def test_the_number_of_jobs_suits_the_set():
    assert job_count(["run.pl"], 32, 3, 50) == 3
    assert job_count(["slurm.pl"], None, 30, 50) == 1
    assert job_count(["slurm.pl"], None, 10**6, 50) == 32
