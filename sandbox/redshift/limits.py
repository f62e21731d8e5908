"""Detects SQL that Postgres accepts but Redshift rejects or runs differently, per its Database Developer Guide."""

import re
from collections.abc import Iterator

QUOTED_OR_COMMENT = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|--[^\n]*""")
DEFINES_COLUMNS = r"^(create (temp\w* )?table|alter table) "
FORBIDDEN_PATTERNS = {
    "text and bare varchar hold 256 bytes": DEFINES_COLUMNS + r".*\b(text|varchar|character varying)\b(?! ?\()",
    "a bare numeric has no decimals": DEFINES_COLUMNS + r".*\b(numeric|decimal)\b(?! ?\()",
    "key constraints are not enforced": r"\b(primary key|unique|foreign key|references)\b",
    "no JSON, UUID or serial types": r"\b(jsonb?|uuid|(big)?serial)\b",
    "no arrays": r"\[|\barray\b|\b(any|unnest) ?\(",
    "no indexes, sequences or triggers": r"^create (or replace )?(index|sequence|trigger)\b|\bnextval\b",
    "no partitions or check constraints": DEFINES_COLUMNS + r".*\b(partition (by|of)|check ?\()",
    "no VALUES list as a table": r"\( ?values\b|^values\b",
    "no such function": r"\b(pg_(try_)?advisory\w+|string_agg|array_agg|generate_series) ?\(",
    "no ON CONFLICT, RETURNING or savepoints": r"\b(on conflict|returning|savepoint)\b",
    "no COPY from the client": r"\b(stdin|stdout)\b",
    "TRUNCATE commits": r"^truncate\b",
    "one column per ALTER TABLE": r"^alter table .*, ?(add|drop|alter) ",
    "no read committed": r"\bread committed\b",
    "MERGE takes no WITH": r"^with .*\bmerge into\b",
    "no WINDOW, FILTER, LATERAL, DISTINCT ON or MATERIALIZED": (
        r"\bwindow \w+ as\b|\) ?filter ?\(|\blateral\b|\bdistinct on\b|\bas (not )?materialized\b"
    ),
    "an ordered first_value needs a frame": r"\b(first|last)_value ?\([^)]*\) over \((?![^)]*\brows\b)[^)]*order by",
    "COPY needs a manifest, as a path is a prefix": r"^copy (?!.*\bmanifest\b)",
    "COPY needs an IAM role": r"^copy (?!.*\biam_role\b)|\b(credentials|access_key_id|secret_access_key)\b",
    "CSV needs a null marker": r"^copy (?!.*\bnull as\b).*\bcsv\b",
    "COPY must not change or skip values": r"\b(truncatecolumns|maxerror|acceptinvchars|emptyasnull|blanksasnull)\b",
}
MAX_VARCHAR_BYTES = 65_535
MAX_PRECISION = 38


def normalize_statement(statement: str) -> str:
    """Return `statement` in lower case on one line, without comments and with empty quoted strings."""
    blanked = QUOTED_OR_COMMENT.sub(lambda match: " " if match[0][0] == "-" else match[0][0] * 2, statement)
    return " ".join(blanked.lower().split())


class LimitChecker:
    """Checks the statements of one session, because some limits depend on the current transaction."""

    def __init__(self) -> None:
        self._transaction: list[str] | None = None

    def find_violations(self, statement: str) -> list[str]:
        """Return the limits that `statement` violates, and update the transaction state."""
        text = normalize_statement(statement)
        violations = [limit for limit, pattern in FORBIDDEN_PATTERNS.items() if re.search(pattern, text)]
        if any(int(size) > MAX_VARCHAR_BYTES for size in re.findall(r"\bvarchar ?\((\d+)", text)):
            violations.append("varchar holds at most 65,535 bytes")
        if any(int(digits) > MAX_PRECISION for digits in re.findall(r"\b(?:numeric|decimal) ?\((\d+)", text)):
            violations.append("numeric holds at most 38 digits")
        violations += self._iter_transaction_violations(text)
        verb = text.partition(" ")[0].rstrip(";")
        if verb in ("begin", "commit", "rollback"):
            self._transaction = [] if verb == "begin" else None
        elif self._transaction is not None:
            self._transaction.append(verb)
        return violations

    def _iter_transaction_violations(self, text: str) -> Iterator[str]:
        earlier_verbs = self._transaction or []
        if self._transaction is not None and re.match(r"alter table .*\balter column\b", text):
            yield "no ALTER COLUMN in a transaction"
        if re.match(r"(insert|delete|update|merge) ", text) and earlier_verbs[:1] != ["lock"]:
            yield "a write needs a transaction that starts with LOCK"
        if text.startswith("copy ") and "lock" in earlier_verbs:
            yield "COPY under a lock stops readers"
