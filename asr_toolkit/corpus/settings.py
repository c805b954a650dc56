"""Settings for importing, screening and splitting a corpus."""

from dataclasses import dataclass

from asr_toolkit.options import setting

NO_COLUMN = "none"


@dataclass(frozen=True)
class TableSettings:
    """Reading a corpus. Give a column by name, by number from 1, or as `none`."""

    audio_column: str = setting("", "the audio file")
    text_column: str = setting("", "the transcript")
    speaker_column: str = setting("", "the speaker")
    id_column: str = setting("", "the utterance's id")
    start_column: str = setting("", "where the utterance starts in its file, in seconds")
    end_column: str = setting("", "where it ends")
    duration_column: str = setting("", "how long it lasts")
    channel_column: str = setting("", "its channel: a number, left or right, or A or B")
    first_channel: str = setting(
        "auto", "the number that the table gives the left channel", choices=("auto", "0", "1")
    )
    split_column: str = setting("", "train, dev or test")
    audio_dir: str = setting("", "where relative paths start, instead of the table's folder")
    tier: str = setting("", "the tiers of ELAN or TextGrid files to read, such as Ann,Bob or tx@*")


@dataclass(frozen=True)
class ScreenSettings:
    """Faulty training clips."""

    max_left_out: float = setting(
        0.1,
        "stop if more than this share of the training clips, and more than three, are faulty",
        minimum=0,
        maximum=1,
    )


@dataclass(frozen=True)
class SplitSettings:
    """Sets for a corpus that lacks its own."""

    dev_fraction: float = setting(0.1, "dev's share of the utterances", minimum=0, maximum=0.45)
    test_fraction: float = setting(0.1, "test's share of the utterances", minimum=0, maximum=0.45)
    max_held_out: int = setting(3000, "the most utterances to aim at for each of them", minimum=1)
    seed: int = setting(0, "chooses the speakers or utterances")
    guess_speakers: bool = setting(True, "where no speaker is known, look for them in the paths")


@dataclass(frozen=True)
class ImportSettings(TableSettings, ScreenSettings, SplitSettings):
    """Importing a corpus."""
