"""Wire the requests about groups and their threads."""

from sembus_core.protocol.groups import CHECK_ADDRESS, CONFIGURE_GROUP, GROUPS
from sembus_core.protocol.threads import THREAD
from sembus_router.api.groups import GroupApi
from sembus_router.parts import Pipeline
from sembus_router.threads.reading import ThreadReader
from sembus_service import Service


def wire_groups(service: Service, pipeline: Pipeline) -> None:
    groups = GroupApi(service.settings, pipeline.follower)
    service.handle(GROUPS, groups.groups)
    service.handle(CONFIGURE_GROUP, groups.configure)
    service.handle(CHECK_ADDRESS, groups.check_address)
    service.handle(THREAD, ThreadReader(pipeline.log, pipeline.threads.claims).read, concurrency=16)
