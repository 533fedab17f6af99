"""What is acknowledged is on the disk."""

import asyncio
import json
import re
import shutil
import subprocess

import psutil
import pytest

from sembus import Bus
from tests.support.cli import sembus

WARNING = "does not sync each write"
# With -y, strace names the file or the socket after each descriptor.
CALL = re.compile(r"(\d+) +(?:(\w+)\(\d+<(.*?)>[,) ]|<\.\.\. (\w+) resumed>)")


def unsynced_at_each_acknowledgement(trace, texts):
    """`texts` maps revisions to texts. For each acknowledged revision: those up to it not yet synced."""
    written, syncing, synced, unsynced = {}, {}, set(), {}
    for line in re.sub(r'", iov_len=\d+}, {iov_base="', "", trace).splitlines():
        found = CALL.match(line)
        if not found:
            continue
        thread, call, file = found[1], found[2] or found[4], found[3] or ""
        if call == "pwrite64" and "~log/msgs" in file:
            written.setdefault(file, set()).update(text for text in texts.values() if text in line)
        elif call == "fsync":
            if file:
                syncing[thread] = set(written.get(file, ()))
            if line.endswith("= 0"):
                synced |= syncing.pop(thread, set())
        elif file.startswith("socket"):
            for last in map(int, re.findall(r'\\"stream\\":\\"sembus~log\\", ?\\"seq\\":(\d+)', line)):
                unsynced[last] = {text for revision, text in texts.items() if revision <= last} - synced
    return unsynced


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
@pytest.mark.parametrize("sync", [(), pytest.param(("--sync", "1h"), marks=pytest.mark.slow)])
async def test_no_acknowledgement_comes_before_its_sync_unless_the_user_opts_out(up, tmp_path, sync):
    texts = [f"durable-{number:03}" for number in range(120)]
    with up(tmp_path / "bus", "--embedder", "none", *sync) as (_, ready):
        calls = "trace=pwrite64,write,writev,fsync"
        command = ["strace", "-f", "-y", "-s", "999999", "-e", calls, "-o", tmp_path / "trace"]
        with subprocess.Popen([*command, "-p", str(ready["pids"]["nats"])], stderr=subprocess.PIPE) as tracer:
            if b"attached" not in tracer.stderr.readline():
                pytest.skip("this machine does not let strace attach to a process")
            try:
                async with Bus(ready["url"]) as bus:
                    receipts = [await bus.publish(text, type="T") for text in texts[:20]]
                    receipts += await bus.publish_many(texts[20:], type="T")
            finally:
                tracer.terminate()
    by_revision = {receipt.revision: text for receipt, text in zip(receipts, texts, strict=True)}
    unsynced = unsynced_at_each_acknowledgement((tmp_path / "trace").read_text(), by_revision)
    assert len(unsynced) > 20 and max(unsynced) == max(by_revision)
    assert set().union(*unsynced.values()) == (set(texts) if sync else set())


async def test_status_says_when_the_server_does_not_sync(stack):
    assert WARNING in (await asyncio.to_thread(stack.cli, "status")).stderr


def test_status_is_quiet_about_a_server_that_syncs(nats_stack):
    disks = [
        each
        for each in psutil.disk_partitions(all=True)
        if nats_stack.data_dir.is_relative_to(each.mountpoint)
    ]
    if max(disks, key=lambda each: len(each.mountpoint)).fstype in ("tmpfs", "overlay"):
        pytest.skip("the temporary folder may be on no disk")
    nats_stack.start("router", env={"SEMBUS_EMBEDDER": "none"})
    done = nats_stack.cli("status", "--json")
    assert [row["service"] for row in map(json.loads, done.stdout.splitlines()) if row["ready"]] == ["router"]
    assert WARNING not in done.stderr


def test_a_time_that_is_none_is_refused(tmp_path):
    assert "`always`" in sembus("up", "--data", tmp_path, "--sync", "never", status=1).err
