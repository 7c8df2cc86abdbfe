"""Random streams. Each is seeded from the run's seed and a label, so none has to be saved."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import torch


def derive_seed(*keys: int | str) -> int:
    """Return a 56-bit seed that depends on every key and is the same on every machine."""
    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=7).digest())


def create_generator(*keys: int | str, device: torch.device | str = "cpu") -> torch.Generator:
    """Return a generator on `device`, seeded with `derive_seed(*keys)`."""
    return torch.Generator(device).manual_seed(derive_seed(*keys))


class _GeneratorBatch(tuple[torch.Generator, ...]):
    """One generator for each run in a batch."""

    @property
    def device(self) -> torch.device:
        return self[0].device


def create_run_generator(
    run_keys: Sequence[int | str], *keys: int | str, device: torch.device | str = "cpu"
) -> torch.Generator:
    """Return `create_generator(run_key, *keys)` for each of `run_keys`, as one object.

    For one run it is an ordinary generator. For several, only `draw_random` can draw from it.
    """
    generators = [create_generator(run_key, *keys, device=device) for run_key in run_keys]
    return (
        generators[0]
        if len(generators) == 1
        else cast(torch.Generator, _GeneratorBatch(generators))
    )


def split_generator(generator: torch.Generator) -> Sequence[torch.Generator]:
    """Return each run's generator, given an ordinary generator or a `create_run_generator`."""
    return generator if isinstance(generator, _GeneratorBatch) else [generator]


def draw_random(
    function: Callable[..., torch.Tensor],
    shape: Sequence[int],
    generator: torch.Generator,
    dim: int = 0,
) -> torch.Tensor:
    """Draw a tensor in which each run's part comes from that run's own stream.

    Args:
        function: A function such as `torch.rand`, which takes a shape, `generator` and `device`.
        shape: The shape of the whole result.
        generator: A generator, or the result of `create_run_generator`.
        dim: The dimension that is divided equally between the runs.
    """
    if not isinstance(generator, _GeneratorBatch):
        return function(shape, generator=generator, device=generator.device)
    run_shape = list(shape)
    run_shape[dim] //= len(generator)
    device = generator.device
    return torch.cat([function(run_shape, generator=x, device=device) for x in generator], dim)


@contextmanager
def seed_global_rng(*keys: int | str) -> Iterator[None]:
    """Seed torch's global CPU generator within a block, for modules that take no generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(*keys))
        yield
