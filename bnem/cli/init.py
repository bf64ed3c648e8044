"""bnem init."""

from typing import Any

import click

from bnem.cli import options as shared
from bnem.cli.session import Session


@click.command("init")
@click.argument("data", type=shared.FILE)
@click.option("--target", type=shared.TEXT, metavar="VAR", help="Make VAR the parent of the others (naive Bayes).")
@click.option("--classes", type=int, metavar="K", help="Add a latent parent with K states (latent classes).")
@click.option("--only", type=shared.TEXT, multiple=True, metavar="A,B", help="Use only these columns. Repeatable.")
@click.option("--exclude", type=shared.TEXT, multiple=True, metavar="A,B", help="Leave these columns out. Repeatable.")
@shared.weight
@shared.layout
@shared.output
def command(data: str, **options: Any) -> None:
    """Write a model file to edit, from the columns of DATA.

    \b
    Example:
      bnem init visits.csv --target Diagnosis -o net.yaml
    """
    from bnem.cases.options import ReadOptions
    from bnem.tasks.init import init

    with Session(options, [data]) as session:
        if session.form() not in (None, "yaml"):
            raise click.UsageError(
                "init writes YAML, for its comments. Name a .yaml file, and `bnem convert` it later."
            )
        choices = (options[key] for key in ("target", "classes", "only", "exclude"))
        lines = init(data, session.build(ReadOptions), *choices)
        session.write(lines)
        left_out = sum(line.startswith("  # ") for line in lines)
        session.finish(
            f"Variables: {sum(line.startswith('  ') for line in lines) - left_out}. Columns commented out: {left_out}."
        )
