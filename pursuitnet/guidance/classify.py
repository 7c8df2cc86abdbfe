"""Classification of one chase's pursuit strategy from its geometry, without simulation.

Every law predicts the pursuer's movement across the line of sight, so all share one score: the
error of that prediction, as an angle at the target, on held-out blocks of frames. Besides the three
laws of interest, two rival laws are scored that would otherwise be mistaken for them. Vectors are
[dims, candidates, frames], where a candidate is one setting of a law's parameters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.signal import savgol_filter
from torch import Tensor

from pursuitnet.core import limit_torch_threads, require
from pursuitnet.core.geometry import compute_angle, dot, norm, normalize
from pursuitnet.core.intervals import Array
from pursuitnet.guidance.chases import fit_fixed_point, validate_paths
from pursuitnet.guidance.laws import extrapolate_position
from pursuitnet.guidance.rest import find_moving_frames, find_runs
from pursuitnet.guidance.visual_error import compute_visual_error

# Verdicts, and keys of `Strategy.scores` and `Strategy.errors`.
FIXED_POINT_CAMOUFLAGE = "camouflage against a fixed point"
INFINITY_CAMOUFLAGE = "camouflage at infinity"
PURE_PURSUIT = "pure pursuit"
# Verdicts only.
NO_MATCH = "none of these"
INCONCLUSIVE = "cannot tell"
# Keys of `Strategy.scores` only.
LEAD_RIVAL = "rival: aiming ahead"
STRAIGHT_RIVAL = "rival: straight flight"

_MIN_FRAMES = 16
_MIN_ERROR_RATIO = 2.0  # of each alternative's error to the selected law's
_MAX_RELATIVE_ERROR = 0.25  # of the selected law, to the target's movement across the line of sight


@dataclass(frozen=True)
class Strategy:
    """The result of `classify_chase`. A chase that is too short has only a verdict and a reason.

    Args:
        verdict: "camouflage against a fixed point", "camouflage at infinity", "pure pursuit",
            "none of these" or "cannot tell".
        reason: The rule that gave the verdict.
        scores: Each law's held-out RMS error, in degrees.
        errors: [frames] degrees: the visual error under each kind of camouflage, and the heading
            error under pure pursuit. They are NaN outside the classified frames.
        fixed_point: The fitted fixed point [dims]. It is meaningful only if the verdict is
            camouflage against a fixed point.
    """

    verdict: str
    reason: str
    scores: dict[str, float] = field(default_factory=dict)
    errors: dict[str, Array] = field(default_factory=dict)
    fixed_point: Array | None = None


def _remove_component(vectors: Tensor, direction: Tensor) -> Tensor:
    """Return the part of `vectors` that is perpendicular to the unit vector `direction`."""
    return vectors - direction * dot(vectors, direction)


def _compute_rms_degrees(radians: Tensor) -> float:
    return math.degrees(radians.square().mean().sqrt())


class _ChaseScorer:
    """Scores laws on one chase, whose paths it smooths and divides by the median range."""

    def __init__(self, pursuer: Array, target: Array) -> None:
        frame_count = len(pursuer)
        self.origin = pursuer[0]
        self.scale = float(np.median(np.linalg.norm(target - pursuer, axis=1)))
        require(self.scale > 0, "pursuer and target must differ, got a median range of 0")
        paths = (np.stack([pursuer.T, target.T]) - self.origin[:, None]) / self.scale
        window_size = min(max(5, frame_count // 10), 51) | 1  # odd
        smoothed = savgol_filter(paths, window_size, 2)
        self.pursuer, self.target = torch.from_numpy(smoothed)[:, :, None]
        self.sight = self.target - self.pursuer
        self._moves = self.pursuer.diff()
        self._midpoint_direction = normalize(self.sight[..., 1:] + self.sight[..., :-1])
        # Noise dominates every angle at very short range, so the range has a lower bound.
        self._ranges = norm(self.sight).clamp_min(0.5)[:, 1:]

        block_count = 2 * np.clip(frame_count // 12, 2, 6)
        self.block_edges = np.linspace(0, frame_count - 1, block_count + 1).astype(int)
        block_indices = self.block_edges[1:-1].searchsorted(range(frame_count), "right")
        self._block_indices = torch.from_numpy(block_indices)
        delays = np.unique(np.linspace(0, min(frame_count / 10, 24), 5).astype(int))
        delayed_frames = torch.arange(frame_count) - torch.from_numpy(delays)[:, None]
        self._delayed_frames = delayed_frames.clamp_min(0)  # [delays, frames]

    def compute_block_angles(self, displacements: Tensor) -> Tensor:
        """Sum per-step `displacements` across the line of sight into radians [candidates, blocks]."""
        angles = _remove_component(displacements, self._midpoint_direction) / self._ranges
        cumulative = angles.cumsum(-1)[..., self.block_edges[1:] - 1]
        return norm(cumulative.diff(prepend=0 * cumulative[..., :1]))

    def fit_fixed_points(self, targets: Tensor, frames: Tensor | slice) -> Tensor:
        """Return the fixed point [dims, candidates, 1] that fits each of `targets` on `frames`."""
        pursuer = self.pursuer[:, 0, frames].T.numpy()
        points = [fit_fixed_point(pursuer, path[:, frames].T.numpy()) for path in targets.unbind(1)]
        return torch.from_numpy(np.array(points).T)[..., None]

    def compute_mean_bearing(self, targets: Tensor, frames: Tensor | slice) -> Tensor:
        """Return the mean direction [dims, candidates, 1] from `targets` to the pursuer."""
        return normalize((self.pursuer - targets)[..., frames].sum(-1, keepdim=True))

    def score_fixed_point_camouflage(self) -> float:
        def compute_direction(targets: Tensor, frames: Tensor) -> Tensor:
            return normalize(self.fit_fixed_points(targets, frames) - targets)

        return self._score_camouflage(compute_direction)

    def score_infinity_camouflage(self) -> float:
        return self._score_camouflage(self.compute_mean_bearing)

    def score_pure_pursuit(self) -> float:
        return self._score_pursuit(0 * self.target, 0 * self.target[0])

    def score_lead_pursuit(self) -> float:
        """Score a lead of a fixed time, of a fraction of the time to go, or of a fixed angle."""
        (velocity,) = torch.gradient(self.target, dim=-1)
        ranges = norm(self.sight)
        time_to_go = ranges / norm(self._moves).mean().clamp_min(1e-12)
        lateral = normalize(_remove_component(velocity, normalize(self.sight)))
        times = [0 * ranges + ranges.numel() * fraction for fraction in np.geomspace(0.03, 1, 10)]
        times += [time_to_go * fraction for fraction in (0.25, 0.5, 0.75, 1)]
        offsets = [ranges * math.tan(math.radians(angle)) for angle in (10, 20, 30, 45)]
        directions = torch.cat([velocity] * len(times) + [lateral] * len(offsets), 1)
        return self._score_pursuit(directions, torch.cat(times + offsets))

    def score_straight_flight(self) -> float:
        def compute_errors(frames: Tensor) -> Tensor:
            mean_move = self._moves[..., frames[1:]].mean(-1, keepdim=True)
            return self.compute_block_angles(self._moves - mean_move)

        return self._compute_held_out_error(compute_errors)

    def _score_camouflage(self, compute_direction: Callable[[Tensor, Tensor], Tensor]) -> float:
        """Score staying on the ray from the target along `compute_direction(targets, frames)`."""
        delayed_targets = self.target[:, 0, self._delayed_frames]

        def compute_errors(frames: Tensor) -> Tensor:
            direction = compute_direction(delayed_targets, frames)
            offsets = _remove_component(self.pursuer - delayed_targets, direction)
            return self.compute_block_angles(offsets.diff())

        return self._compute_held_out_error(compute_errors)

    def _score_pursuit(self, velocity: Tensor, look_ahead: Tensor) -> float:
        """Score instant turns towards the target's position plus `look_ahead * velocity`."""
        step_lengths = norm(self._moves)
        errors = []
        for frames in self._delayed_frames:
            # The delay applies either to the line of sight or only to the target's position.
            for sight in self.sight[..., frames], self.target[..., frames] - self.pursuer:
                aim = extrapolate_position(sight, velocity[..., frames], look_ahead[..., frames])
                # The pursuer steers either continuously or once per frame.
                for direction in aim[..., 1:] + aim[..., :-1], aim[..., :-1]:
                    predicted_moves = normalize(direction) * step_lengths
                    errors.append(self.compute_block_angles(self._moves - predicted_moves))
        return self._compute_held_out_error(lambda _: torch.cat(errors))

    def _compute_held_out_error(self, compute_errors: Callable[[Tensor], Tensor]) -> float:
        """Return the RMS error in degrees, by two-fold cross-validation over alternate blocks.

        `compute_errors` maps a mask [frames] of training frames to radians [candidates, blocks].
        """
        held_out_errors = []
        for fold in 0, 1:
            errors = compute_errors(self._block_indices % 2 == fold)
            best_candidate = errors[:, fold::2].square().sum(1).argmin()
            held_out_errors.append(errors[best_candidate, 1 - fold :: 2])
        return _compute_rms_degrees(torch.cat(held_out_errors))


@limit_torch_threads()
def classify_chase(pursuer: ArrayLike, target: ArrayLike) -> Strategy:
    """Classify the pursuit strategy of one chase, on the pursuer's longest run of movement.

    Args:
        pursuer: The pursuer's path, [frames, 2 or 3], evenly sampled, in any unit.
        target: The target's path, at the same times.

    Returns:
        The verdict, with each law's score.

    Raises:
        InputError: The paths have different shapes, have missing values, or coincide.
    """
    pursuer, target = validate_paths(pursuer, target)
    if len(pursuer) < _MIN_FRAMES:
        reason = f"the chase has {len(pursuer)} frames, and at least {_MIN_FRAMES} are required"
        return Strategy(INCONCLUSIVE, reason)
    runs = find_runs(find_moving_frames(pursuer))
    if not runs:
        return Strategy(NO_MATCH, "the pursuer hardly moves")
    frames = max(runs, key=lambda run: run.stop - run.start)
    if frames.stop - frames.start < _MIN_FRAMES:
        return Strategy(INCONCLUSIVE, f"the pursuer never moves for {_MIN_FRAMES} frames in a row")
    scorer = _ChaseScorer(pursuer[frames], target[frames])
    scores = {
        FIXED_POINT_CAMOUFLAGE: scorer.score_fixed_point_camouflage(),
        INFINITY_CAMOUFLAGE: scorer.score_infinity_camouflage(),
        PURE_PURSUIT: scorer.score_pure_pursuit(),
        LEAD_RIVAL: scorer.score_lead_pursuit(),
        STRAIGHT_RIVAL: scorer.score_straight_flight(),
    }
    all_frames = slice(None)
    fixed_point = scorer.fit_fixed_points(scorer.target, all_frames)
    mean_bearing = scorer.compute_mean_bearing(scorer.target, all_frames)
    (velocity,) = torch.gradient(scorer.pursuer, dim=-1)
    angles = {
        FIXED_POINT_CAMOUFLAGE: compute_visual_error(scorer.pursuer, scorer.target, fixed_point),
        INFINITY_CAMOUFLAGE: compute_angle(-scorer.sight, mean_bearing).rad2deg(),
        PURE_PURSUIT: compute_angle(velocity, scorer.sight).rad2deg(),
    }
    errors = {name: degrees[0].numpy() for name, degrees in angles.items()}
    verdict, reason = _select_verdict(scorer, scores, errors)
    padding = (frames.start, len(pursuer) - frames.stop)
    errors = {name: np.pad(x, padding, constant_values=np.nan) for name, x in errors.items()}
    unscaled_point = scorer.origin + scorer.scale * fixed_point.flatten().numpy()
    return Strategy(verdict, reason, scores, errors, unscaled_point)


def _select_verdict(
    scorer: _ChaseScorer, scores: dict[str, float], errors: dict[str, Array]
) -> tuple[str, str]:
    """Return the verdict and its reason."""
    pursuer_distance = norm(scorer.pursuer[..., scorer.block_edges].diff()).sum()
    target_distance = norm(scorer.target[..., scorer.block_edges].diff()).sum()
    if pursuer_distance < 0.1 * target_distance:
        return NO_MATCH, "the pursuer hardly moves"
    target_movement = _compute_rms_degrees(scorer.compute_block_angles(scorer.target.diff()))
    if target_movement < 0.1:
        return (
            INCONCLUSIVE,
            "the target hardly moves across the line of sight, so all the laws agree",
        )

    camouflage_score = min(scores[FIXED_POINT_CAMOUFLAGE], scores[INFINITY_CAMOUFLAGE])
    pursuit_score = scores[PURE_PURSUIT]
    rival_score = min(scores[LEAD_RIVAL], scores[STRAIGHT_RIVAL])
    max_score = _MAX_RELATIVE_ERROR * target_movement
    camouflage_threshold = _MIN_ERROR_RATIO * camouflage_score + 0.01 * target_movement
    if camouflage_score < max_score and camouflage_threshold < min(pursuit_score, rival_score):
        verdict = INFINITY_CAMOUFLAGE
        if _MIN_ERROR_RATIO * scores[FIXED_POINT_CAMOUFLAGE] < scores[INFINITY_CAMOUFLAGE]:
            verdict = FIXED_POINT_CAMOUFLAGE
        if np.median(errors[verdict]) < 10:
            return verdict, "it predicts held-out frames at least twice as well as any other law"
    if (
        np.median(errors[PURE_PURSUIT]) < 30
        and pursuit_score < max_score
        and 1.25 * pursuit_score < camouflage_score
        and pursuit_score < 1.25 * rival_score
    ):
        return (
            PURE_PURSUIT,
            "it predicts held-out frames better than camouflage, and as well as any rival",
        )

    best_score = min(camouflage_score, pursuit_score)
    if _MIN_ERROR_RATIO * rival_score + 0.03 * target_movement < best_score:
        return NO_MATCH, "aiming ahead or flying straight predicts held-out frames twice as well"
    # The block error, in degrees, that the noise left after smoothing could cause.
    noise_score = math.degrees(3 * norm(scorer.sight.diff(2)).median())
    if best_score > 2 * max_score and best_score > 3 * noise_score:
        return NO_MATCH, "no law predicts the pursuer's movement across the line of sight"
    return INCONCLUSIVE, "no law is clearly better than the others on this chase"
