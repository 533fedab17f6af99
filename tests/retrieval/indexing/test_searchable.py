"""Types that a rule keeps out of the index."""

import json
import shutil

import httpx

from sembus import Artifact
from tests.support.cli import sembus
from tests.support.messages import files_holding
from tests.support.stack import eventually


async def found(bus):
    await bus.settle()
    by_word = (await bus.search("amber", "lexical", 100)).hits
    by_meaning = (await bus.search("amber", "semantic", 100, min_similarity=0)).hits
    ids = sorted(hit.artifact.id for hit in by_word)
    assert ids == sorted(hit.artifact.id for hit in by_meaning)
    return ids


async def test_a_type_that_is_not_searchable_is_neither_indexed_nor_embedded_but_can_be_read(bus, provider):
    rule = await bus.retain("Tick", searchable=False)
    assert not rule.searchable and await bus.retention() == [rule]
    receipt = await bus.publish("amber tick", type="Tick", id="tick")
    await bus.publish("amber note", type="T", id="note")
    assert await found(bus) == ["note"] and "amber tick" not in provider.inputs
    assert (await bus.index_status()).artifacts == 1
    assert (await bus.get("tick")).revision == (await bus.trace(receipt)).artifact.revision
    assert [each.id async for each in bus.list(where={"text": "amber tick"})] == ["tick"]
    assert not (await bus.retain("Tick", max_age=3600)).searchable


async def test_the_rule_holds_for_what_is_stored_and_can_be_lifted(own, bus):
    await bus.publish_many(Artifact(type="Tick", id=id, payload="amber") for id in ("old", "gone"))
    await bus.publish("amber", type="T", id="retyped")
    assert await found(bus) == ["gone", "old", "retyped"]
    await bus.retain("Tick", searchable=False)
    await bus.publish_many(Artifact(type="Tick", id=id, payload="amber") for id in ("retyped", "new", "back"))
    await bus.publish("amber", type="T", id="back")
    await bus.forget("gone")
    assert await found(bus) == ["back"]

    for damage in (lambda: None, lambda: shutil.rmtree(own.data_dir / "retrieval")):
        own.stop("retrieval")
        damage()
        own.start("retrieval")
        assert await found(bus) == ["back"]

    await bus.retain("Tick", searchable=True)
    assert await found(bus) == ["back", "new", "old", "retyped"] and await bus.retention() == []


async def test_what_leaves_the_index_leaves_its_files(own, bus):
    await bus.publish("zyzzyva", type="Tick")
    await bus.settle()
    assert files_holding(own.data_dir / "retrieval", "zyzzyva")
    await bus.retain("Tick", searchable=False)

    async def erased():
        return not files_holding(own.data_dir / "retrieval", "zyzzyva")

    await eventually(erased)


async def test_documents_that_are_not_searchable_are_ingested_once_and_do_not_fail(bus):
    await bus.retain("Document", searchable=False)
    reports = [await bus.ingest([{"id": "a", "text": "amber"}]) for _ in range(2)]
    assert [(report.documents[0].unchanged, report.failed) for report in reports] == [(False, []), (True, [])]


def test_the_shell_http_and_a_file_set_the_rule(stack, kind, tmp_path):
    def run(*args):
        return sembus(*args, url=stack.url)

    assert "not searchable" in run("retain", kind, "--no-searchable").out
    for change in ({"max_age": 3600}, {"max_age": None, "searchable": False}):
        rule = httpx.post(f"{stack.http_url()}/v1/retain", json={"type": kind} | change, trust_env=False)
        assert rule.json()["searchable"] is False
    file = tmp_path / "rules.yaml"
    file.write_text(json.dumps({"retention": [{"type": kind, "searchable": True}]}))
    run("apply", file)
    assert kind not in run("retention").out
