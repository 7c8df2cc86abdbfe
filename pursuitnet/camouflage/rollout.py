"""Simulation of complete trials, and the paper's measures of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter

import torch
from torch import Tensor

from pursuitnet.camouflage.arena import Arena, Trials
from pursuitnet.camouflage.env import Environment
from pursuitnet.camouflage.laws import Oracle
from pursuitnet.camouflage.shadower import Action, Shadower
from pursuitnet.core import limit_torch_threads
from pursuitnet.core.geometry import wrap_angle


@dataclass(frozen=True)
class Chase:
    """The record of every step of `n` trials, including the steps after capture.

    Positions are in the world frame, and frame 0 is the initial state.

    Args:
        fixed: The fixed point, [n, dims].
        shadower: The shadower's positions, [n, steps + 1, dims].
        prey: The prey's positions, [n, steps + 1, dims].
        visual_error: The visual error after each step, [n, steps] radians.
        direction_error: The absolute difference from the teacher's move, [n, steps, dims - 1]
            radians.
        in_capture_range: Whether the prey is within capture range after each step, [n, steps].
        distance_estimate: The shadower's estimate of `fixed_distance`, [n, steps], if it has one.
    """

    fixed: Tensor
    shadower: Tensor
    prey: Tensor
    visual_error: Tensor
    direction_error: Tensor
    in_capture_range: Tensor
    distance_estimate: Tensor | None

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> "Chase":
        """Return a record with `function` applied to each tensor."""
        return replace(
            self, **{name: function(x) for name, x in vars(self).items() if x is not None}
        )

    def split(self, run_count: int) -> list["Chase"]:
        """Divide the trials equally into `run_count` records, in order."""
        size = len(self.fixed) // run_count
        return [
            self.map_tensors(itemgetter(slice(k * size, (k + 1) * size))) for k in range(run_count)
        ]

    @property
    def range(self) -> Tensor:
        """The distance from the shadower to the prey, [n, steps + 1]."""
        return (self.prey - self.shadower).norm(dim=-1)

    @property
    def fixed_distance(self) -> Tensor:
        """The distance from the shadower to the fixed point before each step, [n, steps]."""
        return (self.shadower[:, :-1] - self.fixed[:, None]).norm(dim=-1)

    @property
    def before_capture(self) -> Tensor:
        """A mask [n, steps] of the steps that the headline measures score."""
        return self.in_capture_range.cumsum(1) == 0

    def compute_measures(self) -> dict[str, Tensor]:
        """Compute the measures of each trial.

        Returns:
            A tensor [n] for each of these keys. Errors are NaN if no step was scored.

            - `visual`, `azimuth`, and in 3D `elevation`: mean errors before capture, in degrees.
            - The same keys with `_literal`: means by the paper's rule. It scores every step, but
              omits the visual error within capture range.
            - `closed`: the initial range minus the range at the last scored step.
            - `captured`: 1 if the prey was captured, otherwise 0.
        """
        scored = self.before_capture
        direction_errors = dict(
            zip(("azimuth", "elevation"), self.direction_error.unbind(-1), strict=False)
        )
        measures = {"visual": _compute_mean_degrees(self.visual_error, scored)}
        for name, errors in direction_errors.items():
            measures[name] = _compute_mean_degrees(errors, scored)
        measures["visual_literal"] = _compute_mean_degrees(
            self.visual_error, ~self.in_capture_range
        )
        for name, errors in direction_errors.items():
            measures[f"{name}_literal"] = errors.double().rad2deg().mean(1)
        ranges = self.range.double()
        measures["closed"] = ranges[:, 0] - ranges.gather(1, scored.sum(1, keepdim=True))[:, 0]
        measures["captured"] = self.in_capture_range.any(1).double()
        return measures


def _compute_mean_degrees(errors: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `errors` [n, steps] radians over the steps in `mask`, in degrees."""
    return (errors.double().rad2deg() * mask).sum(1) / mask.sum(1)


def rollout(arena: Arena, trials: Trials, shadower: Shadower | Oracle) -> Chase:
    """Simulate every step of a batch of trials.

    Args:
        arena: The trial settings.
        trials: The initial conditions. The simulation runs on their device.
        shadower: A shadower on the same device, or a law that reads positions.

    Returns:
        The record of the trials, on the CPU.
    """
    return simulate_trials(arena, trials, shadower).map_tensors(lambda tensor: tensor.cpu())


@torch.no_grad()
@limit_torch_threads()
def simulate_trials(
    arena: Arena, trials: Trials, shadower: Shadower | Oracle, run_count: int = 1
) -> Chase:
    """Return the `rollout` on the trials' device. Each of `run_count` equal parts gets the same noise."""
    env = Environment(arena, trials, ["rollout"] * run_count)
    if not isinstance(shadower, Oracle):
        memory = shadower.initial_memory().to(env.device).expand(env.n, -1)
    positions = [env.position.T]
    visual_errors = []
    direction_errors = []
    capture_flags = []
    distance_estimates = []
    for step in range(env.steps):
        teacher_move = env.compute_move_target()
        if isinstance(shadower, Oracle):
            latest_prey = trials.paths[..., max(step - arena.delay, 0)]
            previous_prey = trials.paths[..., max(step - arena.delay - 1, 0)]
            move = env.compute_move_for(shadower.predict_prey(env, latest_prey, previous_prey))
            env.move(move)
            rotation = env.compute_rotation_target()
        else:
            move, rotation, memory, distance = Action(*shadower(env.sense(), memory))
            if distance is not None:
                distance_estimates.append(distance)
            env.move(move)
        env.rotate(rotation)
        env.advance()
        positions.append(env.position.T)
        visual_errors.append(env.compute_visual_error())
        direction_errors.append(wrap_angle(move - teacher_move).abs())
        capture_flags.append(env.is_captured())
    return Chase(
        fixed=env.fixed.T,
        shadower=torch.stack(positions, 1),
        prey=trials.paths.permute(1, 2, 0),
        visual_error=torch.stack(visual_errors, 1),
        direction_error=torch.stack(direction_errors, 1),
        in_capture_range=torch.stack(capture_flags, 1),
        distance_estimate=torch.cat(distance_estimates, 1) if distance_estimates else None,
    )
