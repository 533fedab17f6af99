"""Wire the requests about groups and their threads."""

from sembus_core.protocol.groups import CONFIGURE_GROUP, GROUPS
from sembus_router.api.groups import GroupApi
from sembus_router.parts import Pipeline
from sembus_service import Service


def wire_groups(service: Service, pipeline: Pipeline) -> None:
    groups = GroupApi(service.settings, pipeline.follower)
    service.handle(GROUPS, groups.groups)
    service.handle(CONFIGURE_GROUP, groups.configure)
