"""What holds for every command."""

import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from sembus._cli import output
from sembus._cli.options import parse_where
from sembus._local.ports import free_port
from sembus.errors import InvalidInput
from tests.support.cli import environment, sembus

HEAVY = {
    "numpy",
    "pydantic",
    "nats",
    "torch",
    "faiss",
    "sklearn",
    "fastapi",
    "mcp",
    "yaml",
    "re2",
    "structlog",
}
HOSTILE = "\x1b[2J\x9b31m\x07\u202e[bold red]x[/] :smile:"


def test_help_names_the_commands_and_imports_no_heavy_library():
    ran = sembus("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}, process=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.err.splitlines()}
    assert "typer" in imported and not imported & HEAVY
    assert all(name in ran.out for name in ("publish", "subscribe", "tail", "similarity"))


def test_the_version_is_the_distributions():
    assert sembus("--version").out == f"sembus {version('sembus')}\n"


def test_a_shell_can_complete_commands():
    asking = {"_SEMBUS_COMPLETE": "complete_bash", "COMP_WORDS": "sembus subs", "COMP_CWORD": "1"}
    assert sembus(env=asking, process=True).out.split() == ["subscribe", "subscriptions"]


def test_a_mistyped_command_is_one_line_with_a_suggestion():
    (line,) = sembus("publsh", status=2).err.splitlines()
    assert "'publish'" in line and "sembus --help" in line


def test_an_unreachable_server_is_one_line_and_a_flag_beats_the_variable():
    port = free_port()
    ran = sembus("subscriptions", "--url", f"nats://127.0.0.1:{port}", url="not a url", status=1)
    (line,) = ran.err.splitlines()
    assert line.startswith("error: ") and str(port) in line and "sembus up" in line


@pytest.mark.parametrize("option", ["--version", "--help"])
def test_a_closed_pipe_is_quiet(option):
    process = subprocess.Popen(
        [sys.executable, "-m", "sembus", option],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(),
    )
    process.stdout.close()
    with process:
        assert process.stderr.read() == b""


def test_users_text_never_acts_on_the_terminal(capsys):
    output.show([{"text": HOSTILE}], {"text": "text"})
    output.show_fields({"text": HOSTILE}, {"text": "text"})
    output.say(HOSTILE)
    output.warn(HOSTILE)
    printed = "".join(capsys.readouterr())
    assert printed.count(r"\x1b[2J\x9b31m\x07\u202e[bold red]x[/] :smile:") == 4


def test_json_is_one_inert_line_that_loses_nothing():
    record = {"text": HOSTILE + "\n\u2028\x7f\ud800é" * 500}
    line = output.to_json(record)
    assert line.isprintable() and json.loads(line) == record


@pytest.mark.parametrize(
    ("given", "where"),
    [
        ([], None),
        (["team=billing"], {"team": "billing"}),
        (["id=007"], {"id": "007"}),
        (["n=42"], {"n": {"$in": [42, "42"]}}),
        (["url=a=b", '{"n": {"$gt": 1}}'], {"$and": [{"url": "a=b"}, {"n": {"$gt": 1}}]}),
    ],
)
def test_where_is_json_or_an_equality(given, where):
    assert parse_where(given) == where


@pytest.mark.parametrize("given", ["n>=3", "n!=3", "n==3", "team", "{'a': 1}", '{"a": {"$gtt": 1}}'])
def test_a_where_that_would_silently_miss_is_refused(given):
    with pytest.raises(InvalidInput):
        parse_where([given])
