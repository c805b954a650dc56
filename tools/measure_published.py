"""Hold a published model to transformers' greedy text, on a folder of LibriSpeech's layout."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import transformers

from asr_toolkit import Recognizer
from asr_toolkit.published.repository import repository
from asr_toolkit.scoring.alignment import align
from asr_toolkit.scoring.rates import Counts
from asr_toolkit.text.normalize import normalize
from asr_toolkit.text.normalize_settings import NormalizeSettings

RATE = 16000


def read_clips(folder: Path) -> tuple[list[np.ndarray], list[str]]:
    """Each clip's samples, and its transcript."""
    clips, texts = [], []
    for table in sorted(folder.rglob("*.trans.txt")):
        for line in table.read_text().splitlines():
            name, text = line.split(maxsplit=1)
            clips.append(soundfile.read(next(table.parent.glob(f"{name}.*")), dtype="float32")[0])
            texts.append(text)
    return clips, texts


def their_recognizer(name: str) -> Callable[[np.ndarray], str]:
    """From the very files that the toolkit reads, and those that transformers needs besides."""
    source = repository(Path(f"hf://{name}"))
    for file in ("preprocessor_config.json", "tokenizer_config.json", "vocab.json"):
        source.file(file)
    folder = source.file("model.safetensors").parent
    processor = transformers.AutoProcessor.from_pretrained(folder)
    is_whisper = isinstance(processor, transformers.WhisperProcessor)
    kind = transformers.AutoModelForSpeechSeq2Seq if is_whisper else transformers.AutoModelForCTC
    model = kind.from_pretrained(folder, dtype=torch.float32)

    @torch.inference_mode()
    def text_of(clip: np.ndarray) -> str:
        inputs = processor(clip, sampling_rate=RATE, return_tensors="pt")
        if is_whisper:
            text = processor.decode(model.generate(**inputs)[0], skip_special_tokens=True)
        else:
            text = processor.decode(model(**inputs).logits[0].argmax(1))
        return " ".join(text.split())

    return text_of


def wer(references: list[str], texts: list[str]) -> float:
    """In lower case and without punctuation. Numbers and spellings stay as they are written."""
    form = NormalizeSettings("lower", "remove")
    words = ([normalize(text, form).split() for text in side] for side in (references, texts))
    return Counts.of(align(list(zip(*words, strict=True)))).rate


def timed(label: str, work: Callable[[], list[str]], references: list[str] | None) -> list[str]:
    start = time.process_time()
    texts = work()
    seconds, rate = time.process_time() - start, references and wer(references, texts)
    print(f"{label}: {seconds:.0f} s of CPU time" + (f", WER {rate:.1f}" if references else ""))
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as openai/whisper-tiny")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wer", action="store_true", help="error rates, of the beam search too")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth clip")
    arguments = parser.parse_args()
    clips, truth = (each[:: arguments.every] for each in read_clips(arguments.folder))
    references = truth if arguments.wer else None

    def ours(audio: list[np.ndarray], **settings: Any) -> Callable[[], list[str]]:
        recognizer = Recognizer.load(f"hf://{arguments.name}", **settings)
        return lambda: [result.text for result in recognizer.transcribe(audio, RATE)]

    print(f"{len(clips)} clips, {sum(map(len, clips)) / RATE:.0f} s")
    theirs = their_recognizer(arguments.name)
    expected = timed("transformers", lambda: list(map(theirs, clips)), references)
    pairs = zip(timed("greedy", ours(clips, search="greedy"), references), expected, strict=True)
    different = [pair for pair in pairs if pair[0] != pair[1]]
    print(f"{len(clips) - len(different)} have the same text", *different, sep="\n")
    if references:
        timed("beam", ours(clips), references)
        timed("beam, as one recording", ours([np.concatenate(clips)]), [" ".join(references)])


if __name__ == "__main__":
    main()
