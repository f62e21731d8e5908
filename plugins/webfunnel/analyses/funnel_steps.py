"""A funnel's steps and rules, as a bit mask per event and a list of transitions between steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from webfunnel.analyses.conditions import parse_event_filter, parse_selector
from webfunnel.analyses.specs import EventSelector, Funnel, NamedStep, StepReference
from webfunnel.filters import Expression, describe_filter
from webfunnel.problems import Problem


class Transition(NamedTuple):
    """How an attempt gets from `previous_step` to `step`: by its next candidate event, if that event is a match.

    The predicates are format strings, whose argument is the SQL of an event's mask.
    """

    step: int
    previous_step: int
    is_candidate: str
    """Whether an event either is the step or ends the attempt."""
    is_match: str
    can_continue: str
    """Whether the event of `previous_step` leaves the attempt open."""
    includes_previous_event: bool = False


class ExclusionRule(NamedTuple):
    """`events` end an attempt that has reached `from_step` and has not reached `to_step`."""

    from_step: int
    to_step: int
    events: Sequence[EventSelector]


def parse_step(step: EventSelector | NamedStep, field_map: Mapping[str, str]) -> tuple[str, Expression | None]:
    """Return the display name and the filter expression of a step."""
    if isinstance(step, NamedStep):
        return step.name, parse_event_filter(step.filter, field_map)
    expression = parse_selector(step, field_map)
    return step.strip() if isinstance(step, str) and expression else describe_filter(expression), expression


@dataclass
class FunnelSteps:
    """The steps of a funnel, numbered from 1. Construction raises `Problem` if an option names an invalid step.

    An event's mask has one bit per step, the first step's highest, then one per exclusion rule, then one for an entry.
    """

    spec: Funnel
    field_map: Mapping[str, str]

    def __post_init__(self) -> None:
        spec = self.spec
        self.names, self.expressions = zip(*(parse_step(step, self.field_map) for step in spec.steps), strict=True)
        self.numbers = range(1, len(self.names) + 1)
        self.optional = {self.resolve_step("optional", step) for step in spec.optional}
        if 1 in self.optional:
            raise Problem("The first step cannot be optional.", "Remove it from optional, or from the steps.")
        self.required = [step for step in self.numbers if step not in self.optional]
        self.exclusions = [self._resolve_exclusion(*rule) for rule in spec.exclude_between]
        if spec.exclude:
            self.exclusions.append(ExclusionRule(0, len(self.names) + 1, spec.exclude))
        self.entry_step = 0 if spec.order == "any" else 1
        """In any order, the entry is a step of its own, and its event then counts for the steps that it matches."""

    def resolve_step(self, option_name: str, reference: StepReference) -> int:
        """Return the number of the step that the value `reference` of an option names."""
        text = str(reference).strip()
        matches = [step for step in self.numbers if str(step) == text] or [
            step for step, name in enumerate(self.names, 1) if name == text
        ]
        if len(matches) != 1:
            cause = f"{option_name} cannot be {reference!r}: {len(matches) or 'no'} steps have that name or number."
            steps = ", ".join(f"{step} ({name})" for step, name in enumerate(self.names, 1))
            raise Problem(cause, f"The steps are {steps}.")
        return matches[0]

    def get_previous_step(self, step: int) -> int:
        """Return the last required step before `step`, or 0 for the first step."""
        return max((required for required in self.required if required < step), default=0)

    def get_row_name(self, step: int) -> str:
        """Return the name of the result's row `step`."""
        return f"{step} of {len(self.names)} steps" if self.spec.order == "any" else str(self.names[step - 1])

    def list_transitions(self) -> list[Transition]:
        """Return the transition to each step after the entry."""
        if self.spec.order == "any":
            return list(map(self._build_unordered_transition, self.numbers))
        return list(map(self._build_ordered_transition, self.numbers[1:]))

    def _build_ordered_transition(self, step: int) -> Transition:
        previous_step = self.get_previous_step(step)
        next_required = [required for required in self.required if required >= step][:1]
        is_candidate = _has_any_bit(
            self._get_step_mask({step, *next_required}) | self._get_exclusion_mask(previous_step)
        )
        if self.spec.strict:
            skippable = [optional for optional in self.optional if self.get_previous_step(optional) == previous_step]
            is_candidate = f"({is_candidate} or not {_has_any_bit(self._get_step_mask(skippable))})"
        is_match = _has_any_bit(self._get_step_mask([step]))
        if step in self.optional:  # an event that is also the next required step counts for that one
            is_match += f" and not {_has_any_bit(self._get_step_mask(next_required))}"
        ending_mask = self._get_exclusion_mask(previous_step) & self._get_exclusion_mask(previous_step - 1)
        can_continue = f"not {_has_any_bit(ending_mask if previous_step > 1 else 0)}"
        return Transition(step, previous_step, is_candidate, is_match, can_continue)

    def _build_unordered_transition(self, step: int) -> Transition:
        """A step is searched from the entry on, unless it repeats an earlier step and so needs a later event."""
        definitions = [describe_filter(expression) for expression in self.expressions]
        equal_steps = [other for other in range(1, step) if definitions[other - 1] == definitions[step - 1]]
        previous_step = max(equal_steps, default=0)
        step_mask, exclusion_mask = self._get_step_mask([step]), self._get_exclusion_mask(0)
        can_continue = f"not {_has_any_bit(exclusion_mask if previous_step else 0)}"
        is_candidate, is_match = _has_any_bit(step_mask | exclusion_mask), _has_any_bit(step_mask)
        return Transition(step, previous_step, is_candidate, is_match, can_continue, not previous_step)

    def _get_step_mask(self, steps: Iterable[int]) -> int:
        return sum(1 << (len(self.names) + len(self.exclusions) + 1 - step) for step in steps)

    def _get_exclusion_mask(self, step: int) -> int:
        """Return the bits of the rules that apply between `step` and the next required step."""
        rules = enumerate(reversed(self.exclusions), 1)
        return sum(1 << index for index, rule in rules if rule.from_step <= step < rule.to_step)

    def _resolve_exclusion(
        self, from_step: StepReference, to_step: StepReference, event: EventSelector
    ) -> ExclusionRule:
        first, last = (self.resolve_step("exclude_between", step) for step in (from_step, to_step))
        if first >= last or self.optional & {first, last}:
            raise Problem(
                f"exclude_between cannot be from {from_step!r} to {to_step!r}.",
                "Name two steps that are not optional, the earlier one first.",
            )
        return ExclusionRule(first, last, [event])


def _has_any_bit(mask: int) -> str:
    return f"(({{0}} & {mask}) <> 0)" if mask else "false"
