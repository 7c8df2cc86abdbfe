"""The shadowers of many runs as one batch, with a leading run axis on every weight."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from pursuitnet.camouflage.arena import Arena, Trials
from pursuitnet.camouflage.laws import Oracle
from pursuitnet.camouflage.rollout import Chase, simulate_trials
from pursuitnet.camouflage.shadower import PaperShadower, Perceptron, Shadower
from pursuitnet.optim.batched_sgd import can_train_on_device

Weights = dict[str, Tensor]
"""The `state_dict` entries of a batch of shadowers, each [runs, ...]."""


def stack_weights(shadowers: Sequence[nn.Module], device: torch.device) -> Weights:
    """Move the parameters of `shadowers` into stacked tensors, and leave views in their place."""
    weights = {}
    for named in zip(*(shadower.named_parameters() for shadower in shadowers), strict=True):
        name = named[0][0]
        weights[name] = torch.stack([parameter.detach() for _, parameter in named]).to(device)
        for (_, parameter), view in zip(named, weights[name], strict=True):
            parameter.data = view
    return weights


def select_network(weights: Weights, name: str) -> list[Tensor]:
    """Return the weight and bias of each layer of the perceptron `name`."""
    return [value for key, value in weights.items() if key.startswith(f"{name}.")]


def supports_gpu_kernel(shadower: object, device: torch.device) -> bool:
    """Return whether `shadower` is the paper's, and the Triton kernel can run its perceptrons."""
    return type(shadower) is PaperShadower and all(
        can_train_on_device(network.layer_sizes, device) for network in shadower.networks.values()
    )


def simulate_runs(
    arena: Arena, trials: Sequence[Trials], shadower: nn.Module | Oracle, weights: Weights
) -> list[Chase]:
    """Simulate each run's `trials`, together on a GPU and otherwise in turn.

    Args:
        arena: The trial settings.
        trials: Each run's trials, with equal shapes and on one device.
        shadower: A law, or a module on that device that has the runs' architecture. Its weights may
            be overwritten.
        weights: Each run's weights, or {} for a law.

    Returns:
        Each run's record, on the device. It does not depend on the other runs.
    """
    device = trials[0].paths.device
    if isinstance(shadower, Oracle) and device.type == "cuda":
        return simulate_trials(arena, _concatenate_trials(trials), shadower, len(trials)).split(
            len(trials)
        )
    if not supports_gpu_kernel(shadower, device):
        chases = []
        for run, run_trials in enumerate(trials):
            if isinstance(shadower, nn.Module):
                shadower.load_state_dict({name: value[run] for name, value in weights.items()})
            chases.append(simulate_trials(arena, run_trials, cast(Shadower, shadower)))
        return chases

    from pursuitnet.optim.triton_sgd import TritonOnlineSGD

    template = cast(PaperShadower, shadower)
    zeros = [0.0] * len(trials)
    kernels = {
        network: TritonOnlineSGD(select_network(weights, name), zeros, zeros)
        for name, network in template.networks.items()
    }

    def predict(network: Perceptron, inputs: Tensor) -> Tensor:
        return network.decode(kernels[network].predict_rows(inputs))

    policy = partial(template.forward, apply_network=predict)
    vars(policy)["initial_memory"] = template.initial_memory
    with ExitStack() as stack:
        for kernel in kernels.values():
            stack.enter_context(kernel.load_weights())
        chase = simulate_trials(
            arena, _concatenate_trials(trials), cast(Shadower, policy), len(trials)
        )
    return chase.split(len(trials))


def _concatenate_trials(trials: Sequence[Trials]) -> Trials:
    return Trials(torch.cat([x.paths for x in trials], 1), torch.cat([x.poses for x in trials], 2))
