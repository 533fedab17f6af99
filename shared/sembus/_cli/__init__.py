"""The `sembus` command."""

from sembus._cli.root import main

__all__ = ["main"]
