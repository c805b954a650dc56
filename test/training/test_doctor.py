import subprocess
import sys

import pytest
import torch
from training_runs import workers

from asr_toolkit.cli import main
from asr_toolkit.training.doctor import installation_advice


def test_a_sound_machine_passes(capsys):
    assert main(["doctor"]) == 0
    assert "convolution, LSTM, CTC loss, attention loss, transducer loss" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("owner", "kernel", "name"),
    [
        (torch.nn.functional, "conv2d", "convolution"),
        (torch.nn.functional, "ctc_loss", "CTC loss"),
        (torch.nn.functional, "nll_loss", "attention loss"),
        (torch.Tensor, "logcumsumexp", "transducer loss"),
    ],
)
def test_a_kernel_whose_backward_pass_fails_is_named(monkeypatch, capsys, owner, kernel, name):
    def fail(_):
        raise RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED")

    def broken(*arguments, **options):
        result = original(*arguments, **options)
        result.register_hook(fail)
        return result

    original = getattr(owner, kernel)
    monkeypatch.setattr(owner, kernel, broken)
    assert main(["doctor", "--quick"]) == 1
    message = capsys.readouterr().err
    assert f"the {name} fails on cpu: cuDNN error" in message
    assert "pip install" in message


@pytest.mark.parametrize(
    ("release", "cuda", "advice"),
    [
        ("2.16.0+cu132", "13.2", "built for CUDA 13.2. It needs a driver for which `nvidia-smi` "),
        ("2.16.0+cu132", "13.2", "--torch-backend cu126 'torch==2.14.*'"),
        ("2.11.0+cu128", "12.8", "shows CUDA 12 or later"),
        ("2.16.0+cpu", None, "has no CUDA. PyPI's for Linux has: `pip install --force-reinstall "),
    ],
)
def test_the_advice_is_true_of_the_installed_torch(monkeypatch, release, cuda, advice):
    monkeypatch.setattr(torch, "__version__", release)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)
    assert advice in installation_advice(torch.device("cuda"))


def test_a_broken_library_stops_training_before_it_starts(dump, out):
    fault = """
def missing(*_):
    raise RuntimeError("could not load libcudnn")
torch.nn.LSTM.forward = missing
"""
    assert "the LSTM fails on cpu" in dump.train(out, fault=fault, status=1)
    assert not (out / "log").exists()


def test_too_few_gpus_is_one_error_that_names_the_way_out(dump, out, capsys):
    count = max(2, torch.cuda.device_count() + 1)
    assert main(["doctor", "--quick", f"--ngpu={count}"]) == 1
    assert "--device cpu" in capsys.readouterr().err
    assert main(["doctor", "--quick", *workers(count)]) == 0
    assert dump.train(out, f"--ngpu={count}", status=1).count("--device cpu") == 1


def test_a_torch_that_does_not_import_is_explained(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('undefined symbol: cudnnGetVersion')")
    command = [sys.executable, "-m", "asr_toolkit", "doctor"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("asrtk: error: a library doesn't load: undefined symbol")
