"""Assembles the commands, and turns whatever ends one into a line and an exit status."""

import gc
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer
from typer.core import TyperGroup

from sembus._cli import commands, output
from sembus_core.errors import SembusError

# The sections of `sembus --help`. Commands that are not named here come last.
_SECTIONS = {
    "Start here": "demo up attach chat trace",
    "Publish and receive": "publish subscribe update pause resume apply subscriptions unsubscribe tail",
    "Ask and coordinate": "ask reply thread cancel schedule schedules unschedule",
    "Read back and correct": "get list count settle peek assign queue retry discard",
    "Teach a group": "groups configure-group admit expel explain teach taught unteach learn unlearn judge",
    "Measure and review": "eval quality review reviews undo-review backtest calibrate",
    "Search and remember": "search context ingest note notes mcp reindex index-status embed similarity",
    "Work as a team": "voters propose vote proposals cortex",
    "Operate a bus": "status auth serve backup restore export import retain retention forget",
}
_SHARED = "Common options"
_INTERRUPTED = 130  # what a shell reports for SIGINT
_PIPE_CLOSED = 141  # and for SIGPIPE
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # imports make many objects, and none is garbage


def _set_variable(parameter: typer.CallbackParam, value: str | None) -> None:
    # A flag is its SEMBUS_* variable, so settings have one source and child processes inherit it.
    if value is not None:
        os.environ[f"SEMBUS_{parameter.name}".upper()] = value


def _set_json(value: bool) -> None:
    if value:
        output.JSON_LINES.set(True)


def _print_version(value: bool) -> None:
    if value:
        from importlib.metadata import version

        print(f"sembus {version('sembus')}")
        raise typer.Exit


def _setting(meaning: str, *flags: str, callback: Callable[..., None] = _set_variable) -> object:
    return typer.Option(*flags, help=meaning, callback=callback, expose_value=False, rich_help_panel=_SHARED)


def _root(
    url: Annotated[str | None, _setting("The NATS server. Default: SEMBUS_URL, or port 4222 here.")] = None,
    agent: Annotated[str | None, _setting("Who is calling. Default: SEMBUS_AGENT, or local.")] = None,
    namespace: Annotated[str | None, _setting("Which bus. Default: SEMBUS_NAMESPACE, or sembus.")] = None,
    as_json: Annotated[bool, _setting("Print JSON Lines.", "--json", callback=_set_json)] = False,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """A message bus for AI agents that routes by meaning. To see it work, run: sembus demo"""


def build() -> TyperGroup:
    app = typer.Typer(context_settings={"help_option_names": ["-h", "--help"]}, rich_markup_mode="markdown")
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    _share_options(root, root)
    _arrange(root)
    return root


def _share_options(root: TyperGroup, group: TyperGroup) -> None:
    """Let the common options stand after a command as well as before it."""
    shared = [option for option in root.params if getattr(option, "rich_help_panel", None) == _SHARED]
    for command in group.commands.values():
        taken = {flag for parameter in command.params for flag in parameter.opts}
        command.params.extend(option for option in shared if taken.isdisjoint(option.opts))
        if isinstance(command, TyperGroup):
            _share_options(root, command)


def _arrange(root: TyperGroup) -> None:
    section_of = {name: title for title, names in _SECTIONS.items() for name in names.split()}
    root.commands = {name: root.commands[name] for name in (*section_of, *root.commands)}
    for name, command in root.commands.items():
        command.rich_help_panel = section_of.get(name, "More")  # type: ignore[attr-defined]


def main() -> NoReturn:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except (BrokenPipeError, output.PipeClosed):
        # Python would complain when it flushes the rest on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = _PIPE_CLOSED
    gc.freeze()  # or Python would search everything for garbage on its way out
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run one command, and give its exit status."""
    try:
        status = build().main(arguments or ["--help"], prog_name="sembus", standalone_mode=False)
    except SembusError as error:
        output.error(str(error))
        return 1
    except typer.TyperException as error:
        return _usage_error(error)
    except typer.Abort:
        return _INTERRUPTED
    except BrokenPipeError:
        raise
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        output.error(f"{where}{error.strerror or error}")
        return 1
    return status if isinstance(status, int) else 0


def _usage_error(error: typer.TyperException) -> int:
    context = getattr(error, "ctx", None)
    message = " ".join(error.format_message().split())
    # A group that was given no command has printed its help already.
    if message:
        output.error(f"{message} See `{context.command_path if context else 'sembus'} --help`.")
    return error.exit_code
