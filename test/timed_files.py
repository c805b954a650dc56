"""Annotation files, as the programs that own their formats write them."""

from xml.sax.saxutils import escape


def clock(seconds, point="."):
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".replace(".", point)


def srt(cues):
    return "\n".join(
        f"{number}\n{clock(start, ',')} --> {clock(end, ',')}\n{text}\n"
        for number, (start, end, text) in enumerate(cues, start=1)
    )


def vtt(cues):
    blocks = [f"{clock(start)} --> {clock(end)}\n{escape(text)}\n" for start, end, text in cues]
    return "\n".join(["WEBVTT\n", *blocks])


def textgrid(tiers, short=False):
    def quoted(text):
        return '"{}"'.format(text.replace('"', '""'))

    last = max(end for cues in tiers.values() for _, end, _ in cues)
    rows = [("xmin =", 0), ("xmax =", last), ("tiers?", "<exists>"), ("size =", len(tiers))]
    rows.append(("item []:", ""))
    for number, (name, cues) in enumerate(tiers.items(), start=1):
        rows += [(f"item [{number}]:", ""), ("class =", '"IntervalTier"'), ("name =", quoted(name))]
        rows += [("xmin =", 0), ("xmax =", last), ("intervals: size =", len(cues))]
        for place, (start, end, text) in enumerate(cues, start=1):
            rows += [(f"intervals [{place}]:", ""), ("xmin =", start), ("xmax =", end)]
            rows.append(("text =", quoted(text)))
    lines = [f"{value}" if short else f"{key} {value} " for key, value in rows]
    head = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    return "\n".join([*head, *filter(None, lines)])


def eaf(tiers, more="", attributes=None):
    """`more` is XML, in which the annotation N of the tier T is TN."""
    slots, body = [], []
    for name, cues in tiers.items():
        body.append(f'<TIER TIER_ID="{name}" {(attributes or {}).get(name, "")}>')
        for number, (start, end, text) in enumerate(cues):
            body.append(
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}{number}" '
                f'TIME_SLOT_REF1="ts{len(slots)}" TIME_SLOT_REF2="ts{len(slots) + 1}">'
                f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
            slots += ["" if t is None else f'TIME_VALUE="{round(t * 1000)}"' for t in (start, end)]
        body.append("</TIER>")
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="ts{n}" {value}/>' for n, value in enumerate(slots))
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT VERSION="3.0">'
        f"<TIME_ORDER>{order}</TIME_ORDER>{''.join(body)}{more}</ANNOTATION_DOCUMENT>"
    )


def elan_export(cues, forms=(clock, float), head="speech\t\t", duration=True):
    lines = []
    for start, end, text in cues:
        times = [start, end, round(end - start, 3)][: 2 + duration]
        lines.append(head + "\t".join([*(str(form(t)) for t in times for form in forms), text]))
    return "\n".join(lines) + "\n"
