"""Import a file's steps and historical counts: compute the changes, then store all of them or none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import NamedTuple

from psycopg import Rollback

from webfunnel.funnel.descriptions import compute_definition_hashes
from webfunnel.funnel.import_files import StepLine, ValidationErrors, VisitorLine
from webfunnel.funnel.step_edits import (
    StepChange,
    StepValidator,
    fold_name,
    lock_steps,
    normalize_names,
    reject_duplicate_name,
    reject_similar_funnel,
    upsert_step,
    validate_fields,
)
from webfunnel.funnel.steps import NEW_STEP, Step, get_property_id, read_steps, validate_step_count
from webfunnel.settings import Settings
from webfunnel.settings.values import normalize_name
from webfunnel.warehouse.db import Warehouse

EARLIEST_IMPORT_YEAR = 2000
SOURCE_COLUMNS = frozenset({"ga_filter", "property_id", "source_table", "date_column", "user_column", "active"})


@dataclass
class _Entry:
    """One step that exists after the import."""

    old: Step | None
    new: Step
    line: StepLine | None = None
    """None if the file lacks the step."""

    @property
    def changed_columns(self) -> list[str]:
        names = [field.name for field in fields(Step)]
        return [name for name in names if not self.old or getattr(self.old, name) != getattr(self.new, name)]


class ImportResult(NamedTuple):
    row_counts: Counter[str]
    """By printed label, such as "steps added"."""
    descriptions: list[str]
    """One line per changed step, which says whether its history is reloaded."""
    changed_funnels: set[str]


@dataclass(frozen=True)
class StepImporter:
    db: Warehouse
    settings: Settings
    validate_step: StepValidator
    should_prune: Callable[[Step], bool] = lambda step: False
    """Returns whether to deactivate a step that the file lacks."""
    validates_unchanged_steps: bool = True

    def import_lines(
        self, step_lines: Sequence[StepLine], visitor_lines: Sequence[VisitorLine], today: date, *, dry_run: bool
    ) -> ImportResult:
        """Store the steps and then the visitor counts, in one transaction, which a `dry_run` rolls back."""
        with lock_steps(self.db):
            entries = self._plan_entries(step_lines, read_steps(self.db))
            # Steps with an explicit id are stored first, so that no generated id collides with one.
            entries.sort(key=lambda entry: not entry.new.funnel_step_id)
            result = self._summarize_entries(entries)
            if not dry_run or visitor_lines:  # an insert uses up an id even if it is rolled back
                for entry in entries:
                    if entry.changed_columns:
                        upsert_step(self.db, entry.new)
            if visitor_lines:
                result.row_counts.update(_import_visitors(self.db, visitor_lines, today))
            if dry_run:
                raise Rollback
        return result

    def _plan_entries(self, lines: Sequence[StepLine], stored_steps: Sequence[Step]) -> list[_Entry]:
        """Return an entry per line and then per other stored step, or raise one error that lists every invalid line."""
        errors = ValidationErrors()
        entries = list(self._iter_line_entries(lines, stored_steps, errors))
        listed_steps = {entry.old for entry in entries}
        entries += [
            _Entry(step, replace(step, active=False) if self.should_prune(step) else step)
            for step in stored_steps
            if step not in listed_steps
        ]
        errors.raise_if_any()
        validate_step_count(sum(entry.new.active for entry in entries))
        self._reject_duplicates(entries)
        _resolve_position_collisions(entries)
        return entries

    def _iter_line_entries(
        self, lines: Sequence[StepLine], stored_steps: Sequence[Step], errors: ValidationErrors
    ) -> Iterator[_Entry]:
        matcher = _StepMatcher(lines, stored_steps, self.settings)
        locations_by_identity: dict[object, str] = {}
        for line in lines:
            with errors.collect_at(line.location):
                old = matcher.find_stored_step(line)
                entry = _Entry(old, _apply_line(line, old, stored_steps), line)
                validate_fields(StepChange(old, new := entry.new))
                identities = {
                    "step": new.funnel_step_id or (new.funnel, new.name, new.property_id),
                    "key": new.step_key,
                }
                for noun, value in identities.items():
                    first_location = locations_by_identity.setdefault((noun, value), line.location) if value else None
                    if first_location is not None and first_location is not line.location:
                        raise ValueError(f"this {noun} is also at {first_location}. Remove or rename one.")
                if new.active and (
                    self.validates_unchanged_steps or SOURCE_COLUMNS.intersection(entry.changed_columns)
                ):
                    self.validate_step(new)
                yield entry

    def _reject_duplicates(self, entries: Sequence[_Entry]) -> None:
        """Raise an error for names that active steps would share. A line with an id may restore any exported step."""
        errors, active_steps = ValidationErrors(), [entry.new for entry in entries if entry.new.active]
        funnels, steps_by_name = {step.funnel for step in active_steps}, defaultdict(list)
        new_funnels = funnels - {entry.old.funnel for entry in entries if entry.old and entry.old.active}
        for step in active_steps:
            steps_by_name[fold_name(step.name)].append(step)
        for entry in entries:
            if entry.line and entry.new.active and not entry.line.values.get("funnel_step_id"):
                change = StepChange(entry.old if entry.old and entry.old.active else None, entry.new)
                namesakes = [step for step in steps_by_name[fold_name(entry.new.name)] if step is not entry.new]
                with errors.collect_at(entry.line.location):
                    reject_similar_funnel(entry.new.funnel, funnels if entry.new.funnel in new_funnels else ())
                    reject_duplicate_name(change, namesakes, self.settings.property_id)
        errors.raise_if_any()

    def _summarize_entries(self, entries: Sequence[_Entry]) -> ImportResult:
        result = ImportResult(Counter(), [], set())
        implicit_positions = _compute_implicit_positions([entry.old for entry in entries if entry.old])
        for entry in entries:
            old, new, columns = entry.old, entry.new, entry.changed_columns
            if old and old.position is None and new.position == implicit_positions[old]:
                columns.remove("position")
            if not columns:
                result.row_counts.update(["steps unchanged"] if entry.line else [])
                continue
            if not old:
                verb, label, details = "add", "added", "loads its history" if new.active else "inactive"
            elif not entry.line and "active" in columns:
                verb, label, details = "deactivate", "deactivated", "keeps its history"
            else:
                verb, label = ("change", "changed") if entry.line else ("move", "moved")
                details = self._describe_edit(old, new, columns)
            result.row_counts[f"steps {label}"] += 1
            result.descriptions.append(f"{verb:<10} {new.label}: {details}")
            result.changed_funnels.update({new.funnel, (old or new).funnel})
        return result

    def _describe_edit(self, old: Step, new: Step, columns: Sequence[str]) -> str:
        is_redefined = False
        if SOURCE_COLUMNS.intersection(columns):
            hashes = compute_definition_hashes(self.db, self.settings, [old, new])
            is_redefined = hashes[old] != hashes[new]
        differences = [f"{column} {getattr(old, column)!r} -> {getattr(new, column)!r}" for column in columns]
        return f"{', '.join(differences)}; {'reloads its history' if is_redefined else 'keeps its history'}"


class _StepMatcher:
    """Finds the stored step that a line updates: by its id, or else by its key, or else by its name."""

    def __init__(self, lines: Sequence[StepLine], stored_steps: Sequence[Step], settings: Settings) -> None:
        self.settings = settings
        self.steps_by_id = {step.funnel_step_id: step for step in stored_steps}
        self.steps_by_key = {step.step_key: step for step in stored_steps if step.step_key}
        listed_steps = [replace(NEW_STEP, **line.values) for line in lines]
        self.label_counts = Counter(
            _get_folded_label(step) for step in listed_steps if not self._find_by_id_or_key(step)
        )
        # A step that one line identifies may be renamed, which frees its name for another line.
        identified_steps = set(map(self._find_by_id_or_key, listed_steps))
        self.steps_by_name: dict[str, list[Step]] = defaultdict(list)
        for step in stored_steps:
            if step not in identified_steps:
                self.steps_by_name[fold_name(step.name)].append(step)

    def find_stored_step(self, line: StepLine) -> Step | None:
        step = replace(NEW_STEP, **line.values)
        match = self._find_by_id_or_key(step)
        if step.funnel_step_id:
            self._validate_id(step, match)
        if step.funnel_step_id or match:
            return match
        matches = self._match_yaml_name(step) if line.is_complete else self._match_exact_name(step, line.values)
        if len(matches) > 1:
            hint = "Deactivate all but one." if line.is_complete else "Give its funnel_step_id."
            raise ValueError(f"{len(matches)} stored steps are called {step.name!r}. {hint}")
        return next(iter(matches), None)

    def _find_by_id_or_key(self, step: Step) -> Step | None:
        if step.funnel_step_id:
            return self.steps_by_id.get(step.funnel_step_id)
        return self.steps_by_key.get(step.step_key or "")

    def _validate_id(self, step: Step, match: Step | None) -> None:
        if match and match.name.strip() != normalize_name(step.name) and _get_source(match) != _get_source(step):
            raise ValueError(
                f"id {step.funnel_step_id} belongs to the step {match.name!r}, which has another name and another "
                "filter or table. Use an unused id; to edit that step, change its name and its filter in two imports."
            )
        if (key_owner := self.steps_by_key.get(step.step_key or "")) and key_owner is not match:
            raise ValueError(f"the key {step.step_key!r} belongs to the step {key_owner.name!r}. Use another key.")

    def _match_exact_name(self, step: Step, columns: Collection[str]) -> list[Step]:
        """Return the steps that have the name of `step`, and its funnel and property if `columns` has those."""
        property_id = get_property_id(step, self.settings)
        return [
            stored
            for stored in self.steps_by_name[fold_name(step.name)]
            if stored.name.strip() == normalize_name(step.name)
            and ("funnel" not in columns or stored.funnel.strip() == normalize_name(step.funnel))
            and ("property_id" not in columns or get_property_id(stored, self.settings) == property_id)
        ]

    def _match_yaml_name(self, step: Step) -> list[Step]:
        """Another case or property is an edit of the step, unless the file lists that name more than once."""
        matches, label = self._match_exact_name(step, ("funnel", "property_id")), _get_folded_label(step)
        if not matches and self.label_counts[label] == 1:
            namesakes = self.steps_by_name[fold_name(step.name)]
            matches = [stored for stored in namesakes if _get_folded_label(stored) == label]
        return [stored for stored in matches if stored.active] or matches[-1:]


def _get_folded_label(step: Step) -> tuple[str, str]:
    return fold_name(step.funnel), fold_name(step.name)


def _get_source(step: Step) -> tuple[str, str | None]:
    return (step.ga_filter or "").strip(), step.source_table


def _apply_line(line: StepLine, old: Step | None, stored_steps: Sequence[Step]) -> Step:
    values = {column: value for column, value in line.values.items() if value or column != "funnel_step_id"}
    new = normalize_names(StepChange(old, replace(old or NEW_STEP, **values)), stored_steps)
    return replace(new, ga_filter=old.ga_filter) if old and _get_source(old) == _get_source(new) else new


def _compute_implicit_positions(stored_steps: Sequence[Step]) -> dict[Step, int]:
    """Return each step's index in its funnel, from 1, which is what a step without a position has."""
    funnel_sizes: Counter[str] = Counter()
    positions = {}
    for step in sorted(stored_steps, key=lambda step: (step.position is None, step.position, step.funnel_step_id)):
        funnel_sizes[step.funnel] += 1
        positions[step] = funnel_sizes[step.funnel]
    return positions


def _resolve_position_collisions(entries: Sequence[_Entry]) -> None:
    """Make the positions of each funnel in the file distinct. The file's come first, and other steps move down."""
    used_positions: dict[str, set[int]] = {entry.new.funnel: set() for entry in entries if entry.line}
    positioned_entries = [
        entry for entry in entries if entry.new.funnel in used_positions and entry.new.position is not None
    ]
    for is_from_file in (True, False):
        # The next free position is after those of all earlier steps, so the steps that move keep their order.
        for entry in sorted(positioned_entries, key=lambda entry: entry.new.position or 0):
            if bool(entry.line and "position" in entry.line.values) == is_from_file:
                position = entry.new.position or 0
                while position in used_positions[entry.new.funnel]:
                    position += 1
                used_positions[entry.new.funnel].add(position)
                entry.new = replace(entry.new, position=position)


def _import_visitors(db: Warehouse, lines: Sequence[VisitorLine], today: date) -> Counter[str]:
    step_ids = {step.funnel_step_id for step in read_steps(db)}
    errors = ValidationErrors()
    for line in lines:
        if line.funnel_step_id not in step_ids:
            errors.append(f"{line.location}: no step has the id {line.funnel_step_id}. Import that step first.")
        elif line.date.year < EARLIEST_IMPORT_YEAR or line.date >= today:
            errors.append(f"{line.location}: {line.date} is not a finished day since {EARLIEST_IMPORT_YEAR}.")
    errors.raise_if_any()
    row = db.fetch_one(
        "funnel/import_visitors",
        step_ids=[line.funnel_step_id for line in lines],
        days=[line.date for line in lines],
        visitors=[line.visitors for line in lines],
    )
    unchanged_count = len(lines) - row.added - row.replaced
    # The labels are printed, and refer to the command's --figures option.
    return Counter({"figures added": row.added, "figures replaced": row.replaced, "figures unchanged": unchanged_count})
