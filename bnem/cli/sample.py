"""bnem sample."""

from typing import Any

import click

from bnem.cli import options as shared
from bnem.cli.session import Session


@click.command("sample")
@shared.model
@click.option("-n", type=int, required=True, metavar="N", help="Rows to draw.")
@click.option("--blank", type=float, default=0, metavar="RATE", help="Share of cells to leave blank, at random.")
@shared.seed
@shared.raw
@shared.memory
@shared.common
def command(model: str, **options: Any) -> None:
    """Draw CSV rows from MODEL.

    \b
    Example:
      bnem sample fitted.yaml -n 1000 --blank 0.2 -o simulated.csv
    """
    from bnem.tasks.sample import sample

    with Session(options) as session:
        rows = sample(session.load(model), options["n"], options["blank"], options["seed"], session.resources.memory)
        session.write_rows(rows)
        session.finish()
