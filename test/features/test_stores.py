import os
import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import h5py
import kaldiio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.errors import UserError
from asr_toolkit.features.cmvn import mean_and_std, read_stats, stats_of, write_stats
from asr_toolkit.features.settings import StoreSettings
from asr_toolkit.features.stores import FeatureReader, open_store
from asr_toolkit.text.tables import read_table, write_table

needs_kaldi = pytest.mark.skipif(
    not shutil.which("copy-feats"), reason="Kaldi's programs are not on PATH"
)
FRAMES = {"a": 50, "a/b": 9, "/c": 3, ".": 1, "x:1[0:1]": 20, "%2E": 2, "语音": 12, "empty": 0}
MATRICES = {
    name: np.random.default_rng(frames).normal(10, 3, (frames, 7)).astype(np.float32)
    for name, frames in FRAMES.items()
}


def store(path, filetype="mat", compress=False, matrices=MATRICES):
    with open_store(path, StoreSettings(filetype, compress)) as write:
        return {name: f"{path}:{write(name, matrix)}" for name, matrix in matrices.items()}


def assert_holds(locations, filetype="mat", tolerance=0.0):
    assert locations.keys() == MATRICES.keys()
    for name, location in locations.items():
        matrix = FeatureReader().read(location, filetype)
        assert matrix.dtype == np.float32 and matrix.flags.writeable and matrix.flags.c_contiguous
        assert len(matrix) == FRAMES[name]
        np.testing.assert_allclose(matrix.reshape(-1, 7), MATRICES[name], rtol=0, atol=tolerance)


@pytest.mark.parametrize("filetype", ["mat", "hdf5"])
@pytest.mark.parametrize("compress", [False, True])
def test_any_id_and_path_is_read_back(tmp_path, filetype, compress):
    locations = store(tmp_path / "a b:3 [0:1]" / "c:d", filetype, compress)
    assert_holds(locations, filetype, 0.1 if compress and filetype == "mat" else 0)


@needs_kaldi
@pytest.mark.parametrize("compress", [False, True])
def test_kaldi_reads_our_arks(tmp_path, compress):
    write_table(tmp_path / "in.scp", store(tmp_path / "a b" / "in.ark", "mat", compress).items())
    command = ["copy-feats", "scp:in.scp", f"ark,scp:{tmp_path}/out.ark,out.scp"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_holds(read_table(tmp_path / "out.scp"), tolerance=0.1 if compress else 0)


@needs_kaldi
@pytest.mark.parametrize(
    ("flags", "form"),
    [([], "ark,t,scp")]
    + [(["--compress=true", f"--compression-method={method}"], "ark,scp") for method in (1, 3, 5)],
)
def test_reads_kaldis_text_and_compressed_arks(tmp_path, flags, form):
    store(tmp_path / "in.ark")
    command = ["copy-feats", *flags, "ark:in.ark", f"{form}:{tmp_path}/out.ark,out.scp"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_holds(read_table(tmp_path / "out.scp"), tolerance=0.1)


def test_kaldis_ranges_include_their_ends(tmp_path):
    location, read = store(tmp_path / "f.ark")["a"], FeatureReader().read
    assert np.array_equal(read(location + "[2:4]"), MATRICES["a"][2:5])
    assert np.array_equal(read(location + "[:,1:3]"), MATRICES["a"][:, 1:4])
    assert np.array_equal(read(location + "[0:0,6:6]"), MATRICES["a"][:1, 6:])


def test_reading_runs_no_command_and_unpickles_nothing(tmp_path):
    marker = tmp_path / "marker"

    class MakesMarker:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    (tmp_path / "p.ark").write_bytes(b"u PKL" + pickle.dumps(MakesMarker()))
    for location in (f"mkdir {marker} |", f"| mkdir {marker}", f"{tmp_path}/p.ark:2", "-"):
        with pytest.raises(UserError):
            FeatureReader().read(location)
    assert not marker.exists()
    kaldiio.load_mat(f"{tmp_path}/p.ark:2")
    assert marker.exists()


def test_faults_name_the_location_and_the_cause(tmp_path):
    ark, hdf5 = tmp_path / "f.ark", tmp_path / "f.h5"
    store(ark), store(hdf5, "hdf5")
    os.truncate(ark, 100)
    with h5py.File(hdf5, "a") as file:
        file["vector"] = np.zeros(3)
    for location, filetype, cause in [
        (f"{ark}:2", "mat", "cut short"),
        (f"{ark}:5", "mat", "no Kaldi matrix"),
        (f"{ark}:5000", "mat", "no Kaldi matrix"),
        (f"{ark}x:2", "mat", "No such file"),
        (f"{hdf5}x:a", "hdf5", "No such file"),
        (f"{hdf5}:b", "hdf5", "no matrix named b"),
        (f"{hdf5}:vector", "hdf5", "no matrix named vector"),
        (f"{ark}:a", "hdf5", "signature"),
        (f"{ark}:2", "sound.hdf5", "only mat, hdf5 and sound"),
        (f"{ark}:2", "sound", "not written by `asrtk features --filetype sound`"),
    ]:
        with pytest.raises(UserError, match=cause) as raised:
            FeatureReader().read(location, filetype)
        assert location in str(raised.value)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from([b"\0BFM \4", b"\0BDM \4", b"\0BCM ", b"\0BCM2 ", b" [ 1"]), st.binary())
def test_damaged_arks_give_a_matrix_or_a_message(tmp_path_factory, header, rest):
    path = tmp_path_factory.getbasetemp() / "damaged.ark"
    path.write_bytes(header + rest)
    with suppress(UserError), np.errstate(all="ignore"):
        assert FeatureReader().read(f"{path}:0").ndim == 2


@pytest.mark.parametrize("filetype", ["mat", "hdf5"])
def test_threads_share_a_reader_with_few_open_files(tmp_path, filetype):
    locations = [
        store(tmp_path / str(i), filetype, matrices={"u": np.full((30, 4), i, np.float32)})["u"]
        for i in range(20)
    ]
    reader, before = FeatureReader(max_open_files=3), len(os.listdir("/dev/fd"))  # noqa: PTH208
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda where: reader.read(where, filetype).mean(), locations * 10))
    assert means == list(range(20)) * 10
    assert len(os.listdir("/dev/fd")) <= before + 3  # noqa: PTH208


def test_statistics_give_the_mean_and_deviation_and_leave_constant_bins_unscaled(tmp_path):
    features = np.random.default_rng(0).normal(12, 3, (10000, 3)).astype(np.float32)
    features[:, 2] = -15.942385
    write_stats(tmp_path / "cmvn.ark", stats_of(features[:5]) + stats_of(features[5:]))
    mean, std = mean_and_std(read_stats(tmp_path / "cmvn.ark"))
    np.testing.assert_allclose(mean, features.mean(axis=0, dtype=float))
    np.testing.assert_allclose(std, [*features[:, :2].std(axis=0, dtype=float), 1])


@pytest.mark.parametrize("content", [b"", b"speaker [ 1 2\n 3 0 ]", b"[ 0 0\n 0 0 ]", b"[ 1 2 ]"])
def test_what_is_not_global_statistics_is_refused(tmp_path, content):
    (tmp_path / "cmvn.ark").write_bytes(content)
    with pytest.raises(UserError, match=r"cmvn\.ark: .*asrtk cmvn"):
        read_stats(tmp_path / "cmvn.ark")
