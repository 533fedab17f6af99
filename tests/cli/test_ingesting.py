import re
import shutil
from pathlib import Path

import pytest

from tests.files.test_documents import SAMPLES
from tests.support.cli import sembus


@pytest.fixture
def run(stack, bus):
    return lambda *args, **options: sembus(*args, url=stack.url, agent=bus.agent, **options)


async def stored(bus):
    return sorted(
        [each.id async for each in bus.acting_as(bus.agent).list("Document", {"@producer": bus.agent})]
    )


def project(folder, **files):
    folder.mkdir()
    for name, text in files.items():
        (folder / f"{name}.md").write_text(text)
    return folder


async def test_sync_forgets_what_is_gone_or_empty_after_asking_and_nothing_else(bus, run, tmp_path):
    docs = project(tmp_path / "docs", renamed="one", deleted="two", emptied="three")
    shutil.copy(SAMPLES / "chromium.pdf", docs / "locked.pdf")
    run("ingest", docs, "--source", "wiki")
    run("ingest", docs / "deleted.md", "--source", "wiki2")
    (docs / "renamed.md").rename(docs / "new.md")
    (docs / "deleted.md").unlink()
    (docs / "emptied.md").write_text("")
    shutil.copy(SAMPLES / "locked.pdf", docs)

    refused = run("ingest", docs, "--source", "wiki", "--sync", stdin="n\n", status=1)
    assert "wiki/deleted.md" in refused.err and "--yes" in refused.err and "is locked" in refused.err
    assert len(await stored(bus)) == 6
    (docs / "locked.pdf").write_bytes(b"cut")
    assert run("ingest", docs, "--source", "wiki", "--sync", "--yes").out.count("Forgot") == 3
    assert await stored(bus) == ["wiki/locked.pdf", "wiki/new.md", "wiki2/deleted.md"]

    for folder, cause in [
        (tmp_path / "absent", "takes folders"),
        (project(tmp_path / "empty"), "holds no file"),
        (project(tmp_path / "blank", a=""), "would forget them all"),
    ]:
        assert cause in run("ingest", folder, "--source", "wiki", "--sync", "--yes", status=1).err
    assert "--source" in run("ingest", docs, "--sync", status=1).err
    assert len(await stored(bus)) == 3


async def test_files_of_different_folders_never_replace_each_other(bus, run, tmp_path, monkeypatch):
    said = []
    for name, text in [
        ("mill", "old"),
        ("forge", "old"),
        ("mill", "new"),
        ("forge", "new"),
        ("forge", "new"),
    ]:
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        Path("README.md").write_text(f"The {text} {name}")
        said.append(run("ingest", "."))
    first, second = await stored(bus)
    assert first == "README.md" and re.fullmatch(r"forge-\w{6}/README.md", second)
    assert [(await bus.get(id)).payload["text"] for id in (first, second)] == [
        "The new mill",
        "The new forge",
    ]
    assert second in said[1].err and "1 unchanged" in said[4].out


async def test_a_document_of_an_unknown_folder_is_replaced_only_on_request(bus, run, tmp_path, monkeypatch):
    """Releases up to 0.2 stored a file as `bus.ingest` does here."""
    await bus.ingest(
        [{"id": f"{name}.md", "title": name, "kind": "markdown", "text": "old"} for name in "ab"]
    )
    monkeypatch.chdir(project(tmp_path / "docs", a="old", b="new"))
    refused = run("ingest", ".", status=1).err
    assert "skipped b.md" in refused and "--replace" in refused and "skipped a.md" not in refused
    assert (await bus.get("b.md")).payload["text"] == "old"
    run("ingest", ".", "--replace")
    Path("b.md").write_text("newer")
    assert "Replaced b.md" in run("ingest", ".").err and await stored(bus) == ["a.md", "b.md"]


async def test_a_column_of_times_needs_a_zone(bus, run, kind="Visit"):
    command = ("publish", "-", "--type", kind, "--id", "id", "--created-at", "at")
    table = "id,at\n1,2020-07-01 09:00\n"
    assert "line 2: '2020-07-01 09:00' has no time zone" in run(*command, stdin=table, status=1).err
    run(*command, "--timezone", "Europe/Berlin", stdin=table)
    assert (await bus.get("1")).created_at.isoformat() == "2020-07-01T07:00:00+00:00"
    late = run("publish", "-", "--type", kind, "--deliver-at", "2090-01-01T09:00", stdin="hi", status=1)
    assert "has no time zone" in late.err


async def test_a_file_past_the_payload_limit_is_named_and_the_others_go_in(bus, run, tmp_path):
    docs = project(tmp_path / "docs", large="word " * 250_000, small="word")
    ran = run("ingest", docs / "large.md", docs / "small.md", "--source", "s", status=1)
    assert "skipped s/large.md" in ran.err and await stored(bus) == ["s/small.md"]


async def test_search_cites_page_and_heading_and_says_when_nothing_matches(bus, run):
    run("ingest", SAMPLES / "libreoffice.pdf", "--source", "office")
    own = ("--where", f"@producer={bus.agent}")
    found = run("search", "when is lunch served", "--passages", 2, *own)
    assert "page 2, Office handbook > Meals" in found.out and "similarity" in found.out and not found.err
    unrelated = ("search", "quantum chromodynamics of gluons", "--min-similarity", 0, *own)
    assert "no hit is a real match" in run(*unrelated).err
    assert all(hit["no_match"] for hit in run(*unrelated, "--json").records)


async def test_notes_are_updated_corrected_and_forgotten_in_bulk(bus, run):
    run("note", "The zorbic limit is 20", "--id", "limit")
    run("note", "The zorbic limit is 30", "--id", "limit")
    run("note", "It is 50 now", "--supersedes", "limit", "--id", "fix")
    shown = run("notes", "zorbic limit").out
    assert "is 20" not in shown and shown.index("50 now") < shown.index("superseded by fix") < shown.index(
        "is 30"
    )
    run("note", "x", "--supersedes", "absent", status=1)
    assert "either" in run("forget", status=1).err
    assert "2 artifacts" in run("forget", "--type", "Note", "--producer", bus.agent, "--yes").out
