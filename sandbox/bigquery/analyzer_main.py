# mypy: disable-error-code="import-not-found"
"""Runs ZetaSQL in its own environment. Reads one JSON request per line and writes one JSON response per line."""

import json
import sys
from functools import cache
from typing import Any

import wasmtime
from zetasql.core import ServerError, wasm_client
from zetasql.wasi import get_wasm_path
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.public import type_pb2

# The features in BigQuery's reference. Enabling all ZetaSQL features would accept lambdas and other invalid SQL.
FEATURES = """
    ADDITIONAL_STRING_FUNCTIONS ALLOW_DASHES_IN_TABLE_NAME ALLOW_REGEXP_EXTRACT_OPTIONALS ANALYTIC_FUNCTIONS
    BARE_ARRAY_ACCESS BIGNUMERIC_TYPE BY_NAME CIVIL_TIME CONCAT_MIXED_TYPES CORRESPONDING CORRESPONDING_FULL
    DATE_ARITHMETICS DATE_TIME_CONSTRUCTORS DECIMAL_ALIAS DISABLE_FLOAT32 EXTENDED_DATE_TIME_SIGNATURES
    FORMAT_IN_CAST GROUPING_BUILTIN GROUPING_SETS GROUP_BY_ALL GROUP_BY_ARRAY GROUP_BY_ROLLUP GROUP_BY_STRUCT
    HAVING_IN_AGGREGATE INTERVAL_TYPE IS_DISTINCT JSON_ARRAY_FUNCTIONS JSON_TYPE JSON_VALUE_EXTRACTION_FUNCTIONS
    LIKE_ANY_SOME_ALL LIMIT_IN_AGGREGATE NAMED_ARGUMENTS NULLS_FIRST_LAST_IN_ORDER_BY
    NULL_HANDLING_MODIFIER_IN_AGGREGATE NULL_HANDLING_MODIFIER_IN_ANALYTIC NUMERIC_TYPE ORDER_BY_IN_AGGREGATE PIVOT
    QUALIFY SAFE_FUNCTION_CALL SELECT_STAR_EXCEPT_REPLACE TABLESAMPLE UNPIVOT WEEK_WITH_WEEKDAY WITH_ON_SUBQUERY
    WITH_RECURSIVE
"""
LANGUAGE = {
    "product_mode": "PRODUCT_EXTERNAL",
    "enabled_language_features": [f"FEATURE_{name}" for name in FEATURES.split()],
    "reserved_keywords": ["QUALIFY"],
}
VALUE, KEY = ({"kind": f"ARG_TYPE_ANY_{number}", "options": {"cardinality": "REQUIRED"}} for number in (1, 2))
BIGQUERY_AGGREGATES = [
    {
        "name_path": [name],
        "group": "BigQuery",
        "mode": "AGGREGATE",
        "signature": [{"argument": [VALUE, KEY], "return_type": VALUE}],
    }
    for name in ("min_by", "max_by")
]


def build_wasm_config() -> Any:
    """Return a wasmtime configuration that minimizes start-up time."""
    config = wasmtime.Config()
    config.cache = True
    config.cranelift_opt_level = "none"
    return config


@cache
def get_client() -> Any:
    """Return the cached ZetaSQL client."""
    wasm_client.Config = build_wasm_config
    return wasm_client.WasmClient(get_wasm_path())


@cache
def register_catalog(tables_json: str) -> int:
    """Register a catalog of the tables and return its ID. Each resolves as `p.d.t` and as `p`.`d`.`t`."""
    request = service.RegisterCatalogRequest(
        simple_catalog={
            "name": "root",
            "builtin_function_options": {"language_options": LANGUAGE},
            "custom_function": BIGQUERY_AGGREGATES,
        }
    )
    for name, columns in json.loads(tables_json).items():
        catalog = request.simple_catalog
        *namespaces, table = name.split(".")
        if namespaces:
            catalog.table.add(name=name, column=columns)
        for namespace in namespaces:
            matches = [child for child in catalog.catalog if child.name == namespace]
            catalog = matches[0] if matches else catalog.catalog.add(name=namespace)
        catalog.table.add(name=table, column=columns)
    response = get_client().call_grpc_func("ZetaSqlLocalService_RegisterCatalog", request, service.RegisterResponse)
    return int(response.registered_id)


def analyze_query(sql: str, tables: dict[str, Any], parameters: list[Any]) -> dict[str, Any]:
    """Return the result columns of `sql` under "columns", or the analyzer's message under "error"."""
    request = service.AnalyzeRequest(
        sql_statement=sql,
        registered_catalog_id=register_catalog(json.dumps(tables)),
        options={"language_options": LANGUAGE, "query_parameters": parameters, "default_timezone": "UTC"},
    )
    try:
        response = get_client().call_grpc_func("ZetaSqlLocalService_Analyze", request, service.AnalyzeResponse)
    except ServerError as error:
        return {"error": error.raw_error.partition("Message: ")[2] or error.raw_error}
    columns = response.resolved_statement.resolved_query_stmt_node.output_column_list
    return {"columns": [(column.name, format_type(column.column.type)) for column in columns]}


def format_type(type_proto: Any) -> str:
    """Return BigQuery's name for a ZetaSQL type."""
    name: str = type_pb2.TypeKind.Name(type_proto.type_kind).removeprefix("TYPE_")
    if name == "ARRAY":
        return f"ARRAY<{format_type(type_proto.array_type.element_type)}>"
    if name == "STRUCT":
        fields = (
            f"{field.field_name} {format_type(field.field_type)}".strip() for field in type_proto.struct_type.field
        )
        return f"STRUCT<{', '.join(fields)}>"
    return "FLOAT64" if name == "DOUBLE" else name


if __name__ == "__main__":
    get_client()
    for line in sys.stdin:
        print(json.dumps(analyze_query(**json.loads(line))), flush=True)
