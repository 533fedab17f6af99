"""One module per area, each with an `app = typer.Typer()` that the root command merges.

Every run imports them all, so they import the client, pydantic and numpy inside their functions.
"""
