"""The JSON Schema of the settings file, from the models that validate it.

The library parses every YAML scalar as a string, while an editor parses 5 as a number, "5" as a string and an empty
value as null. So each type is widened to all the representations that the library accepts.
"""

from typing import Any, Literal, Union

from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from webfunnel.ads.spec import QuerySpec
from webfunnel.analyses.saved import KINDS
from webfunnel.reports.spec import ReportSpec
from webfunnel.settings import Settings
from webfunnel.settings.ads import AdsSettings
from webfunnel.settings.named_entries import load_presets
from webfunnel.settings.validation import Section

BLANK = {"enum": [None, ""]}
VARIABLE_REFERENCE = {"type": "string", "pattern": r"\$\{"}


class YamlSchemaGenerator(GenerateJsonSchema):
    """Generates the widened schemas. Pydantic fixes the method names."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": "^[0-9][0-9_]*$"}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": "^[0-9.][0-9_.e]*$"}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return {"enum": [True, False, "true", "false", "yes", "no", "on", "off", 1, 0]}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """Let a list with a before-validator also accept a single item, or several items in one string."""
        strict_schema = super().function_before_schema(schema)
        if strict_schema.get("type") != "array":
            return strict_schema
        return {"anyOf": [strict_schema, strict_schema["items"], {"type": "string"}]}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        """Let keys hold a variable, optional keys be blank, and a section with its own before-validator be a string."""
        section = super().model_schema(schema)
        for key, value in section["properties"].items():
            annotations = {name: value.pop(name) for name in ("description", "default") if name in value}
            if value:
                variants = value["anyOf"] if value.keys() == {"anyOf"} else [value]
                variants = [*(variant for variant in variants if variant != {"type": "null"}), VARIABLE_REFERENCE]
                value = {"anyOf": variants if key in section.get("required", ()) else [*variants, BLANK]}
            section["properties"][key] = annotations | value
        # A short form is a string such as `clicks desc`.
        has_short_form = _list_before_validators(schema["cls"]) != _list_before_validators(Section)
        return section | ({"type": ["object", "string"]} if has_short_form else {})

    def p_arguments_schema(self, arguments: Any, var_args_schema: Any) -> JsonSchemaValue:
        """Omit the titles that older pydantic releases give to the items of a named tuple."""
        schema = super().p_arguments_schema(arguments, var_args_schema)
        for item in schema.get("prefixItems", ()):
            item.pop("title", None)
        return schema

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def build_settings_schema() -> dict[str, Any]:
    """Return the JSON Schema of the settings file.

    `Settings` leaves the entries of `reports`, `analyses` and `ads.queries` untyped, so their models are added here.
    """
    analysis_models = [
        create_model(model.__name__, __base__=model, kind=(_build_literal(kind), ...)) for kind, model in KINDS.items()
    ]
    ads_model = create_model(
        "AdsSettings",
        __base__=AdsSettings,
        queries=_build_list_field("queries", QuerySpec, _build_literal(*load_presets("webfunnel.ads"))),
    )
    settings_model = create_model(
        "webfunnel settings",
        __base__=Settings,
        reports=_build_list_field("reports", ReportSpec, _build_literal(*load_presets("webfunnel.reports"))),
        analyses=_build_list_field("analyses", *analysis_models),
        ads=(ads_model | None, None),
    )
    return {"$schema": YamlSchemaGenerator.schema_dialect} | settings_model.model_json_schema(
        schema_generator=YamlSchemaGenerator
    )


def _build_list_field(plural: str, *variants: Any) -> Any:
    entry_type: Any = Union[variants]  # noqa: UP007
    return list[entry_type], Field([], description=f"List the {plural}, each starting with a dash.")


def _build_literal(*names: str) -> Any:
    return Literal[names]


def _list_before_validators(model: type[BaseModel]) -> set[str]:
    validators = model.__pydantic_decorators__.model_validators
    return {name for name, validator in validators.items() if validator.info.mode == "before"}
