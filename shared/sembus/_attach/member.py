"""Reading an A2A agent's card, and declaring a group's member from it."""

import asyncio
import re
import unicodedata

import httpx
from a2a.client import A2ACardResolver, AgentCardResolutionError
from a2a.types import AgentCard

from sembus import Bus, InvalidInput, RetryAfter, Unavailable
from sembus._attach.agent import BINDINGS
from sembus._attach.calling import Caller, Down, origin_of, parse_url
from sembus_core.a2a import DEFAULT_TYPE
from sembus_core.limits import MAX_EXAMPLES, MAX_QUERY_CHARS

_CARD_SECONDS = 20.0
_NAME_CHARS = 64
_ACK_WAIT_SECONDS = 10.0  # how soon another `attach` takes over after a crash


async def read_card(caller: Caller, url: httpx.URL) -> AgentCard:
    """`url` is the agent's, or its card's."""
    resolver = A2ACardResolver(caller, str(url.copy_with(query=None, fragment=None)))
    if url.path.endswith(".json"):
        resolver = A2ACardResolver(caller, origin_of(url), url.raw_path.decode())
    try:
        async with asyncio.timeout(_CARD_SECONDS):
            return await resolver.get_agent_card()
    except TimeoutError:
        raise Unavailable(f"{origin_of(url)} sent no card in {_CARD_SECONDS:g} s") from None
    except (Down, RetryAfter) as error:
        cause = error if isinstance(error, Down) else "status 429"
        raise Unavailable(f"cannot read the agent's card: {cause}; is the agent running?") from None
    except AgentCardResolutionError as error:
        raise InvalidInput(_card_problem(error, resolver)) from None


def _card_problem(error: AgentCardResolutionError, resolver: A2ACardResolver) -> str:
    place = f"{resolver.base_url}/{resolver.agent_card_path}"
    if error.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        return f"the card at {place} needs credentials (status {error.status_code}); give them with --header"
    if error.status_code:
        return f"there is no card at {place} (status {error.status_code}); give the URL of the card itself"
    cause = " ".join(str(error.__cause__).split())[:200]
    return f"what {place} serves is no A2A card ({cause})"


def origins_of(card: AgentCard) -> set[str]:
    """Where the card sends calls. Raises InvalidInput if one of its URLs cannot be called."""
    urls = [each.url for each in card.supported_interfaces if each.protocol_binding in BINDINGS]
    try:
        return {origin_of(parse_url(url)) for url in urls}
    except InvalidInput as error:
        raise InvalidInput(f"the card names a URL that cannot be called: {error}") from None


def name_of(card: AgentCard) -> str:
    """The name "Billing Agent" becomes billing-agent."""
    plain = unicodedata.normalize("NFKD", card.name).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9_]+", "-", plain.lower()).strip("-")[:_NAME_CHARS]
    if not name:
        raise InvalidInput("the card has no name in Latin letters; name the member with --name")
    return name


def description_of(card: AgentCard) -> str | None:
    """A skill without examples speaks through its description."""
    texts = [card.description, *(skill.description for skill in card.skills if not skill.examples)]
    distinct = dict.fromkeys(text.strip() for text in texts if text.strip())
    return "\n".join(distinct)[:MAX_QUERY_CHARS] or None


def examples_of(card: AgentCard) -> list[str]:
    examples = [example.strip()[:MAX_QUERY_CHARS] for skill in card.skills for example in skill.examples]
    return list(dict.fromkeys(filter(None, examples)))[:MAX_EXAMPLES]


async def declare(bus: Bus, card: AgentCard, name: str, group: str, type: str | None) -> list[str] | None:
    """Declare the member, or bring it up to date with the card. Gives the types that it takes."""
    description = description_of(card)
    examples = examples_of(card)
    if not description and not examples:
        raise InvalidInput("the card has no description and no examples to route by; give the agent one")
    known = next((each for each in await bus.subscriptions() if each.name == name), None)
    if known is None:
        types = [type] if type else await _types_of(bus, group)
        await bus.subscribe(
            name, types, group=group, description=description, examples=examples, ack_wait=_ACK_WAIT_SECONDS
        )
        return types
    if known.spec.group != group:
        raise InvalidInput(f"the subscription {name} exists, outside {group}; choose another with --name")
    # An update keeps what the user has set since, such as a rate limit.
    types = [type] if type else known.spec.type
    await bus.update(name, type=types, description=description, examples=examples or known.spec.examples)
    return types


async def _types_of(bus: Bus, group: str) -> list[str] | None:
    known = next((each for each in await bus.groups() if each.name == group), None)
    return known.types if known and known.members else [DEFAULT_TYPE]
