"""A tool's JSON schema as a model should see it."""

from collections.abc import Callable

from agent_runtime.providers.wire import Json

STATED_KEYWORDS = {
    "contentMediaType": "Format: {}.",
    "minLength": "At least {} characters.",
    "maxLength": "At most {} characters.",
    "pattern": "Must match the regular expression {}",
    "minItems": "At least {} items.",
    "maxItems": "At most {} items.",
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "exclusiveMinimum": "More than {}.",
    "exclusiveMaximum": "Less than {}.",
    "multipleOf": "A multiple of {}.",
}


def with_stated_bounds(schema: Json) -> Json:
    """Move bounds into descriptions.

    llama.cpp enforces `maxLength` by cutting mid-word, and Anthropic's JSON mode refuses bounds.
    The runtime validates the answer against the real schema.
    """
    stated = [words.format(schema[key]) for key, words in STATED_KEYWORDS.items() if key in schema]
    result = {key: value for key, value in schema.items() if key not in STATED_KEYWORDS}
    if stated:
        result["description"] = " ".join([schema.get("description", ""), *stated]).strip()
    return _map_subschemas(result, with_stated_bounds)


def with_closed_objects(schema: Json) -> Json:
    if schema.get("type") == "object":
        schema = {**schema, "additionalProperties": False}
    return _map_subschemas(schema, with_closed_objects)


def _map_subschemas(schema: Json, change: Callable[[Json], Json]) -> Json:
    def visit(subschema: Json | bool) -> Json | bool:
        return subschema if isinstance(subschema, bool) else change(subschema)

    result = dict(schema)
    for key, value in schema.items():
        if key in {"properties", "$defs"}:
            result[key] = {name: visit(subschema) for name, subschema in value.items()}
        elif key in {"anyOf", "oneOf", "allOf", "prefixItems"}:
            result[key] = [visit(subschema) for subschema in value]
        elif key in {"items", "additionalProperties"}:
            result[key] = visit(value)
    return result
