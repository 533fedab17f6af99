"""The requests, answered in this process. tests/client/test_reading.py goes through the services."""

import pytest

from sembus_core.errors import Forbidden, InvalidInput, NotFound
from sembus_core.protocol.reading import GetRequest, ListRequest, RevisionsRequest, Selection
from sembus_core.protocol.retention import ForgetRequest, RetainRequest
from sembus_router.api.artifacts import ArtifactApi
from sembus_router.api.forgetting import ForgetApi
from sembus_router.api.retention import RetentionApi
from tests.support.log import log_server, own  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
async def api(own):
    return ArtifactApi(await own.reader())


async def listed(api, agent="ann", between=None, **fields):
    found, cursor = [], None
    while True:
        page = await api.page(ListRequest(**fields, cursor=cursor), agent)
        found += page.artifacts
        if (cursor := page.cursor) is None:
            return found
        if between:
            await between(found)


async def ids(api, agent="ann", **fields):
    found = [artifact.id for artifact in await listed(api, agent, limit=2, **fields)]
    assert [
        artifact.id for artifact in await listed(api, agent, limit=3, newest_first=True, **fields)
    ] == found[::-1]
    assert (await api.count(Selection(**fields), agent)).count == len(found)
    return found


async def test_list_and_count_give_what_is_current_and_visible(own, api):
    for id, type in (("a", "T"), ("b", "U"), ("gone", "T"), ("retyped", "T"), ("hidden", "T")):
        await own.publish('{"n": 1}', id, type=type)
    for id in "cde":
        await own.publish("staged", id, batch="b")
    await own.publish("never", "open", batch="open")
    await own.publish(b"\xff", "rejected")
    await own.commit("b")
    await own.forget("gone")
    for _ in range(2):
        await own.publish('{"n": 2}', "retyped", type="V", key="k")
    await own.publish('{"n": 2}', "hidden", Visible_To="[]")
    assert await ids(api) == [*"abcde", "retyped", "hidden"]
    assert await ids(api, "bob", type="T") == [*"acde"]
    assert await ids(api, type=["V", "U", "U"]) == ["b", "retyped"]
    assert await ids(api, "bob", where={"n": {"$gte": 1}}) == ["a", "b", "retyped"]
    assert await ids(api, where={"text": {"$regex": "^sta"}, "@id": {"$ne": "d"}}) == ["c", "e"]
    assert await ids(api, type="None") == []


@pytest.mark.parametrize("newest_first", [False, True])
async def test_each_artifact_comes_once_while_all_are_replaced(own, api, newest_first):
    await own.publish_many(200)

    async def write(_found):
        await own.publish_many(210)
        await own.publish("secret", "T100", Visible_To="[]")

    found = await listed(api, "bob", write, type="T", limit=70, newest_first=newest_first)
    assert sorted(int(artifact.id[1:]) for artifact in found) == [n for n in range(200) if n != 100]


async def test_a_page_is_bounded_in_bytes(own, api):
    for _ in range(14):
        await own.publish("x" * 800_000)
    assert len((await api.page(ListRequest(), "ann")).artifacts) < 14 == len(await listed(api))


@pytest.mark.parametrize("cursor", ["", "junk", "999-1-1", "1-1-" + "9" * 30])
async def test_a_wrong_cursor_is_refused(api, cursor):
    with pytest.raises(InvalidInput, match="cursor"):
        await api.page(ListRequest(cursor=cursor), "ann")


async def test_revisions_are_listed_newest_first_and_can_be_got(own, api):
    first, second = [await own.publish(text, "x") for text in ("one", "two")]
    await own.publish("private", "x", Visible_To="[]")
    with pytest.raises(NotFound):
        await api.revisions(RevisionsRequest(id="x", producer="ann"), "bob")
    last = await own.publish("three", "x")
    for fields, expected in (({}, [last, second, first]), ({"before": last, "limit": 1}, [second])):
        found = await api.revisions(RevisionsRequest(id="x", producer="ann", **fields), "bob")
        assert [each.revision for each in found.revisions] == expected
    assert (await api.get(GetRequest(id="x", revision=first), "ann")).payload == {"text": "one"}


@pytest.fixture
async def retention(own):
    own.connection.settings = own.connection.settings.model_copy(update={"operators": frozenset({"op"})})
    return RetentionApi(own.connection, await own.reader())


async def test_a_bound_stays_until_it_is_lifted(retention):
    async def retain(**bounds):
        rule = await retention.retain(RetainRequest.decode(RetainRequest(type="T", **bounds).encode()), "op")
        return rule.max_age, rule.revisions

    assert await retain(max_age="1h") == (3600, None)
    assert await retain(revisions=2) == (3600, 2)
    assert await retain(max_age=None) == (None, 2)
    with pytest.raises(Forbidden):
        await retention.retain(RetainRequest(type="T", max_age=1), "ann")
    assert await retain(revisions=None) == (None, None)
    assert (await retention.retention(None, "ann")).rules == []


async def test_forgetting_in_bulk_takes_just_what_was_counted(own, api, retention):
    forgetting = ForgetApi(own.connection, await own.reader())
    for id, agent in (("a", "ann"), ("changed", "ann"), ("b", "bob")):
        await own.publish('{"old": true}', id, agent=agent, Visible_To="[]")
    await own.publish('{"old": false}', "kept")
    request = ForgetRequest(type="T", where={"old": True})
    assert (await forgetting.forget_many(request, "bob")).producers == {"bob": 1}
    with pytest.raises(Forbidden):
        await forgetting.forget_many(ForgetRequest(type="T", producer="ann"), "bob")
    counted = await forgetting.forget_many(request, "op")
    assert counted.producers == {"ann": 2, "bob": 1} and len(await ids(api)) == 3
    for id in ("changed", "new"):
        await own.publish('{"old": true}', id)
    assert (
        await forgetting.forget_many(request.model_copy(update={"confirm": counted.position}), "op")
    ).count == 2
    assert await ids(api) == await ids(api, "bob") == ["kept", "changed", "new"]
