"""ELAN's .eaf files."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from asr_toolkit.corpus.timed.times import TimedText
from asr_toolkit.errors import UserError


def read_eaf(path: Path) -> list[TimedText]:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"it holds {root.tag}")
        return _texts(root)
    except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
        raise UserError(f"{path}: not a whole ELAN file ({error}). Save it again.") from None


def _texts(root: ElementTree.Element) -> list[TimedText]:
    slots = {each.get("TIME_SLOT_ID"): each.get("TIME_VALUE") for each in root.iter("TIME_SLOT")}
    annotations = {each.get("ANNOTATION_ID"): each for each in root.iterfind("TIER/ANNOTATION/*")}

    def span(annotation: ElementTree.Element) -> tuple[float, float]:
        """Its own times, or those of the annotation that it refers to."""
        if parent := annotation.get("ANNOTATION_REF"):
            return span(annotations[parent])
        start, end = (slots[annotation.get(f"TIME_SLOT_REF{n}")] for n in (1, 2))
        return int(start or -1) / 1000, int(end or -1) / 1000

    texts = []
    for tier in root.iterfind("TIER"):
        parts = defaultdict(list)  # subdivisions of one annotation share its times
        start = -1.0
        for annotation in tier.iterfind("ANNOTATION/*"):
            # Subdivisions in time need not be aligned: those that aren't are joined.
            first, end = span(annotation)
            start = first if first >= 0 else start
            parts[start, end if annotation.get("ANNOTATION_REF") else None].append(
                (end, annotation.findtext("ANNOTATION_VALUE") or "")
            )
        about = tier.get("PARTICIPANT", ""), tier.attrib["TIER_ID"], tier.get("PARENT_REF", "")
        texts += [
            TimedText(start, words[-1][0], " ".join(word for _, word in words), *about)
            for (start, _), words in parts.items()
        ]
    return texts
