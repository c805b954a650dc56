"""Downloads, from a server on loopback."""

import io
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from corpus_fixtures import asrtk_data, script_of, write_files, write_tone

from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.corpus.downloading import Archive, fetch
from asr_toolkit.errors import UserError

FILES = {f"set/{n}.wav": random.Random(n).randbytes(50_000) for n in range(3)}


def packed(files):
    """A .tar.gz of `files`, in which a text stands for a link to that path."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


WHOLE = packed(FILES)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        wanted = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(wanted)
        start = wanted if server.resumes else 0
        if (body := server.files.get(self.path)) is None or start >= len(body):
            return self.send_error(404 if body is None else 416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start : server.cuts.pop(0) if server.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.starts, server.cuts = {"/a/set.tar.gz": WHOLE}, [], []
        server.resumes, server.url = True, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetch_set(server, downloads):
    fetch(Archive("set.tar.gz", (f"{server.url}/a", f"{server.url}/b/"), "set", 3), downloads)
    assert {name: (downloads / name).read_bytes() for name in FILES} == FILES


def test_a_download_shows_progress_and_is_done_once(server, tmp_path, capsys):
    fetch_set(server, tmp_path)
    fetch_set(server, tmp_path)
    assert server.starts == [0] and "(100%)" in capsys.readouterr().err


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_transfer_goes_on(server, tmp_path, resumes):
    server.cuts, server.resumes = [1000, 90_000], resumes
    fetch_set(server, tmp_path)
    assert server.starts == [0, 1000, 90_000]


def test_a_later_run_resumes(server, tmp_path):
    server.cuts = [1000, 1000]
    with pytest.raises(UserError, match="broke off"):
        fetch_set(server, tmp_path)
    fetch_set(server, tmp_path)
    assert server.starts[-1] == 1000


def test_a_run_killed_while_unpacking_is_finished(server, tmp_path):
    write_files(tmp_path, {"set.tar.gz.part": WHOLE, ".unpacking/set/stale.wav": "half"})
    fetch_set(server, tmp_path)
    assert not (tmp_path / "set/stale.wav").exists()


BAD_COPIES = {
    "dead link": None,
    "a web page": b"<html>Moved</html>",
    "truncated": WHOLE[:-70_000],
    "no checksum": WHOLE[:-6],
    "a wrong byte": WHOLE[:70_000] + bytes([WHOLE[70_000] ^ 1]) + WHOLE[70_001:],
    "too few files": packed({"set/0.wav": b"x"}),
    "a path that climbs out": packed(FILES | {"../../escaped": b"x"}),
}


@pytest.mark.parametrize("fault", BAD_COPIES)
def test_a_bad_copy_leaves_no_corpus_and_another_mirror_is_tried(server, tmp_path, fault):
    server.files["/a/set.tar.gz"] = BAD_COPIES[fault]
    downloads = tmp_path / "downloads"
    with pytest.raises(UserError, match=f"put the file at {downloads}/set.tar.gz"):
        fetch_set(server, downloads)
    assert {path.name for path in tmp_path.rglob("*")} == {"downloads", ".lock"}
    server.files["/b/set.tar.gz"] = WHOLE
    fetch_set(server, downloads)


def test_an_archive_put_there_by_hand_is_used_and_never_deleted(server, tmp_path):
    (tmp_path / "set.tar.gz").write_bytes(WHOLE[:9000])
    with pytest.raises(UserError, match="cut short"):
        fetch_set(server, tmp_path)
    assert (tmp_path / "set.tar.gz").exists() and not (tmp_path / "set").exists()
    (tmp_path / "set.tar.gz").write_bytes(WHOLE)
    fetch_set(server, tmp_path)
    assert not server.starts


def test_links_are_not_followed(server, tmp_path):
    server.files["/a/set.tar.gz"] = packed({"set/x": str(tmp_path), "set/x/out": b"x"} | FILES)
    fetch_set(server, tmp_path / "downloads")
    assert not (tmp_path / "out").exists()


def test_an4_from_download_to_data_directories(server, tmp_path, monkeypatch):
    sphere = write_tone(tmp_path / "a.sph", 0.01, format="NIST").read_bytes()
    files = {f"an4/wav/an{n}-fa-b.sph": sphere for n in range(1078)}
    for name, numbers in (("train", range(948)), ("test", range(948, 1078))):
        lines = "".join(f"GO (an{n}-fa-b)\n" for n in numbers)
        files[f"an4/etc/an4_{name}.transcription"] = lines.encode()
    server.files["/an4_sphere.tar.gz"] = packed(files)
    monkeypatch.setenv("ASRTK_MIRROR", server.url)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    assert asrtk_data("download", script_of("an4"), "--datadir=empty", "--downloads=got") == 0
    assert (
        asrtk_data("prepare", script_of("an4"), "data", "--datadir=empty", "--downloads=got") == 0
    )
    assert len(read_data_dir(tmp_path / "data/train_nodev")) == 848
    assert not any((tmp_path / "empty").iterdir())


def test_mini_librispeech_fetches_the_part_that_an_earlier_run_did_not(
    server, tmp_path, monkeypatch
):
    write_files(tmp_path, {"LibriSpeech/train-clean-5/1/2/1-2.trans.txt": "1-2-0 A\n"})
    files = {f"LibriSpeech/dev-clean-2/3/4/3-4-{n}.flac": b"x" for n in range(1089)}
    server.files["/dev-clean-2.tar.gz"] = packed(files)
    monkeypatch.setenv("ASRTK_MIRROR", server.url)
    assert asrtk_data("download", script_of("mini_librispeech"), "--downloads", tmp_path) == 0
    assert (tmp_path / "LibriSpeech/dev-clean-2/3/4").is_dir() and server.starts == [0]
