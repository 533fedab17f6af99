"""What goes wrong with an index's files."""


class Damaged(Exception):
    """The folder does not hold what was written to it, and has to be built again."""
