"""Two CUDA streams that share some resources in a fixed order."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch


class StreamPair:
    """Overlaps two sequences of GPU work. On a CPU `device` they run in the order of their calls."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._streams = (
            [torch.cuda.Stream(device) for _ in range(2)] if device.type == "cuda" else []
        )
        self._last_uses: dict[str, torch.cuda.Event] = {}

    @contextmanager
    def fork(self) -> Iterator[None]:
        """Start both streams after the current one, and make it wait for them after the block."""
        for stream in self._streams:
            stream.wait_stream(torch.cuda.current_stream(self._device))
        try:
            yield
        finally:
            for stream in self._streams:
                torch.cuda.current_stream(self._device).wait_stream(stream)

    def select(self, index: int) -> AbstractContextManager[None]:
        """Make the stream `index` current within a block."""
        return torch.cuda.stream(self._streams[index]) if self._streams else nullcontext()

    @contextmanager
    def serialize(self, resource: str) -> Iterator[None]:
        """Run the block's GPU work after that of the previous block that named `resource`."""
        if resource in self._last_uses:
            torch.cuda.current_stream(self._device).wait_event(self._last_uses[resource])
        yield
        if self._streams:
            self._last_uses[resource] = torch.cuda.current_stream(self._device).record_event()
