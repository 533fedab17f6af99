import tarfile
from pathlib import Path

import pytest

from tests.formats.sample import FOR_A_CENTURY, SERVICES, check, fill
from tests.support.cli import sembus
from tests.support.stack import Stack

VERSIONS = sorted(Path(__file__).parent.glob("v[0-9]*"))
each_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)


@each_version
async def test_a_data_folder_opens_whole(version, tmp_path):
    with tarfile.open(version / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with Stack(tmp_path, SERVICES, FOR_A_CENTURY) as stack:
        await check(stack, int(version.name[1:]), deliveries=1)


@pytest.mark.parametrize("version", VERSIONS[1:], ids=lambda path: path.name)  # the first had no backups
async def test_a_backup_restores_whole(version, tmp_path):
    with tarfile.open(version / "backup.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with Stack(tmp_path / "bus", (), FOR_A_CENTURY) as stack:
        sembus("restore", tmp_path / "backup", url=stack.url)
        stack.start(*SERVICES)
        await check(stack, int(version.name[1:]), deliveries=1)


@each_version
async def test_an_export_imports_whole_and_a_damaged_one_changes_nothing(version, tmp_path):
    text = (version / "export.jsonl").read_text(encoding="utf-8")
    lines = text.splitlines(keepends=True)
    with Stack(tmp_path, SERVICES) as stack:
        for damaged, cause in [
            (lines[:-1], "not whole"),
            (lines[:3] + lines[4:], "not whole"),
            ([*lines[:3], "{", *lines[3:]], "line 4"),
            (lines[1:], "no file of `sembus export`"),
            (['{"sembus_export": 99}\n'], "newer"),
        ]:
            assert cause in sembus("import", "-", stdin="".join(damaged), url=stack.url, status=1).err
        sembus("import", "-", stdin="\ufeff" + text.replace("\n", "\r\n"), url=stack.url)
        assert "not empty" in sembus("import", version / "export.jsonl", url=stack.url, status=1).err
        await check(stack, int(version.name[1:]), deliveries=0)


@pytest.mark.slow
async def test_export_then_import_gives_the_same_searches_decisions_and_proposals(tmp_path):
    async def answers(stack):
        async with stack.bus("ann") as bus:
            await bus.settle(timeout=120)
            results = [
                await bus.search("refund postage", mode, 20) for mode in ("hybrid", "semantic", "lexical")
            ]
            hits = [
                (h.artifact.model_dump(exclude={"revision"}), h.semantic_rank, h.similarity)
                for r in results
                for h in r.hits
            ]
            verdicts = await bus.explain("the postage was charged twice", all_agents=True)
            return hits, verdicts, await bus.consensus.list(), await bus.cortex.state()

    with Stack(tmp_path / "old", SERVICES, FOR_A_CENTURY) as old:
        await fill(old)
        before = await answers(old)
        sembus("export", tmp_path / "bus.jsonl", url=old.url)
    assert "to forget" not in (tmp_path / "bus.jsonl").read_text(encoding="utf-8")
    with Stack(tmp_path / "new", SERVICES, FOR_A_CENTURY) as new:
        sembus("import", tmp_path / "bus.jsonl", url=new.url)
        assert await answers(new) == before
