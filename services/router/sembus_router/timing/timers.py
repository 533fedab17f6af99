"""Until `duties.py` takes these from `coordination`."""

from sembus_router.coordination import timers
from sembus_router.parts import Pipeline


def Timers(pipeline: Pipeline) -> timers.Timers:
    return timers.Timers(pipeline.connection, pipeline.log, pipeline.due, pipeline.lease, pipeline.deliverer)
