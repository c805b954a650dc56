import json

import pytest
from training_runs import utterances, write_manifest

from asr_toolkit.batching import index as index_module
from asr_toolkit.batching.index import Index
from asr_toolkit.errors import UserError

MADE = utterances([20, 31, 25]) | {"é 空": (utterances([9])["s0-u000"][0], [3, 3, 4, 4, 4])}


@pytest.fixture
def path(tmp_path):
    made = {name.replace(" ", "_"): value for name, value in MADE.items()}
    return write_manifest(tmp_path / "data.json", made)


def rows(index):
    return [(index.id(n), index.frames[n], index.labels(n).tolist()) for n in range(len(index))]


def test_the_cached_index_equals_the_manifest(path, monkeypatch):
    expected = [(name.replace(" ", "_"), len(f), ids) for name, (f, ids) in MADE.items()]
    assert rows(Index.open(path)) == expected
    monkeypatch.delattr(index_module, "_build")
    cached = Index.open(path)
    assert rows(cached) == expected
    assert cached.ctc_frames[-1] == 8
    assert cached.token_counts[4] == sum(ids.count(4) for _, ids in MADE.values())


def test_a_changed_manifest_or_a_damaged_cache_is_indexed_again(path):
    before = Index.open(path).fingerprint
    path.write_text(path.read_text().replace('"3 3 4 4 4"', '"3 3 4 4 5"'))
    assert Index.open(path).labels(3).tolist() == [3, 3, 4, 4, 5]
    assert Index.open(path).fingerprint != before
    cache = path.with_name(".data.json.index")
    whole = cache.read_bytes()
    for size in range(0, len(whole), 7):
        cache.write_bytes(whole[:size])
        assert Index.open(path).id(3) == "é_空"


def test_a_bom_and_windows_line_ends_change_nothing(path):
    expected = rows(Index.open(path))
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert rows(Index.open(path)) == expected


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda u: u.pop("input"), "s1-u001 needs one input"),
        (lambda u: u["input"][0].update(shape=[5]), "s1-u001 needs one input"),
        (lambda u: u["input"][0].update(shape=[5, 83]), "s1-u001 has 83 values a frame"),
        (lambda u: u["input"][0].update(shape=[10**9, 10]), "the limit is"),
        (lambda u: u.update(output=[]), "s1-u001 has no tokenid"),
        (lambda u: u["output"][0].update(tokenid="3 x"), "s1-u001 has no tokenid"),
        (lambda u: u["output"][0].update(tokenid="3 0"), "0 is CTC's blank"),
    ],
)
def test_a_faulty_utterance_is_named(path, edit, message):
    content = json.loads(path.read_text())
    edit(content["utts"]["s1-u001"])
    path.write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        Index.open(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-40], "not valid UTF-8 JSON"),
        (lambda text: "", "not valid UTF-8 JSON"),
        (lambda text: "[]", "no utterances"),
        (lambda text: text.replace("s1-u001", "s0-u000"), "s0-u000 is listed twice"),
    ],
)
def test_a_faulty_file_is_named(path, edit, message):
    path.write_text(edit(path.read_text()))
    with pytest.raises(UserError, match=f"data.json: .*{message}"):
        Index.open(path)
