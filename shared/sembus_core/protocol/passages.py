"""A cited part of an artifact's text."""

from pydantic import Field

from sembus_core.protocol.base import Message


class Span(Message):
    """A range of code points in one payload field."""

    field: str
    start: int
    end: int


class Passage(Message):
    """`text` is the text of `spans`, joined by spaces. `chunk` counts an artifact's passages from 0."""

    text: str
    spans: list[Span]
    chunk: int = 0
    heading: str | None = Field(default=None, description='In a document, as in "Backups > Restoring"')
    lines: tuple[int, int] | None = Field(default=None, description="The first and last of a text file")
    page: int | None = Field(default=None, description="Of a PDF, from 1")
