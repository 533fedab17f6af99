import json

from sembus_core.log import links
from sembus_core.protocol.artifacts import ref_of
from sembus_router.erasure.eraser import Eraser
from tests.support.log import log_server, own  # noqa: F401

# ruff: noqa: F811

NAMES = {bytes.fromhex(ref_of("ann", id)): id for id in "abcd"}


def inherited(log):
    found = links.inherited_corrections(log.revisions.db)
    return {(NAMES[each.correction], NAMES[each.target]) for each in found}


async def test_a_chain_of_corrections_closes_over_what_is_forgotten_also_once_that_is_erased(own):
    await own.publish("first", "a")
    for id, corrected in ("ba", "cb", "dc"):
        await own.publish("better", id, Supersedes=json.dumps([{"producer": "ann", "id": corrected}]))
    await own.forget("b")
    await own.forget("c")
    log = await own.reader()
    assert ("d", "a") in inherited(log)

    eraser = Eraser(own.connection, log)
    await eraser.erase_removed()
    await eraser.expire()
    assert ("d", "a") in inherited(await own.reader())

    await own.publish("no correction any more", "d")
    assert inherited(await own.reader()) == set()
