"""A program on the released client works against today's services."""

from pathlib import Path

from tests.support.released import released_env, run_python


def test_the_released_client_works(stack, unique, tmp_path):
    program = Path(__file__).with_name("released_program.py")
    printed = run_python(
        stack.client_env() | released_env(tmp_path), program, unique("agent"), unique("Ticket")
    )
    assert Path(printed.strip()).is_relative_to(tmp_path)
