"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in the eigenbasis of the gradient's covariances.

Sigmoid networks are ill-conditioned and large minibatches allow few updates, so preconditioning helps.

Differences from the published algorithm:

1. The covariances and eigenbases are updated before the step, so they include the current gradient.
2. Each refresh is an exact eigendecomposition, not one step of power iteration. The second moment is
   not rotated: its entries stay paired with the eigenvectors by ascending eigenvalue.
3. Every parameter is preconditioned, as a matrix of shape [shape[0], -1]. A vector is one column.
4. Epsilon is 1e-24, and is added to the second moment before its bias correction and square root.
5. There is no weight decay.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Annotated, NamedTuple, overload

import torch
from torch import Tensor

from pursuitnet.core import Range, State, check_arguments, require
from pursuitnet.kernels.graphs import CudaGraphFunction, Tensors

_EPSILON = 1e-24


class Soap(torch.optim.Optimizer):
    """The SOAP optimiser, with the `torch.optim` interface.

    `params` are the parameters or parameter groups. A setting that is out of range raises `InputError`.

    Args:
        lr: The peak learning rate.
        betas: Decay rates of the gradient's first moment, and of its second moment and covariances.
        refresh: The number of updates between eigendecompositions.
    """

    @check_arguments("optimizer.")
    def __init__(
        self,
        params: Iterable[Tensor],
        lr: Annotated[float, Range(exclusive=True)] = 0.01,
        betas: Annotated[tuple[float, float], Range(0, 0.99999)] = (0.5, 0.99),
        refresh: Annotated[int, Range(1)] = 20,
    ) -> None:
        require(len(betas) == 2, f"optimizer.betas must be two numbers, got {list(betas)}")
        super().__init__(params, {"lr": lr, "betas": tuple(betas), "refresh": refresh})
        self._buckets: dict[tuple[int, ...], list[_Bucket]] = {}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self._buckets = {}  # their buffers belong to the replaced state

    @overload
    def step(self, closure: None = None) -> None: ...

    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Update every parameter that has a gradient.

        Args:
            closure: A function that recomputes the gradients and returns the loss.

        Returns:
            The result of `closure`, or None without one.
        """
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for bucket in self._get_buckets([p for p in group["params"] if p.grad is not None]):
                    bucket.update_parameters(group["lr"], group["betas"], group["refresh"])
        return loss

    def _get_buckets(self, parameters: Tensors) -> list["_Bucket"]:
        """Return the cached buckets of `parameters`. A cache miss evicts overlapping entries."""
        parameter_ids = tuple(map(id, parameters))
        if parameter_ids not in self._buckets:
            self._buckets = {
                cached_ids: buckets
                for cached_ids, buckets in self._buckets.items()
                if set(cached_ids).isdisjoint(parameter_ids)
            }
            groups = _group_by(parameters, lambda p: (p.dtype, self.state[p].get("updates", 0)))
            self._buckets[parameter_ids] = [_Bucket(group, self.state) for group in groups]
        return self._buckets[parameter_ids]


def _group_by(parameters: Tensors, key: Callable[[Tensor], Hashable]) -> list[list[Tensor]]:
    groups = defaultdict(list)
    for parameter in parameters:
        groups[key(parameter)].append(parameter)
    return list(groups.values())


class _Buffers(NamedTuple):
    gradient: Tensor  # overwritten with the update direction
    first_moment: Tensor
    second_moment: Tensor  # in the eigenbasis
    rotated_gradient: Tensor
    rotated_first_moment: Tensor


class _Bucket:
    """Parameters with one dtype and update count. They share flat buffers, to batch operations."""

    def __init__(self, parameters: Tensors, states: Mapping[Tensor, State]) -> None:
        shape_groups = _group_by(parameters, lambda parameter: parameter.shape)
        self._parameters = [parameter for group in shape_groups for parameter in group]
        self._states = [states[parameter] for parameter in self._parameters]
        sizes = [len(group) * group[0].numel() for group in shape_groups]
        self._buffers = _Buffers(*(parameters[0].new_zeros(sum(sizes)) for _ in _Buffers._fields))
        self._preconditioners = []
        split_buffers = [buffer.split(sizes) for buffer in self._buffers]
        for group, *segments in zip(shape_groups, *split_buffers, strict=True):
            row_count = len(group[0]) if group[0].ndim else 1
            buffers = _Buffers(*(segment.view(len(group), row_count, -1) for segment in segments))
            group_states = [states[parameter] for parameter in group]
            self._preconditioners.append(_Preconditioner(buffers, group_states))
        gradients = self._buffers.gradient.split([p.numel() for p in self._parameters])
        self._gradient_views = list(map(Tensor.view_as, gradients, self._parameters))
        self._graphs: dict[tuple[float, ...], CudaGraphFunction] = {}

    def update_parameters(
        self, learning_rate: float, betas: tuple[float, float], refresh_interval: int
    ) -> None:
        update_count = self._states[0]["updates"]
        gradients = [parameter.grad for parameter in self._parameters]
        torch._foreach_copy_(self._gradient_views, gradients)  # type: ignore[arg-type]
        refresh = update_count % refresh_interval == 0
        compute_direction: Callable[..., Tensors] = partial(self._compute_direction, betas, refresh)
        if not refresh:
            graph = CudaGraphFunction(compute_direction)
            compute_direction = self._graphs.setdefault(tuple(betas), graph)
        compute_direction(self._buffers.gradient)
        bias_correction1, bias_correction2 = (1 - beta ** (update_count + 1) for beta in betas)
        step_size = learning_rate * bias_correction2**0.5 / bias_correction1
        torch._foreach_sub_(self._parameters, self._gradient_views, alpha=step_size)
        for state in self._states:
            state["updates"] += 1

    def _compute_direction(
        self, betas: tuple[float, float], refresh: bool, gradient: Tensor
    ) -> Tensors:
        """Write the update direction to the gradient buffer. Graph-safe if `refresh` is false."""
        buffers = self._buffers
        beta1, beta2 = betas
        buffers.first_moment.lerp_(gradient, 1 - beta1)
        for preconditioner in self._preconditioners:
            preconditioner.update_covariances(beta2)
            if refresh:
                preconditioner.refresh_bases()
            preconditioner.rotate_to_eigenbasis()
        buffers.second_moment.lerp_(buffers.rotated_gradient.square(), 1 - beta2)
        buffers.rotated_first_moment.mul_(buffers.second_moment.add(_EPSILON).rsqrt_())
        for preconditioner in self._preconditioners:
            preconditioner.rotate_from_eigenbasis()
        return []


class _Preconditioner:
    """The left and right covariances and eigenbases of a batch of matrices with one shape.

    The tensors in each parameter's state, which checkpoints save, become views of the batched tensors.
    """

    def __init__(self, buffers: _Buffers, states: list[State]) -> None:
        self._buffers = buffers
        zeros = buffers.first_moment[0].clone()
        zero_matrices = [zeros.new_zeros(size, size) for size in zeros.shape]
        for state in states:
            if not state:
                state.update(mean=zeros, square=zeros)
                state.update(covariances=zero_matrices, bases=zero_matrices, updates=0)
        self._covariances = _stack_sides([state["covariances"] for state in states])
        self._bases = _stack_sides([state["bases"] for state in states])
        self._inverse_bases = [basis.mT for basis in self._bases]
        gradient = buffers.gradient
        self._covariance_factors = [(gradient, gradient.mT), (gradient.mT, gradient)]
        for index, state in enumerate(states):
            state["mean"] = buffers.first_moment[index].copy_(state["mean"])
            state["square"] = buffers.second_moment[index].copy_(state["square"])
            state["covariances"] = [covariance[index] for covariance in self._covariances]
            state["bases"] = [basis[index] for basis in self._bases]

    def update_covariances(self, decay: float) -> None:
        """Add GGᵀ and GᵀG, omitting the factor 1 - `decay`, which changes no eigenvector."""
        for covariance, factors in zip(self._covariances, self._covariance_factors, strict=True):
            if covariance.shape[1] > 1:
                covariance.baddbmm_(*factors, beta=decay)

    def refresh_bases(self) -> None:
        # On the CPU: the matrices are small, and the CUDA solver also synchronises with the host.
        for covariance, basis in zip(self._covariances, self._bases, strict=True):
            finite_covariance = covariance.cpu().double().nan_to_num(0, 0, 0)
            basis.copy_(torch.linalg.eigh(finite_covariance).eigenvectors)

    def rotate_to_eigenbasis(self) -> None:
        buffers = self._buffers
        left = self._inverse_bases[0]
        right = self._bases[1]
        _rotate_matrices(left, buffers.gradient, right, out=buffers.rotated_gradient)
        _rotate_matrices(left, buffers.first_moment, right, out=buffers.rotated_first_moment)

    def rotate_from_eigenbasis(self) -> None:
        buffers = self._buffers
        left = self._bases[0]
        right = self._inverse_bases[1]
        _rotate_matrices(left, buffers.rotated_first_moment, right, out=buffers.gradient)


def _stack_sides(pairs: list[Tensors]) -> list[Tensor]:
    """Stack (left, right) pairs of matrices into one left batch and one right batch."""
    return [torch.stack(matrices) for matrices in zip(*pairs, strict=True)]


def _rotate_matrices(left: Tensor, matrices: Tensor, right: Tensor, out: Tensor) -> None:
    """Write `left @ matrices @ right` to `out`. A 1 × 1 basis is the identity, and is skipped."""
    if right.shape[1] == 1:
        torch.bmm(left, matrices, out=out)
    else:
        torch.bmm(left.bmm(matrices) if left.shape[1] > 1 else matrices, right, out=out)
