"""Errors of publishing. They are collected, so that a failing table or destination stops no other."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import psycopg

from webfunnel.problems import Problem, RetryableError
from webfunnel.publish.relations import Relation

PENDING_CHANGES_HINT = "Unpublished changes remain pending, and the next run retries them."


class RelationErrors:
    """The errors of one destination, by table or view name."""

    def __init__(self) -> None:
        self.errors: dict[str, Problem] = {}

    @contextmanager
    def collect(self, name: str) -> Iterator[None]:
        """Store a `Problem` or a data error from the block as the error of `name`, and suppress it."""
        try:
            yield
        except Problem as error:
            self.errors[name] = error
        except psycopg.DataError as error:
            details = " ".join(filter(None, [f"{error.diag.message_primary or error}.", error.diag.message_detail]))
            self.errors[name] = Problem(
                f"A value does not fit its type in the destination: {details}",
                "Correct or delete the value in Postgres.",
            )

    def iter_unaffected_views(self, views: Iterable[Relation]) -> Iterator[Relation]:
        """Yield those of `views`, which are in dependency order, that read no failed relation at any depth."""
        skipped_names: set[str] = set()
        for view in views:
            if skipped_names.union(self.errors).isdisjoint(view.sources):
                yield view
            else:
                skipped_names.add(view.name)

    def raise_if_any(self) -> None:
        """Raise one error that lists every stored error."""
        if self.errors:
            raise combine_publish_errors(self.errors)


def combine_publish_errors(errors: Mapping[str, Problem]) -> Problem:
    """Return one error that states each distinct cause and hint once. It is retryable if any of `errors` is."""
    names_by_cause: dict[str, list[str]] = {}
    for name, error in errors.items():
        names_by_cause.setdefault(error.cause, []).append(name)
    hints = dict.fromkeys(error.hint.removesuffix(f" {PENDING_CHANGES_HINT}") for error in errors.values())
    error_class = RetryableError if any(isinstance(error, RetryableError) for error in errors.values()) else Problem
    return error_class(
        " ".join(f"{', '.join(names)}: {cause}" for cause, names in names_by_cause.items()),
        " ".join([*hints, PENDING_CHANGES_HINT]),
    )
