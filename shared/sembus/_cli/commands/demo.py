"""sembus demo"""

import os

import typer

from sembus._cli import output
from sembus_core.errors import Unavailable

app = typer.Typer()


@app.command()
def demo() -> None:
    """Start a throwaway bus, and show routing, search, a vote and a correction on sample tickets."""
    import asyncio

    from sembus._demo.tour import tour
    from sembus._local.bus import throwaway
    from sembus._local.services import CONNECTION_SETTINGS

    # Settings meant for a real bus must not reach the demo's clients.
    for name in (*CONNECTION_SETTINGS, "SEMBUS_NAMESPACE"):
        os.environ.pop(name, None)
    output.remark("Starting a NATS server and five services. The first start also prepares the model.")
    with throwaway(report=output.remark) as bus:
        if not bus.embedder:
            raise Unavailable("the demo routes by meaning, which needs an embedder; unset SEMBUS_EMBEDDER")
        asyncio.run(tour(bus.url))
