"""Fusion of torch code into a few GPU kernels, with `torch.compile`.

A function is first traced to a graph of torch operations by running its Python once, so it may use
any objects and control flow that do not depend on the values of its tensors.
"""

import os
import shutil
import sysconfig
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from pursuitnet.core import log
from pursuitnet.kernels.graphs import Tensors

# With no fused multiply-adds, rounding does not depend on how operations are grouped into kernels,
# which can change with the batch size.
_INDUCTOR_OPTIONS = {"emulate_precision_casts": True}
_MAX_RECOMPILATIONS = 64


@cache
def supports_triton(device: torch.device) -> bool:
    """Return whether Triton can run. It builds a C extension, and needs an Ampere GPU or later."""
    return bool(
        device.type == "cuda"
        and find_spec("triton")
        and shutil.which(os.environ.get("CC", "gcc"))
        and os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
        and torch.cuda.get_device_capability(device)[0] >= 8
    )


class FusedFunction:
    """A function of tensors that is compiled where Triton can run, and called directly elsewhere.

    Args:
        function: Maps tensors to a list of tensors. It draws no random numbers and reads no value.
        dynamic: Whether one compilation serves every size. Then `function` must not read the sizes
            that vary, so it cannot reshape or expand along them.
    """

    def __init__(self, function: Callable[..., Tensors], dynamic: bool = False) -> None:
        self._function = function
        self._dynamic = dynamic
        self._compiled: dict[object, Callable[..., Tensors]] = {}

    def __call__(self, *inputs: Tensor) -> Tensors:
        if not supports_triton(inputs[0].device):
            return self._function(*inputs)
        key = tuple((x.device, x.dtype, x.ndim if self._dynamic else x.shape) for x in inputs)
        if key not in self._compiled:
            from torch.fx.experimental.proxy_tensor import make_fx

            _log_compilation()
            trace = make_fx(
                lambda *x: list(self._function(*x)),
                tracing_mode="fake",
                _allow_non_fake_inputs=True,
            )
            # One tensor that is passed twice would be traced as one argument.
            self._compiled[key] = _compile_graph(
                trace(*(x.detach() for x in inputs)), self._dynamic
            )
        return self._compiled[key](*inputs)


def _compile_graph(graph: torch.fx.GraphModule, dynamic: bool) -> Callable[..., Tensors]:
    from torch._dynamo import config

    compiled = torch.compile(graph, fullgraph=True, dynamic=dynamic, options={**_INDUCTOR_OPTIONS})
    # Each new pattern of strides or of equal sizes is a recompilation, and the limit is an error.
    return config.patch(recompile_limit=_MAX_RECOMPILATIONS)(compiled)


@cache
def _log_compilation() -> None:
    log.info(
        "compiling GPU kernels, which can take a minute the first time; they are cached on disk"
    )
