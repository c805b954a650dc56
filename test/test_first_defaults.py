from dataclasses import dataclass

from asr_toolkit.first_defaults import FIRST_DEFAULTS, changes, departures
from asr_toolkit.options import values_of
from asr_toolkit.recipe.flags import parse_flags
from asr_toolkit.training.lm_settings import LmTextSettings


@dataclass(frozen=True)
class SearchSettings:
    """As a later release might have them."""

    beam_size: int = 20
    brand_new: int = 1


def test_a_changed_default_is_a_departure_and_a_new_setting_is_none():
    assert departures(SearchSettings()) == {"beam_size": 20}
    assert departures(SearchSettings(beam_size=10, brand_new=2)) == {"brand_new": 2}


def test_a_record_that_lacks_a_setting_had_its_first_default():
    assert changes({"eunits": 8}, {"eunits": 8, "grad_clip": 5.0}) == {}
    assert changes({"eunits": 8}, {"eunits": 9, "grad_clip": 1.0}) == {"eunits": 8, "grad_clip": 5}


def test_every_setting_that_names_something_is_listed(tmp_path, monkeypatch):
    """Add a new one to first_defaults.json, with the default that it comes with."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/train.yaml").write_text("epochs: 1\n")
    sets = ["--train-set=a", "--train-dev=b", "--recog-set=c"]
    flags = parse_flags(["--lm-layer=1", "--ngram-order=3"], sets, tmp_path)
    groups = [*vars(flags).values(), *vars(flags.training).values(), flags.lm.setup.model]
    groups += [flags.decoding.search, LmTextSettings()]
    names = {
        type(group).__name__: set(values_of(group))
        for group in groups
        if type(group).__name__ in FIRST_DEFAULTS
    }
    assert names == {name: set(group) for name, group in FIRST_DEFAULTS.items()}
