"""Search results as people read them: a heading, and a passage with the matching words marked."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from rich.padding import Padding
from rich.text import Text

from sembus._cli import output
from sembus_core.protocol.passages import Passage
from sembus_core.protocol.search import Hit, SearchResult

_EXCERPT_CHARACTERS = 400  # --json has the whole passage
_LEAD_CHARACTERS = 60  # before the first marked word


def show_result(result: SearchResult) -> None:
    if result.degraded:
        output.warn("matches by meaning are missing from these results; see `sembus index-status`")
    if result.stale:
        output.warn(f"{output.count(len(result.stale), 'replaced artifact')} may match once embedded again")
    if result.no_match and result.hits:
        output.warn("no hit is a real match; these are only the nearest")
    if output.wants_json():
        flag = {"no_match": result.no_match}
        output.show([hit.model_dump(mode="json") | flag for hit in result.hits], {})
        return
    if not result.hits:
        output.remark("Nothing found.")
        return
    screen = output.console()
    with screen.capture() as captured:
        for rank, hit in enumerate(result.hits, 1):
            screen.print(_heading(rank, hit))
            for number, passage in enumerate(hit.passages or [hit.passage]):
                marks = hit.highlights if number == 0 else []  # they are places in the best passage
                text = excerpt(passage.text, marks)
                place = citation(passage)
                if place:
                    text = Text.assemble((place, "dim"), "\n", text)
                screen.print(Padding(text, (0, 0, 1, 3), expand=False))
    output.write("\n".join(line.rstrip() for line in captured.get().splitlines()).rstrip())


def _heading(rank: int, hit: Hit) -> Text:
    artifact = hit.artifact
    newer = hit.superseded_by
    scores = {"score": hit.score, "similarity": hit.similarity, "bm25": hit.bm25}
    if hit.terms:
        scores |= {"confidence": hit.terms.confidence, "recency": hit.terms.recency}
    figures = ", ".join(f"{name} {value:.2f}" for name, value in scores.items() if value is not None)
    passage = f", passage {hit.passage.chunk + 1}" if hit.passage.chunk else ""
    return Text.assemble(
        f"{rank}. ",
        (output.cell(artifact.id), "bold"),
        (f"  {artifact.type} from {artifact.producer}{passage}; {figures}", "dim"),
        (f"; superseded by {output.cell(newer.id)} from {newer.producer}" if newer else "", "red"),
    )


def citation(passage: Passage) -> str:
    parts = [
        passage.page and f"page {passage.page}",
        passage.lines and "lines {}-{}".format(*passage.lines),
        output.cell(passage.heading),
    ]
    return ", ".join(part for part in parts if part)


def excerpt(text: str, marks: Sequence[tuple[int, int]]) -> Text:
    """The stretch of the text with the most marks, on one line and safe for a terminal."""
    start = _best_start(text, marks) if marks and len(text) > _EXCERPT_CHARACTERS else 0
    end = min(start + _EXCERPT_CHARACTERS, len(text))
    line = Text("…" if start else "")
    at = start
    for first, last in marks:
        if start <= first and last <= end:
            line.append(_plain(text[at:first]))
            line.append(_plain(text[first:last]), "bold yellow")
            at = last
    return line.append(_plain(text[at:end]) + ("…" if end < len(text) else ""))


def _best_start(text: str, marks: Sequence[tuple[int, int]]) -> int:
    """A word's start, shortly before the mark that has the most marks within an excerpt's length."""
    ends = [end for _, end in marks]

    def marks_shown_from(number: int) -> int:
        first, _ = marks[number]
        return bisect_right(ends, first + _EXCERPT_CHARACTERS - _LEAD_CHARACTERS) - number

    first, _ = marks[max(range(len(marks)), key=marks_shown_from)]
    start = min(first - _LEAD_CHARACTERS, len(text) - _EXCERPT_CHARACTERS)
    if start <= 0:
        return 0
    space = text.find(" ", start, first)
    return start if space == -1 else space + 1


def _plain(text: str) -> str:
    return output.inert(re.sub(r"\s+", " ", text))
