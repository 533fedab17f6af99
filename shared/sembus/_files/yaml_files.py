"""YAML with JSON's types, so that NO, 007, 12:30 and 2030-01-31 stay the text that was typed."""

import re
import sys
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from sembus._files.cells import CODE
from sembus._files.decoding import name_of, read_text, unfenced
from sembus_core.errors import InvalidInput, TooLarge

# Counted with aliases expanded, since a few lines of them can stand for billions of values.
MAX_VALUES = 2_000_000

_FRACTION = r"(?:0|[1-9][0-9]*)?\.[0-9]+"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9]{0,30})",
    "float": rf"(?!{CODE.pattern})[-+]?(?:{_FRACTION}(?:[eE][-+]?[0-9]+)?|[1-9][0-9]*[eE][-+]?[0-9][0-9]?)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in _SCALARS.items()]
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _check(node, {})
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        self.flatten_mapping(node)
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes what either this reader or a usual one would take for something other than text."""

    yaml_implicit_resolvers = yaml.SafeDumper.yaml_implicit_resolvers | _Loader.yaml_implicit_resolvers

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def write_yaml(document: Any) -> str:
    """With an escape for every character that could act on a terminal."""
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
    return "".join(
        each if each.isprintable() or each == "\n" else f"\\U{ord(each):08x}" for each in text
    ).rstrip()


def _check(node: yaml.Node, sizes: dict[int, int]) -> int:
    """Refuse a repeated key, which would silently replace the first, and return the expanded size."""
    if id(node) not in sizes:
        sizes[id(node)] = MAX_VALUES  # so that a node that holds itself is too large
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"the key {key.value!r} is repeated", key.start_mark
                    )
                seen.add(key.value)
        sizes[id(node)] = 1 + sum(_check(child, sizes) for child in children)
        if sizes[id(node)] > MAX_VALUES:
            raise TooLarge(
                f"the YAML stands for more than {MAX_VALUES:,} values; use fewer aliases or split it"
            )
    return sizes[id(node)]


def read_yaml(source: str | Path, *, encoding: str = "utf-8") -> list[Any]:
    """The documents of a file that are not empty."""
    return parse_yaml(read_text(source, encoding), name_of(source))


def parse_yaml(text: str, name: str) -> list[Any]:
    text = "".join(unfenced(text.splitlines(keepends=True)))
    # Text that is copied from a web page has no-break spaces where YAML needs plain ones.
    text = re.sub(r"(?m)^[ \u00a0-]*(?:\w+:\u00a0)?", lambda start: start[0].replace("\u00a0", " "), text)
    # YAML allows a tab after a value, and PyYAML does not.
    text = re.sub(r"(?<![ \t])[ \t]+$", "", text, flags=re.MULTILINE)
    try:
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except TooLarge:
        raise
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InvalidInput(
            f"{name} is not valid YAML{line} ({error.problem}); indent with spaces, and put quotes "
            "around text that holds a colon or starts with a sign"
        ) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        # PyYAML raises the last three for a tag that its value does not fit, as in `!!int x`.
        raise InvalidInput(f"{name} is not valid YAML ({' '.join(str(error).split())}); mend it") from None
    except RecursionError:
        raise TooLarge(f"{name} is nested too deep; flatten it") from None
