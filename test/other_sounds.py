"""Sounds that aren't speech. Some change as speech does, and so get past the detector."""

import numpy as np

RATE = 16000


def _music(rng, seconds, voices):
    notes, times = [], np.arange(round(rng.uniform(0.15, 0.5) * RATE)) / RATE
    while len(notes) * len(times) < seconds * RATE:
        pitches = 220 * 2 ** (rng.choice([0, 2, 4, 5, 7, 9, 11, 12], voices) / 12)
        partials = (np.sin(2 * np.pi * p * n * times) / n for p in pitches for n in range(1, 7))
        notes.append(sum(partials) * np.exp(-6 * times))
    return np.concatenate(notes)


def other_sounds(seed):
    """By name, each of 2 to 20 s."""
    rng = np.random.default_rng(seed)
    seconds = rng.uniform(2, 20)
    times = np.arange(round(seconds * RATE)) / RATE
    noise, swell = rng.normal(size=len(times)), np.sin(2 * np.pi * rng.uniform(0.3, 3) * times)
    sounds = {
        "hiss": noise,
        "waves": noise * (1.05 + swell),
        "rumble": np.convolve(noise, np.ones(40), "same") * (1.05 + swell),
        "clapping": noise * np.exp(-30 * (times % rng.uniform(0.15, 0.4))),
        "tone": np.sin(2 * np.pi * 440 * times),
        "beeps": np.sin(2 * np.pi * 1000 * times) * (swell > 0),
        "siren": np.sin(2 * np.pi * np.cumsum(900 + 300 * swell) / RATE),
        "melody": _music(rng, seconds, 1),
        "chords": _music(rng, seconds, 3),
    }
    gain = 10 ** rng.uniform(-1.5, -0.3)
    return {name: (gain * x / np.abs(x).max()).astype(np.float32) for name, x in sounds.items()}
