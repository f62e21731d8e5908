"""`webfunnel verify`."""

from collections.abc import Sequence

import click

from webfunnel.cli.options import get_pipeline_name
from webfunnel.settings import find_pipeline
from webfunnel.terminal import escape_control_characters


@click.command("verify")
@click.argument("step_names", metavar="[STEP]...", nargs=-1)
@click.option("--steps", "step_count", type=click.IntRange(1), default=5, help="Random steps, if no STEP is named.")
@click.option("--dates", "date_count", type=click.IntRange(1), default=5, help="Final dates per step.")
@click.option("--seed", type=int, help="Repeat a sample. Default: a new one each time.")
def verify_counts(step_names: Sequence[str], step_count: int, date_count: int, seed: int | None) -> None:
    """Refetch a sample of the stored counts, and print the differences with their likely causes. Writes nothing.

    Each STEP is the name of a step or a funnel.
    """
    pipeline = find_pipeline(get_pipeline_name())
    from webfunnel.orchestration.verification import verify_pipeline  # imports Airflow
    from webfunnel.verification import Sample

    verification = verify_pipeline(pipeline, Sample(step_names, step_count, date_count, seed))
    click.echo("\n".join(map(escape_control_characters, str(verification).split("\n"))))
    click.get_current_context().exit(int(not verification.has_passed))
