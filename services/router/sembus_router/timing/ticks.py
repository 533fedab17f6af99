"""Until `duties.py` takes this from `coordination`."""

from sembus_router.coordination import ticks
from sembus_router.parts import Pipeline


async def publish_ticks(pipeline: Pipeline) -> None:
    await ticks.publish_ticks(pipeline.connection, pipeline.log, pipeline.follower, pipeline.lease)
