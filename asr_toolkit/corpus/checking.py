"""Finding every fault of a data directory, and mending it."""

from pathlib import Path

from asr_toolkit.corpus.datadir import Scan, scan_data_dir, speakers_in_spk2utt
from asr_toolkit.corpus.editing import write_derived
from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.probing import probe
from asr_toolkit.corpus.screening import leave_out, warn_of_long_clips
from asr_toolkit.corpus.settings import ScreenSettings
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.corpus.summary import Summary, summarize_probes
from asr_toolkit.corpus.utterance import Utterance


def check(path: Path, *, decode: bool) -> tuple[Summary, list[Fault]]:
    """Figures of the sound utterances, and the faults of the tables and the audio."""
    scan = scan_data_dir(path)
    _compare_spk2utt(path, scan)
    faults = scan.faults
    # The audio of utterances with a fault in the tables is opened too, so one run shows all.
    used = {each.recording or each.id for each in scan.utterances}
    recordings = scan.tables["wav.scp"].values if "wav.scp" in scan.tables else {}
    others = {
        Utterance(key, audio, None)
        for key, audio in recordings.items()
        if audio and key not in used
    }
    probes = list(probe([*scan.utterances, *sorted(others, key=str)], decode=decode))
    for each in probes:
        if each.fault:
            key = each.utterance.id
            if not each.in_segment:
                key = each.utterance.recording or key
            table = scan.tables["segments" if each.in_segment else "wav.scp"]
            faults.append(Fault(table.where(key), f"{key}: {each.fault}"))
    probes = [each for each in probes if each.utterance not in others]
    warn_of_long_clips(str(path), probes)
    return summarize_probes(probes), list(dict.fromkeys(faults))  # a recording's fault shows once


def _compare_spk2utt(path: Path, scan: Scan) -> None:
    """Nothing here needs spk2utt beside utt2spk, but Kaldi's programs do."""
    if (path / "utt2spk").exists() and (path / "spk2utt").exists():
        scan.add("spk2utt", speakers_in_spk2utt, path / "spk2utt")
    if scan.tables.keys() >= {"utt2spk", "spk2utt"}:
        for each in scan.utterances:
            if scan.tables["spk2utt"].values.get(each.id) != each.speaker:
                message = f"{each.id} is not listed under {each.speaker} in spk2utt."
                scan.faults.append(Fault(scan.tables["utt2spk"].where(each.id), message))


def fix(path: Path, settings: ScreenSettings, *, decode: bool) -> dict[str, str]:
    """Rewrite `path` sorted and without its faulty utterances. Returns them, each with why."""
    scan = scan_data_dir(path)
    if not scan.all_files_read or not scan.utterances:
        refuse(scan.faults, f"{path} is unchanged, since that needs mending by hand.")
    probes = probe(scan.utterances, decode=decode)
    reasons = {each.utterance.id: each.fault for each in probes if each.fault}
    role = role_of(path.resolve().name) or "train"
    kept, left_out = leave_out(role, scan.utterances, reasons, settings)
    write_derived(path, kept, [path])
    return scan.dropped | dict(left_out)
