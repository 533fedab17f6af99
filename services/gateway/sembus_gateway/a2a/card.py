"""A group as an agent's card."""

from importlib.metadata import version

from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    HTTPAuthSecurityScheme,
    SecurityRequirement,
    SecurityScheme,
    StringList,
)
from a2a.utils.constants import PROTOCOL_VERSION_1_0, TransportProtocol

from sembus_core.protocol.groups import GroupInfo, GroupMember

_BINDINGS = (TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON)
_MODES = ("text/plain", "application/json", "*/*")  # files of any kind are passed on
_VERSION = version("sembus")


def card_of(group: GroupInfo, url: str, needs_token: bool) -> AgentCard:
    members = ", ".join(member.name for member in group.members)
    card = AgentCard(
        name=group.name,
        description=f"Passes each message to the one of these agents that fits its meaning: {members}.",
        version=_VERSION,
        capabilities=AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=_MODES,
        default_output_modes=_MODES,
        skills=[_skill_of(member, group) for member in group.members],
    )
    for binding in _BINDINGS:
        interface = AgentInterface(url=url, protocol_binding=binding, protocol_version=PROTOCOL_VERSION_1_0)
        card.supported_interfaces.append(interface)
    if needs_token:
        bearer = SecurityScheme(http_auth_security_scheme=HTTPAuthSecurityScheme(scheme="Bearer"))
        card.security_schemes["token"].CopyFrom(bearer)
        card.security_requirements.append(SecurityRequirement(schemes={"token": StringList()}))
    return card


def _skill_of(member: GroupMember, group: GroupInfo) -> AgentSkill:
    return AgentSkill(
        id=f"{member.agent}/{member.name}",
        name=member.name,
        description=member.description or member.name,
        tags=[group.name],
        examples=member.examples,
    )
