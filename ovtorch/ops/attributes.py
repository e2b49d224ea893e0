"""A layer's `<data>` strings, parsed and validated by the type hints of an op's `Attributes`."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ovtorch.ir import limits
from ovtorch.ir.errors import IRError
from ovtorch.ir.types import ElementType

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_type_hints = cache(get_type_hints)


def parse_attributes(schema: Any, data: Mapping[str, str]) -> Any:
    """An instance of the dataclass `schema`. The field for `exclude-pad` is `exclude_pad`, and for `a.b` it is `b`."""
    texts = {_field_name(name): text for name, text in data.items()}
    values = {}
    for field in fields(schema):
        if field.name in texts:
            try:
                values[field.name] = _parse(texts[field.name], _type_hints(schema)[field.name])
            except (ValueError, OverflowError, IRError) as error:
                raise IRError(
                    f"its attribute {field.name}={texts[field.name]!r} is invalid: {str(error).rstrip('.')}. "
                    "Correct it, or convert the model again."
                ) from None
        elif field.default is MISSING and field.default_factory is MISSING:
            raise IRError(f"it lacks the attribute {field.name!r}. Add it, or convert the model again.")
    try:
        return schema(**values)
    except ValueError as error:
        raise IRError(f"its attributes are invalid: {error}. Correct them, or convert the model again.") from None


def spell_attributes(attrs: Any, data: Mapping[str, str]) -> dict[str, str]:
    """The strings that parse to `attrs`. Those of `data`, an earlier form, stay wherever they still say the same."""
    keys, before = {_field_name(name): name for name in data}, parse_attributes(type(attrs), data) if data else None
    values = {field.name: getattr(attrs, field.name) for field in fields(attrs)}
    changed = {name: value for name, value in values.items() if before is None or value != getattr(before, name)}
    texts = {**data, **{keys.get(name, name): spell_value(value) for name, value in changed.items()}}
    return {name: text for name, text in texts.items() if changed.get(_field_name(name), text) is not None}


def _field_name(attribute: str) -> str:
    return attribute.rpartition(".")[2].replace("-", "_")


def spell_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(spell_value, value))
    return value.name if isinstance(value, Enum) else str(value).lower() if isinstance(value, bool) else str(value)


def _parse(text: str, hint: Any) -> Any:
    origin, arguments, word = get_origin(hint), get_args(hint), text.strip()
    if origin in (Union, UnionType):
        return _parse(text, next(option for option in arguments if option is not NoneType)) if word else None
    if origin in (tuple, list):
        if word.count(",") >= limits.LIST_LENGTH:
            raise ValueError(f"expected at most {limits.LIST_LENGTH:,} values")
        return origin(_parse(item.strip(), arguments[0]) for item in word.strip("[]").split(",") if item.strip())
    if origin is Literal:
        return _choose(word, {str(option).lower(): option for option in arguments})
    if hint is bool:
        return _choose(word, _BOOLEANS)
    if hint is ElementType:
        return ElementType.parse(word)
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _choose(word, {str(key).lower(): member for member in hint for key in (member.name, member.value)})
    return _integer(word) if hint is int else hint(text)


def _integer(word: str) -> int:
    number = int(word) if word.lstrip("+-").isdigit() else float(word)
    if not (-(2**63) <= number < 2**64 and number == int(number)):  # seeds are unsigned
        raise ValueError("expected an integer of at most 64 bits")
    return int(number)


def _choose(word: str, options: Mapping[str, Any]) -> Any:
    if word.lower() not in options:
        raise ValueError(f"expected one of {', '.join(options)}")
    return options[word.lower()]
