"""Protocols for objects whose state is saved with a run."""

from typing import Any, Protocol, runtime_checkable

State = dict[str, Any]
"""Tensors, numbers and strings in plain containers, which `weights_only=True` can load."""


@runtime_checkable
class Stateful(Protocol):
    """An object that a run saves a copy of, such as recorded prey or a search."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


@runtime_checkable
class ExternalInput(Stateful, Protocol):
    """A saved input that was read from a file or another run, which can change afterwards."""

    @property
    def source(self) -> str:
        """The path that the input is read from."""

    def matches_source(self, state: State) -> bool:
        """Return whether `source` still has the content of `state`, an earlier `state_dict()`."""
