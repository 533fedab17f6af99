"""sembus embed, sembus similarity"""

from typing import Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect

app = typer.Typer()


@app.command()
@asynchronous
async def embed(texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help="The texts.")]) -> None:
    """Turn texts into unit vectors. `--json` prints them in full."""
    async with connect() as bus:
        vectors = await bus.embed_batch(texts)
    output.show(
        [{"text": text, "vector": vector.tolist()} for text, vector in zip(texts, vectors, strict=True)],
        {
            "text": "text",
            "dimension": lambda record: len(record["vector"]),
            "vector": lambda record: [*record["vector"][:5], "…"],
        },
    )


@app.command()
@asynchronous
async def similarity(
    first: Annotated[str, typer.Argument(help="Read as a query.")],
    second: Annotated[str, typer.Argument(help="Read as a document.")],
) -> None:
    """Score how close two texts are in meaning, from 0 to 1."""
    async with connect() as bus:
        score = await bus.similarity(first, second)
    output.say(f"{score:.3f}", {"similarity": score})
