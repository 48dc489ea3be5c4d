"""The classes that a model file may hold. Loading makes no others."""

from typing import TypeVar

T = TypeVar("T", bound=type)

CLASSES: dict[str, type] = {}


def saved(cls: T) -> T:
    """Admit an estimator, a named tuple or a dataclass. Its name and fields become the format's."""
    CLASSES[cls.__name__] = cls
    return cls
