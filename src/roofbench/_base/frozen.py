"""The read-only mapping of immutable results."""

from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

import msgspec

from roofbench._base.errors import InputError

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class FrozenDict(dict[_Key, _Value]):
    """Unlike a MappingProxyType, this can be pickled, copied and written as JSON."""

    def _refuse(self, *_arguments: object, **_options: object) -> NoReturn:
        raise TypeError("this mapping is read-only; dict(mapping) gives a copy that can be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def frozen_json(mapping: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """Returns a deep copy, as it would come back from a JSON file, whose mappings are read-only."""
    try:
        copy = msgspec.json.decode(msgspec.json.encode(mapping, enc_hook=_as_builtin), type=dict[str, Any])
        return FrozenDict({key: _freeze(value) for key, value in copy.items()})
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise InputError(f"{name} must be a mapping that JSON can hold: {error}") from error


def _as_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _freeze(value: Any) -> Any:
    if isinstance(value, dict):
        return FrozenDict({key: _freeze(item) for key, item in value.items()})
    return [_freeze(item) for item in value] if isinstance(value, list) else value
