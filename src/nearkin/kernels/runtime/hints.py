"""For annotations: the values that exist only in compiled code."""

from abc import ABC, abstractmethod
from typing import Any, Protocol


class Pointer(Protocol):
    def __getitem__(self, offset: int) -> Any: ...
    def __setitem__(self, offset: int, value: float) -> None: ...


class Lanes(ABC):
    """A SIMD vector."""

    @abstractmethod
    def __add__(self, other: Lanes | float) -> Lanes: ...

    __sub__ = __rsub__ = __mul__ = __and__ = __rand__ = __xor__ = __rshift__ = __add__
    __truediv__ = __lt__ = __gt__ = __add__
