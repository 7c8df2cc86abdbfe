"""Selection and verification of the backend that plays a game: the compiled loop or torch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal
from unittest import mock

from pursuitnet.evasion import env, game

Backend = Literal["compiled", "torch"]
BACKENDS: tuple[Backend, ...] = ("compiled", "torch")


@contextmanager
def expect_backend(expected: Backend) -> Iterator[None]:
    """Assert that the block runs the backend `expected`, and not the other."""
    called: set[Backend] = set()

    def record_calls[**P, R](function: Callable[P, R], backend: Backend) -> Callable[P, R]:
        def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
            called.add(backend)
            return function(*args, **kwargs)

        return call_function

    with (
        mock.patch.object(game, "play_compiled", record_calls(game.play_compiled, "compiled")),
        mock.patch.object(game, "step_game", record_calls(game.step_game, "torch")),
        mock.patch.object(game, "play_fused", record_calls(game.play_fused, "torch")),
        mock.patch.object(env, "step_game", record_calls(env.step_game, "torch")),
    ):
        yield
    assert called == {expected}, f"expected only the {expected} backend, got {sorted(called)}"


@contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Disable the compiled loop if `backend` is torch, and assert that only `backend` runs."""
    with ExitStack() as stack:
        if backend == "torch":
            stack.enter_context(mock.patch.object(game, "can_compile", lambda *_: False))
        stack.enter_context(expect_backend(backend))
        yield
