"""A tracer that compiles torch code and its gradient for the CPU. `create_tracer` is the entry point.

`tracer` records the code as a `program`, `interpreter` executes it, and `traced_function` joins them.
"""

from pursuitnet.kernels.tracing.traced_function import create_tracer

__all__ = ["create_tracer"]
