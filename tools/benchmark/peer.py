"""An environment in which ESPnet1 still runs, with Lhotse beside it."""

import subprocess
import venv
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = (
    "numpy<2.4",  # later ones refuse a conversion that its search makes
    *("scipy", "librosa", "soundfile", "h5py", "kaldiio", "sentencepiece", "matplotlib"),
    *("configargparse", "PyYAML", "typeguard", "humanfriendly", "editdistance", "opt-einsum"),
    *("tensorboardX", "protobuf", "six", "tqdm", "packaging", "wheel", "setuptools<74"),
)
# Read at each start. Chainer predates NumPy 2, and ESPnet imports torchaudio without needing it.
_MENDS = """
import importlib.machinery, sys, unittest.mock
import numpy

numpy.sctypes = {"int": [getattr(numpy, f"int{bits}") for bits in (8, 16, 32, 64)]}
if "espnet" in " ".join(sys.orig_argv):
    for name in ("", ".functional", ".transforms", ".compliance", ".compliance.kaldi"):
        spec = importlib.machinery.ModuleSpec("torchaudio" + name, None)
        sys.modules[spec.name] = unittest.mock.MagicMock(__spec__=spec, __version__="2.11.0")
    for name in ("numpy.distutils", "numpy.distutils.system_info"):  # gone, and only for macOS
        sys.modules[name] = unittest.mock.MagicMock()
    from chainer.training.updaters import StandardUpdater

    del StandardUpdater.device  # read-only in Chainer 7, and ESPnet assigns to it
"""


def install_peer(folder: Path) -> None:
    def pip(*arguments: str) -> None:
        subprocess.run([folder / "bin/pip", "install", "--quiet", *arguments], check=True)

    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        pip(f"torch=={version('torch').partition('+')[0]}")
        pip(*_LIBRARIES)  # afterwards, since Chainer needs an older setuptools than torch allows
        pip("--no-deps", "espnet==202511", "torch_complex")
        pip("--no-build-isolation", "chainer==7.8.1")
        (site,) = folder.glob("lib/python*/site-packages")
        (site / "sitecustomize.py").write_text(_MENDS)
        (folder / "ready").touch()
    if not (folder / "bin/lhotse").exists():
        pip("--no-deps", "lhotse")  # or pip would bring setuptools up to date
        pip("cytoolz", "intervaltree", "tabulate", "click", "audioread")
