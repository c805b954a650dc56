import numpy as np
import pytest

from asr_toolkit.batching.augment import perturb, spec_augment
from asr_toolkit.batching.settings import AugmentSettings
from asr_toolkit.errors import UserError
from asr_toolkit.training.settings import parse_training

FEATURES = np.random.default_rng(0).normal(5, 1, (50, 12)).astype(np.float32)
CORPUS_MEAN = np.full(12, -3, np.float32)


def draws(features=FEATURES, **options):
    settings, rng = AugmentSettings(**options), np.random.default_rng(0)
    return [spec_augment(features.copy(), CORPUS_MEAN, settings, rng) for _ in range(200)]


@pytest.mark.parametrize(
    ("options", "axis", "most"),
    [
        ({}, 0, 0),
        ({"freq_masks": 1, "freq_mask_width": 3}, 0, 3),
        ({"freq_masks": 2, "freq_mask_width": 2}, 0, 4),
        ({"freq_masks": 1, "freq_mask_width": 99}, 0, 12),
        ({"time_masks": 2, "time_mask_width": 3}, 1, 6),
        ({"time_masks": 1, "time_mask_ratio": 0.1}, 1, 5),
    ],
)
def test_masks_reach_their_widths_and_no_more(options, axis, most):
    assert max((one != FEATURES).any(axis).sum() for one in draws(**options)) == most


@pytest.mark.parametrize(("zero", "fill"), [(False, FEATURES.mean(0)), (True, CORPUS_MEAN)])
def test_masks_hold_the_mean(zero, fill):
    for one in draws(freq_masks=1, time_masks=1, mask_with_zero=zero):
        assert ((one == FEATURES) | (one == fill)).all()


@pytest.mark.parametrize("frames", [1, 2, 9, 10, 11, 50])
def test_warping_keeps_the_ends_and_the_order(frames):
    ramp = np.arange(frames, dtype=np.float32)[:, None]
    warped = np.stack(draws(ramp, time_warp=4))[:, :, 0]
    assert (warped[:, [0, -1]] == [0, frames - 1]).all()
    assert (np.diff(warped) > 0).all()
    assert np.abs(warped - ramp[:, 0]).max() == pytest.approx(4 if frames > 10 else 0)


def test_espnets_preprocess_file_is_read(tmp_path):
    path = tmp_path / "specaug.yaml"
    path.write_text(
        "process:\n"
        "  - {type: time_warp, max_time_warp: 5, inplace: true, mode: PIL}\n"
        "  - {type: freq_mask, F: 20, n_mask: 3, inplace: true, replace_with_zero: true}\n"
    )
    found = parse_training([f"--preprocess-conf={path}", "--time-masks=4"]).augment
    assert found == AugmentSettings(5, freq_masks=3, freq_mask_width=20, mask_with_zero=True)
    for text, message in [
        ("process: [{type: cmvn}]", "can't apply cmvn"),
        ("process: [{type: time_mask, t: 3}]", "no setting t"),
        ("process: [{type: time_mask, T: many}]", "whole number"),
        ("type: time_mask", "`process` list"),
    ]:
        path.write_text(text)
        with pytest.raises(UserError, match=message):
            parse_training([f"--preprocess-conf={path}"])


def voices(features=FEATURES, fewest_frames=1, **options):
    settings, rng = AugmentSettings(**options), np.random.default_rng(0)
    return [perturb(features.copy(), fewest_frames, settings, rng) for _ in range(200)]


def test_the_voice_stays_unless_asked():
    assert (np.stack(voices()) == FEATURES).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (2, 1), (90, 5)])
def test_any_shape_can_be_varied(shape):
    options = {"tempo_change": 1, "freq_warp": 3, "contrast_change": 1, "gain_drift": 1}
    for one in voices(np.ones(shape, np.float32), **options):
        assert one.dtype == np.float32
        assert len(one) >= 1
        assert one.shape[1] == shape[1]
        assert np.isfinite(one).all()


def test_tempo_changes_between_utterances_and_within_them():
    ramp = np.arange(200, dtype=np.float32)[:, None]
    changed = [one[:, 0] for one in voices(ramp, tempo_change=0.4)]
    assert all((one[0], one[-1]) == (0, 199) for one in changed)
    tempos = [np.log(np.diff(one)) for one in changed]
    assert 0.3 < max(np.abs(tempo).max() for tempo in tempos) < 0.41
    assert np.median([np.ptp(tempo) for tempo in tempos]) > 0.2
    assert min(map(len, changed)) < 170
    assert max(map(len, changed)) > 235
    assert min(map(len, voices(ramp, fewest_frames=190, tempo_change=0.4))) == 190


def test_frequencies_move_alike_in_every_frame():
    ramp = np.tile(np.arange(12, dtype=np.float32), (3, 1))
    moves = np.stack(voices(ramp, freq_warp=1.5)) - ramp
    assert (moves == moves[:, :1]).all()
    assert 1.4 < np.abs(moves).max() <= 1.5


def test_contrast_scales_the_distances_from_the_mean():
    mean = FEATURES.mean(0)
    changed = voices(contrast_change=0.2)
    factors = [(one - mean).std() / (FEATURES - mean).std() for one in changed]
    for one, factor in zip(changed, factors, strict=True):
        np.testing.assert_allclose(one - mean, factor * (FEATURES - mean), atol=1e-5)
    assert np.log([min(factors), max(factors)]) == pytest.approx([-0.2, 0.2], abs=0.01)


def test_level_and_tilt_drift_slowly():
    drift = np.stack(voices(np.zeros((90, 3), np.float32), gain_drift=0.5))
    level, tilt = drift[:, :, 1], drift[:, :, 2] - drift[:, :, 1]
    np.testing.assert_allclose(drift[:, :, 0], level - tilt, atol=1e-6)
    for part in (level, tilt):
        assert 0.45 < np.abs(part).max() <= 0.5
        assert 0.01 < np.abs(np.diff(part)).max() < 0.05
