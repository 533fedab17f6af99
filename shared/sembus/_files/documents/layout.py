"""From the words of printed pages to Markdown: lines, columns, tables, paragraphs and headings. No I/O.

Programs nearly always draw text in the order in which it is read, so that order stands unless the
positions of the words show columns that were drawn line by line.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from sembus._files.documents.markdown import as_plain_text

# Distances are in type sizes.
_GUTTER = 0.8  # between columns; a space is narrower
_PARAGRAPH_GAP = 1.6  # from one baseline to the next
_TABLE_GAP = 4  # from one baseline to the next
_LEVEL = 0.9  # between the baselines of neighbours
_CELL_HEIGHT = 12
_HEADING_SIZE = 1.12  # times the body's
_HEADING_CHARACTERS = 150
_LABEL_WORDS = 3  # as in "Date of birth:", which belongs to the value after it
_PROSE_CHARACTERS = 18  # in a full line of the narrowest column

_BULLET = re.compile(r"[^\w\s]|\(?\w{1,3}[.)]")
_NUMBER = re.compile(r"\d{1,2}(\.\d{1,2})*")
_BROKEN_WORD = re.compile(r"(?<![\w-])([\w-]*\w)([-\u00ad\u2010])(\n[\n\f]*)(\w+)(\S*) ?")
# A hyphen beside one of these belongs to the word.
_COMPOUND_STARTS = {"well", "self", "non", "third", "long", "short", "high", "low", "full", "half", "e"}
_COMPOUND_ENDS = {"based", "known", "party", "related", "specific", "term", "free", "up", "off", "only"}
_CONJUNCTIONS = {"and", "or", "und", "oder"}  # as in "pre- and post-war"


class Span(NamedTuple):
    """A word, or words that follow each other on a line. Baselines grow towards the top of the page."""

    text: str
    left: float
    right: float
    baseline: float
    size: float


Line = list[Span]
_Ranges = list[tuple[float, float]]  # the left and right edges of columns
_Fits = Callable[[Line, _Ranges, _Ranges], bool]


def joined(spans: list[Span]) -> Span:
    if len(spans) == 1:
        return spans[0]
    left = min(span.left for span in spans)
    right = max(span.right for span in spans)
    return Span(" ".join(span.text for span in spans), left, right, spans[0].baseline, spans[0].size)


def add_beside(lines: list[Line], value: Span) -> None:
    """Put what was typed into a form beside its label, or else before the first line below it."""
    beside = [line for line in lines if abs(line[0].baseline - value.baseline) < 0.7 * value.size]
    if beside:
        line = min(beside, key=lambda line: min(_distance(word, value) for word in line))
        line.insert(sum(word.left < value.left for word in line), value)
    else:
        below = (number for number, line in enumerate(lines) if line[0].baseline < value.baseline)
        lines.insert(next(below, len(lines)), [value])


def in_reading_order(lines: list[Line]) -> list[Span]:
    """The lines of one page, with columns one after the other and the rows of tables between bars."""
    lines = [_cells(line) for line in lines]
    ordered: list[Span] = []
    start = 0
    while start < len(lines):
        end, gutters = _side_by_side(lines, start, _keeps_a_gutter)
        arranged = _as_columns(lines[start:end], gutters)
        if not arranged:
            end, gutters = _side_by_side(lines, start, _keeps_the_grid)
            arranged = _as_table(lines[start:end], gutters)
        ordered += arranged or [joined(lines[start])]
        start = end if arranged else start + 1
    return ordered


def _distance(one: Span, other: Span) -> float:
    return max(one.left - other.right, other.left - one.right)


def _cells(words: Line) -> Line:
    """A line's words, joined but for the wide gaps."""
    cells = [words[:1]]
    for before, word in pairwise(words):
        is_label = before.text.endswith(":") and len(cells[-1]) <= _LABEL_WORDS
        if _distance(before, word) > _GUTTER * word.size and not is_label:
            cells.append([])
        cells[-1].append(word)
    # A bullet belongs to the words after it, and so does a heading's number.
    first = cells[0][0].text if len(cells[0]) == 1 else ""
    if len(cells) > 1 and (_BULLET.fullmatch(first) or (len(cells) == 2 and _NUMBER.fullmatch(first))):
        cells[:2] = [cells[0] + cells[1]]
    return [joined(cell) for cell in cells]


def _side_by_side(lines: list[Line], start: int, fits: _Fits) -> tuple[int, list[float]]:
    """Where the lines that fit the same columns end, and the left edge of each column but the first."""
    if len(lines[start]) == 1 and not _has_neighbour(lines, start):
        return start + 1, []
    columns = _merged([(cell.left, cell.right) for cell in lines[start]])
    end = start + 1
    lowest = lines[start][0].baseline
    while end < len(lines):
        line = lines[end]
        drop = (lowest - line[0].baseline) / (line[0].size or 1)
        widened = _merged(columns + [(cell.left, cell.right) for cell in line])
        if len(widened) < 2 or not fits(line, columns, widened) or not -_CELL_HEIGHT < drop < _TABLE_GAP:
            break
        if len(line) == 1 and len(widened) > len(columns) and drop > _LEVEL:
            break  # a line of its own, such as a page number, starts no column
        columns = widened
        lowest = min(lowest, line[0].baseline)
        end += 1
    return end, [left for left, _ in columns[1:]]


def _keeps_a_gutter(line: Line, before: _Ranges, after: _Ranges) -> bool:
    """In prose, a line with a gutter of its own may close another, which was then only a wide space."""
    return len(line) > 1 or len(after) >= len(before)


def _keeps_the_grid(line: Line, before: _Ranges, after: _Ranges) -> bool:
    """In a table, no cell joins two columns, and no column holds two cells of a line."""
    edges = [left for left, _ in after]
    are_apart = len({bisect(edges, cell.left) for cell in line}) == len(line)
    return are_apart and len({bisect(edges, left) for left, _ in before}) == len(before)


def _has_neighbour(lines: list[Line], number: int) -> bool:
    """Whether the next line stands beside this one, and not below it."""
    line = lines[number][0]
    following = lines[min(number + 1, len(lines) - 1)][0]
    return _distance(line, following) > 0 and abs(line.baseline - following.baseline) < 1.5 * line.size


def _merged(ranges: _Ranges) -> _Ranges:
    merged: _Ranges = []
    for left, right in sorted(ranges):
        if merged and left <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(right, merged[-1][1])
        else:
            merged.append((left, right))
    return merged


def _as_columns(lines: list[Line], gutters: list[float]) -> list[Span]:
    """Column after column, if they are prose that was drawn across the page; else nothing."""
    columns: list[list[Span]] = [[] for _ in range(len(gutters) + 1)]
    for line in lines:
        for number, cell in _placed(line, gutters).items():
            columns[number].append(cell)
    drawn = [bisect(gutters, cell.left) for line in lines for cell in line]
    crossings = sum(after < before for before, after in pairwise(drawn))
    if not gutters or crossings < 0.6 * min(map(len, columns)) or not all(map(_is_prose, columns)):
        return []
    return [span for column in columns for span in column]


def _is_prose(column: list[Span]) -> bool:
    """Its lines are full, and its sentences run on from one to the next, unlike the cells of a table."""
    width = max(span.right - span.left for span in column)
    full = [
        below
        for above, below in pairwise(column)
        if above.right - above.left > 0.7 * width and len(above.text) >= _PROSE_CHARACTERS
    ]
    running_on = sum(span.text[0].isalpha() and not span.text[0].isupper() for span in full)
    return len(full) >= max(2, len(column) / 2 - 1) and running_on >= 0.4 * len(full)


def _placed(line: Line, gutters: list[float]) -> dict[int, Span]:
    cells: dict[int, Line] = {}
    for cell in line:
        cells.setdefault(bisect(gutters, cell.left), []).append(cell)
    return {column: joined(spans) for column, spans in cells.items()}


def _as_table(lines: list[Line], gutters: list[float]) -> list[Span]:
    """A line for each row, with each cell in its column, if there are two such rows; else nothing."""
    rows: list[dict[int, Line]] = []
    for line in lines:
        cells = _placed(line, gutters)
        if not rows or not _continues(rows[-1], cells):
            rows.append({})
        for column, cell in cells.items():
            rows[-1].setdefault(column, []).append(cell)
    tallest = max(len(cell) for row in rows for cell in row.values())
    if sum(len(row) > 1 for row in rows) < 2 or tallest > _CELL_HEIGHT:
        return []
    return [span for row in rows for span in _row(row, len(gutters) + 1)]


def _continues(row: dict[int, Line], cells: dict[int, Span]) -> bool:
    """Whether a line is the next cell of a row that is drawn cell by cell, or more of its last cell."""
    last = max(row)
    column = min(cells)
    drop = (row[last][-1].baseline - cells[column].baseline) / (cells[column].size or 1)
    if column == last:
        return len(cells) == 1 and drop < _PARAGRAPH_GAP and cells[column].size == row[last][-1].size
    return column > last and drop < _LEVEL


def _row(row: dict[int, Line], width: int) -> Line:
    if list(row) == [0]:  # a heading or a paragraph between the rows
        return row[0]
    texts = [_unbroken(row.get(column, [])) for column in range(width)]
    whole = joined([span for cell in row.values() for span in cell])
    return [whole._replace(text=f"| {' | '.join(texts)} |")]


def _unbroken(cell: Line) -> str:
    return _rejoined("\n".join(span.text for span in cell)).replace("\n", " ").replace("|", r"\|")


def as_markdown(pages: list[list[Span]]) -> str:
    """With a form feed between pages. Lines in larger type than the body's are headings."""
    characters: Counter[float] = Counter()
    for lines in pages:
        for line in lines:
            characters[line.size] += len(line.text)
    body = max(characters, key=characters.__getitem__, default=0)
    levels = sorted((size for size in characters if size > body * _HEADING_SIZE), reverse=True)

    def block(lines: list[Span]) -> str:
        text = "\n".join(line.text for line in lines)
        size = lines[0].size
        if size in levels and len(text) <= _HEADING_CHARACTERS and not text.startswith("|"):
            return f"{'#' * min(levels.index(size) + 1, 6)} {' '.join(_rejoined(text).split())}\n\n"
        return as_plain_text(text) + "\n\n"

    # Markdown sees a heading only at the start of a line.
    return _rejoined("\f\n".join("".join(map(block, _paragraphs(lines, levels))) for lines in pages))


def _paragraphs(lines: list[Span], levels: list[float]) -> Iterator[list[Span]]:
    paragraph = lines[:1]
    for above, line in pairwise(lines):
        is_apart = abs(above.baseline - line.baseline) > _PARAGRAPH_GAP * max(above.size, line.size)
        runs_on = line.text[0].islower() or above.text[0] == line.text[0] == "|"
        is_heading_edge = above.size != line.size and (above.size in levels or line.size in levels)
        is_table_edge = above.text.startswith("|") != line.text.startswith("|")
        if (is_apart and not runs_on) or is_heading_edge or is_table_edge:
            yield paragraph
            paragraph = []
        paragraph.append(line)
    if paragraph:
        yield paragraph


def _rejoined(text: str) -> str:
    """Make whole each word that a hyphen broke at a line's end. `E-8711` and `well-known` keep theirs."""
    if not re.search(r"[-\u00ad\u2010]\n", text):
        return text
    unbroken = _BROKEN_WORD.sub(" ", text).lower()
    words = {*re.findall(r"\w+", unbroken), *re.findall(r"\b\w+-\w+", unbroken)}

    def whole(broken: re.Match[str]) -> str:
        start, hyphen, gap, end, rest = broken.groups()
        if end in _CONJUNCTIONS or (len(gap) > 1 and not end[0].islower()):
            return broken[0]
        is_kept = hyphen != "\u00ad" and _is_compound(start, end, words)
        ending = gap if broken[0].endswith(" ") or "\f" in gap else ""
        return start + "-" * is_kept + end + rest + ending

    return _BROKEN_WORD.sub(whole, text)


def _is_compound(start: str, end: str, words: set[str]) -> bool:
    """The document's own spelling decides, where it has the word elsewhere."""
    if not (start + end).isalpha() or (end[0].isupper() and not start.isupper()):
        return True
    start = start.lower()
    end = end.lower()
    if start + end in words or f"{start}-{end}" in words:
        return start + end not in words
    are_words = start in words and end in words and min(len(start), len(end)) > 3
    return are_words or start in _COMPOUND_STARTS or end in _COMPOUND_ENDS
