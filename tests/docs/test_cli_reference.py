"""docs/cli.md is made from the commands. After a change: make generated"""

import inspect
import itertools
from pathlib import Path

from sembus._cli.root import build
from tests.docs.test_api_reference import table

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
INTRODUCTION = """# Commands

Made from the commands by `make generated`; `sembus COMMAND --help` says the same. A command prints a table,
or JSON Lines with `--json`. A failure is one line with cause and remedy, and a non-zero exit status. A
duration is seconds, or such as `90s`, `4h`, `30d` or `1h30m`. `sembus --install-completion` sets up the
shell. Every command takes:"""


def is_common(parameter):
    return parameter.rich_help_panel == "Common options"


def is_argument(parameter):
    return parameter.param_type_name == "argument"


def spelt(parameter):
    value = parameter.metavar or parameter.name.upper()
    if is_argument(parameter):
        several = "..." if parameter.nargs == -1 and not value.endswith("...") else ""
        return value + several if parameter.required or value.startswith("[") else f"[{value}{several}]"
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def row(parameter):
    meaning = " ".join(parameter.help.split())
    default = getattr(parameter.default, "value", parameter.default)
    if parameter.required and not is_argument(parameter):
        meaning += " Required."
    elif default and parameter.show_default and "efault" not in meaning:
        meaning += f" Default: `{default}`."
    return f"`{spelt(parameter)}`", meaning


def commands_in(name, command):
    """A command, and then its subcommands."""
    yield name, command
    for each, subcommand in getattr(command, "commands", {}).items():
        yield from commands_in(f"{name} {each}", subcommand)


def section(name, command):
    own = [each for each in command.params if not (is_common(each) or each.hidden)]
    usage = [f"sembus {name}", *(spelt(each) for each in own if is_argument(each))]
    yield f"### {name}"
    yield f"```text\n{' '.join(usage)}\n```"
    yield inspect.cleandoc(command.help)
    if own:
        yield table(("Takes", ""), map(row, own))


def page():
    root = build()
    parts = [INTRODUCTION, table(("Option", ""), [row(each) for each in root.params if is_common(each)])]
    for title, commands in itertools.groupby(root.commands.items(), lambda each: each[1].rich_help_panel):
        parts.append(f"## {title}")
        for each in commands:
            for name, command in commands_in(*each):
                parts += section(name, command)
    return "\n\n".join(parts) + "\n"


def test_every_command_and_parameter_has_help():
    commands = dict(commands_in("sembus", build()))
    assert [name for name, command in commands.items() if not command.help] == []
    assert [(name, each.name) for name in commands for each in commands[name].params if not each.help] == []


def test_the_help_starts_with_five_commands_and_gives_each_a_section():
    sections = {name: command.rich_help_panel for name, command in build().commands.items()}
    first = [name for name, title in sections.items() if title == "Start here"]
    assert list(sections)[:5] == first == ["demo", "up", "attach", "chat", "trace"]
    assert "More" not in sections.values(), "name the command in _SECTIONS, in _cli/root.py"


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: make generated"
