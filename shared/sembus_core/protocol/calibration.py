"""Requests that measure how well labelled rows would route."""

from pydantic import Field

from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.names import Name
from sembus_core.protocol.subscriptions import Phrase

MAX_ROWS = 50_000
MAX_LABELS = 1_000


class LabelledRow(Request):
    text: Phrase
    label: Name | None = Field(description="The subscription that should get it; null for nobody")


class CalibrateRequest(Request):
    rows: list[LabelledRow] = Field(max_length=MAX_ROWS)
    queries: dict[Name, list[Phrase]] = Field(default_factory=dict, description="Each label's semantic_match")
    competing: bool = Field(default=True, description="The labels form a group")
    group: Name | None = Field(default=None, description="That group; by default the one that they are in")
    folds: int = Field(default=5, ge=2, le=20)
    limit: int = Field(default=10, ge=0, le=1000, description="How many misroutes to list")


class LabelFigures(Message):
    label: str
    rows: int
    precision: float | None = Field(description="Null where it received nothing")
    recall: float
    threshold: float = Field(description="As it is if `live`, or else fitted on all rows")
    counter_examples: list[int] = Field(description="The positions of the rows that serve as such")


class Misroute(Message):
    row: int = Field(description="Its position, from 0")
    routed_to: str | None
    score: float = Field(description="Of the label that took it, or else of the one that should have")
    probability: float | None


class Calibration(Message):
    """Every figure counts a row by a fit that did not see it."""

    rows: int
    folds: int
    live: bool = Field(description="Every label is declared, and the figures are of those declarations")
    accuracy: float = Field(description="The share of rows that went to their label and to no other")
    accuracy_with_rows: float = Field(description="The same once the rows are added as examples")
    precision: float | None
    recall: float
    labels: list[LabelFigures]
    misroutes: list[Misroute] = Field(description="The most confident mistakes first")


CALIBRATE = Endpoint("router", "calibrate", CalibrateRequest, Calibration, "Cross-validate labelled rows.")
