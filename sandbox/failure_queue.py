"""Failure injection, shared by the fake servers."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

CallT = TypeVar("CallT")
FailureT = TypeVar("FailureT")


@dataclass
class _Entry(Generic[CallT, FailureT]):
    failure: FailureT
    remaining_count: int | None
    predicate: Callable[[CallT], object] | None


class FailureQueue(Generic[CallT, FailureT]):
    """The injected failures of one server, matched against calls in insertion order. Thread-safe."""

    def __init__(self) -> None:
        self._entries: list[_Entry[CallT, FailureT]] = []
        self._lock = threading.Lock()

    def add(self, failure: FailureT, times: int | None, when: Callable[[CallT], object] | None) -> None:
        """Queue `failure` for the next `times` calls that match `when`. None means no limit and any call."""
        self._entries.append(_Entry(failure, times, when))

    def clear(self) -> None:
        """Remove all queued failures."""
        self._entries = []

    def pop_matching(self, call: CallT) -> FailureT | None:
        """Return the first failure that matches `call` and decrement its count, or return None."""
        with self._lock:
            for entry in self._entries:
                if entry.remaining_count != 0 and (entry.predicate is None or entry.predicate(call)):
                    if entry.remaining_count is not None:
                        entry.remaining_count -= 1
                    return entry.failure
        return None
