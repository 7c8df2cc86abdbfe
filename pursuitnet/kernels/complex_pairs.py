"""Complex arithmetic on pairs of real tensors, because `torch.compile` cannot fuse complex ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


@dataclass(frozen=True)
class ComplexPair:
    """Stands in for a complex tensor, in code that runs under `ComplexPairMode`."""

    real: Tensor
    imag: Tensor

    @property
    def device(self) -> torch.device:
        return self.real.device

    def __len__(self) -> int:
        return len(self.real)

    def __getitem__(self, index: int | Tensor) -> "ComplexPair":
        return ComplexPair(self.real[index], self.imag[index])

    def __add__(self, other: "ComplexPair | Tensor") -> "ComplexPair":
        if isinstance(other, ComplexPair):
            return ComplexPair(self.real + other.real, self.imag + other.imag)
        return ComplexPair(self.real + other, self.imag)

    def __sub__(self, other: "ComplexPair") -> "ComplexPair":
        return ComplexPair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "ComplexPair | complex | Tensor") -> "ComplexPair":
        if isinstance(other, Tensor):
            return ComplexPair(self.real * other, self.imag * other)
        return ComplexPair(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    __rmul__ = __mul__

    def cumsum(self, dim: int) -> "ComplexPair":
        return ComplexPair(self.real.cumsum(dim), self.imag.cumsum(dim))

    def gather(self, dim: int, index: Tensor) -> "ComplexPair":
        return ComplexPair(self.real.gather(dim, index), self.imag.gather(dim, index))

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        if function is torch.conj_physical:
            return cls(args[0].real, -args[0].imag)
        if function is torch.where:
            condition, chosen, other = args
            return cls(
                torch.where(condition, chosen.real, other.real),
                torch.where(condition, chosen.imag, other.imag),
            )
        return NotImplemented


class ComplexPairMode(TorchFunctionMode):
    """Makes `torch.complex` return a `ComplexPair`."""

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: Sequence[type],
        args: Sequence[Tensor] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        return ComplexPair(*args) if function is torch.complex else function(*args, **kwargs or {})
