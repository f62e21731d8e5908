"""Reads a filter in any supported format into a validated expression."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

from webfunnel.filters.catalog import FieldCatalog
from webfunnel.filters.expression import Expression
from webfunnel.filters.request import split_by_field_type
from webfunnel.filters.step_validation import validate_step_expression
from webfunnel.filters.syntax import MAX_LENGTH, SyntaxNode, validate_length
from webfunnel.filters.text_parser import parse_text
from webfunnel.filters.translation import translate_node
from webfunnel.filters.tree_parser import parse_tree

FilterSource: TypeAlias = str | Mapping[str, Any] | None

_EMPTY_FIELD_MAP: Mapping[str, str] = MappingProxyType({})

# Matches text that starts like JSON or YAML rather than like filter text.
_DOCUMENT_START = re.compile(r"""\s*(?:[{\[#]|-[-\s]|["']?\w+["']?\s*:(?:\s|$))""")


def read_filter(
    source: FilterSource, catalog: FieldCatalog, field_map: Mapping[str, str] = _EMPTY_FIELD_MAP
) -> Expression | None:
    """Return the expression of a report filter, or None if `source` is blank and so matches all visitors.

    `source` is filter text, JSON or YAML text, or a mapping. `field_map` overrides the translation of Universal
    Analytics names. Raise `FilterError` if the filter is invalid or a GA4 request cannot express it.
    """
    expression = _read_expression(source, catalog, field_map)
    split_by_field_type(expression)  # Fail here rather than when the request is built.
    return expression


def read_step_filter(
    source: FilterSource, catalog: FieldCatalog, field_map: Mapping[str, str] = _EMPTY_FIELD_MAP
) -> Expression | None:
    """Return the expression of a funnel step's filter, like `read_filter`.

    Also raise `FilterError` if the filter would miscount the step's visitors.
    """
    expression = _read_expression(source, catalog, field_map)
    if expression is not None:
        validate_step_expression(expression)
    return expression


def _read_expression(source: FilterSource, catalog: FieldCatalog, field_map: Mapping[str, str]) -> Expression | None:
    root = _parse_source(source)
    return None if root is None else translate_node(root, catalog, field_map)


def _parse_source(source: FilterSource) -> SyntaxNode | None:
    if not isinstance(source, str):
        return None if source is None or source == {} else parse_tree(source)
    validate_length(len(source), f"character {MAX_LENGTH + 1}")
    if not source.strip():
        return None
    if not _DOCUMENT_START.match(source):
        return parse_text(source)
    from webfunnel.filters.documents import load_document  # imports PyYAML, which filter text does not need

    tree = load_document(source)
    return None if tree == {} else parse_tree(tree)
