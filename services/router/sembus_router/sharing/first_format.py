"""Reading a checkpoint of format 1, which had one router and a lane for each kind of subscription."""

from typing import Any

from sembus_router.subscriptions.shares import SHARES


def from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """All goes on from the slowest lane. What a faster one had delivered is recorded, and not sent again."""
    lanes = stored["lanes"]
    slowest = min(after for after, _ in lanes.values())
    share = {"holder": stored["holder"], "after": slowest, "unmatched": slowest}
    share |= {"winners": stored["winners"], "replays": stored["replays"]}
    first = share | {"upkeep": lanes["plain"][0]}
    return {
        "version": 2,
        "epoch": stored["epoch"],
        "routers": {stored["holder"]: (0, True)} if stored["holder"] else {},
        "shares": [first, *[share] * (SHARES - 1)],
        "delivered": lanes,
    }
