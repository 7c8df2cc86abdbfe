"""Evaluation of a camouflage run, on its own held-out prey or in other conditions.

The analyses are imported on use, which keeps pandas out of the start of training.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, cast, runtime_checkable

from pursuitnet.camouflage import Arena, Prey, RecordedPrey
from pursuitnet.camouflage.analysis.held_out_trials import (
    MAX_TEST_TRIALS,
    Outcome,
    TestProtocol,
    TestSet,
    pool_folds,
    pool_seeds,
)
from pursuitnet.camouflage.prey import FixedSet
from pursuitnet.config.components import Component
from pursuitnet.core import State, Stateful, require, select_device
from pursuitnet.reporting.evaluation import Options
from pursuitnet.reporting.result import Result
from pursuitnet.reporting.sweep_tables import GroupSummary, compute_learning_curves
from pursuitnet.training.run import Run
from pursuitnet.training.source_checkpoint import get_init_state
from pursuitnet.training.task import Inputs

if TYPE_CHECKING:
    from pursuitnet.camouflage.task import CamouflageTask

type CamouflageRun = Run[CamouflageTask]

_SPLIT_SETTINGS = ("test_share", "split_seed", "fold", "folds")


@dataclass(kw_only=True)
class CamouflageOptions(Options):
    """`prey` and `arena` are the run's own, unless they are changed as for train.py.

    Args:
        device: auto, cpu, cuda or cuda:N.
    """

    device: str = "auto"
    test: TestProtocol = field(default_factory=TestProtocol)
    arena: Arena
    prey: Component


@runtime_checkable
class _EvaderPrey(Stateful, Protocol):
    """Prey whose flights can be generated again, with other settings, from saved evaders."""

    def load_evaders(self, state: State) -> None: ...


def check_split_settings(prey: Component) -> None:
    """Reject `prey.folds` without `prey.fold`, and `prey.test_share` with it."""
    if prey.is_a(RecordedPrey):
        unused = "folds" if prey.arguments["fold"] is None else "test_share"
        require(
            unused not in prey.get_changed_arguments(),
            f"prey.{unused} has no effect: prey.folds goes with prey.fold, and prey.test_share without",
        )


def check_read_options(prey: Prey, keys: Collection[str] | None = None) -> None:
    """Reject the reading options that a recording did not use; only those in `keys`, if given."""
    if isinstance(prey, RecordedPrey):
        for name, reason in prey.state_dict().get("unused", {}).items():
            is_inherited = keys is not None and f"prey.{name}" not in keys
            require(is_inherited, f"prey.{name} has no effect: {reason}")


def check_trial_length(arena: Arena, prey: Component, frame_count: int) -> None:
    """Reject a trial or flight length that cannot take effect; the default length always passes."""
    require(
        arena.steps <= frame_count or arena.steps == Arena.steps,
        f"arena.steps is {arena.steps}, but the prey's flights have {frame_count} frames"
        + (": raise prey.frames too" if prey.has_parameter("frames") else ""),
    )
    if prey.is_builtin:
        require(
            prey.arguments.get("steps", 0) <= arena.steps,
            f"trials end after {arena.steps} steps: set arena.steps, which prey.steps follows",
        )


def get_training_records(inputs: Inputs) -> list[State]:
    """Return records of the flights that a run, and every run that it started from, trained on."""
    records = get_init_state(inputs)["records"] if "init" in inputs else []
    prey = inputs["prey"]
    return [*records, prey.get_training_record()] if isinstance(prey, FixedSet) else records


def _create_test_prey(run: CamouflageRun, options: CamouflageOptions) -> Prey:
    """Return the prey in `options`, with no test flight that the model trained on."""
    task = run.task
    keys = options.overrides.keys()
    inputs = task.load_inputs(run.directory)
    trained_prey = cast(Prey, inputs["prey"])
    settings = options.prey
    if settings.arguments.get("steps") == task.arena.steps and not {"prey", "prey.steps"} & keys:
        settings = replace(settings, arguments=settings.arguments | {"steps": options.arena.steps})
    rereads_source = {"prey.path", "prey.run"} & keys
    if settings == task.prey and not rereads_source:
        return trained_prey
    if settings.is_a(RecordedPrey):
        for name in _SPLIT_SETTINGS:
            require(
                f"prey.{name}" not in keys,
                f"prey.{name} has no effect here: a test takes every animal that was not trained on",
            )
    prey = settings.build(arena=options.arena)
    saved_state = trained_prey.state_dict() if isinstance(trained_prey, _EvaderPrey) else {}
    if isinstance(prey, _EvaderPrey) and saved_state.get("evaders") and not rereads_source:
        prey.load_evaders(saved_state)
    elif isinstance(prey, FixedSet):
        prey.exclude_trained(get_training_records(inputs), training=False)
    check_read_options(prey, keys)
    return prey


def create_test_set(run: CamouflageRun, options: CamouflageOptions) -> tuple[TestSet, Prey]:
    """Return the held-out trials for `options`, and their prey.

    Raises:
        InputError: An option has no effect on these trials, or does not suit the shadower.
    """
    arena = options.arena
    protocol = options.test
    keys = options.overrides.keys()
    require(
        arena.dims == run.task.arena.dims,
        f"a shadower cannot be tested with other arena.dims: expected {run.task.arena.dims}, "
        f"got {arena.dims}",
    )
    prey = _create_test_prey(run, options)
    test_set = TestSet(arena, prey, protocol, select_device(options.device))
    if {"arena.steps", "prey.steps"} & keys:
        settings = options.prey if "prey.steps" in keys else replace(options.prey, arguments={})
        check_trial_length(arena, settings, test_set.steps + 1)
    flight_count = test_set.sample.flight[-1] + 1
    for dims, requested_count in (2, protocol.flights_2d), (3, protocol.flights_3d):
        require(
            f"test.flights_{dims}d" not in keys
            or (arena.dims, flight_count) == (dims, requested_count),
            f"test.flights_{dims}d has no effect: this {arena.dims}D prey is tested on "
            f"{flight_count} flights",
        )
    require(
        "test.trials_per_flight" not in keys
        or test_set.trials_per_flight == protocol.trials_per_flight,
        f"a test has at most {MAX_TEST_TRIALS:,} trials, so test.trials_per_flight can be at most "
        f"{test_set.trials_per_flight} here, got {protocol.trials_per_flight}",
    )
    return test_set, prey


def summarize_recording(prey: Prey) -> Result:
    """Return the notes and flights of recorded prey, or an empty result for other prey."""
    from pursuitnet.camouflage.analysis.tables import tabulate_recorded_flights

    if not isinstance(prey, RecordedPrey):
        return Result({})
    state = prey.state_dict()
    metrics = {
        "length_unit": state["unit"],
        "reading": f"What was read: {'; '.join(state['notes'])}.",
    }
    return Result(metrics, {"flights": tabulate_recorded_flights(state)})


def analyze_run(run: CamouflageRun, options: CamouflageOptions) -> Result:
    """Test a run's best shadower on held-out trials, and add its learning curves."""
    from pursuitnet.camouflage.analysis.results import analyze_shadower

    test_set, prey = create_test_set(run, options)
    shadower = run.task.load(run.directory).shadower
    result = analyze_shadower(
        test_set, shadower, as_trained=not options.get_overrides("prey", "arena")
    )
    curves = compute_learning_curves([run.history], run.task.curves)
    return result | summarize_recording(prey) | Result({}, {"curves": curves})


def summarize_runs(
    runs: Sequence[CamouflageRun], options: Sequence[CamouflageOptions], factors: Sequence[str]
) -> GroupSummary:
    """Pool seeds, and pool folds by animal. Shadowers with equal trials are also tested under noise."""
    import pandas as pd

    from pursuitnet.camouflage.analysis.results import evaluate_model
    from pursuitnet.camouflage.analysis.tables import tabulate_noise_sensitivity

    varied_groups = {key.partition(".")[0] for key in factors}
    compares_shadowers = "shadower" in varied_groups and not varied_groups & {
        "name",
        "prey",
        "arena",
    }
    scores = []
    noise_tables = []
    fold_outcomes: dict[int, dict[int, Outcome]] = {}
    for indices in _group_by_test_set(runs):
        task = runs[indices[0]].task
        test_set, _ = create_test_set(runs[indices[0]], options[indices[0]])
        shadowers = [runs[k].task.load(runs[k].directory).shadower for k in indices]
        fold = task.prey.arguments["fold"] if task.prey.is_a(RecordedPrey) else None
        if fold is None:
            outcomes: Iterable[Outcome] = test_set.evaluate_batch(shadowers)
        else:
            require(
                not options[0].get_overrides("prey"),
                "a sweep over folds is tested on its own folds",
            )
            outcome = evaluate_model(test_set, shadowers[0])[0]
            fold_outcomes.setdefault(task.seed, {})[fold] = outcome
            outcomes = [outcome]
        scores += [outcome.compute_headline_metrics() for outcome in outcomes]
        if compares_shadowers:
            noise_tables += [tabulate_noise_sensitivity(test_set, [x]) for x in shadowers]
    if fold_outcomes:
        summary = _summarize_folds(runs[0].task, options[0], fold_outcomes, scores)
    else:
        summary = runs[0].task.pool_seeds(runs, scores)
    if noise_tables:
        means = pd.concat(noise_tables).groupby(["shadower", "noise", "level"], sort=False).mean()
        summary.tables["noise"] = means.reset_index()
    return summary


def _group_by_test_set(runs: Sequence[CamouflageRun]) -> list[list[int]]:
    """Group the indices of one setting's runs. Those with their own copies of inputs stay apart."""
    indices = list(range(len(runs)))
    task = runs[0].task
    has_copies = any(run.directory.has_input("prey") for run in runs) or task.init
    return [[index] for index in indices] if has_copies or not task.prey.is_builtin else [indices]


def _summarize_folds(
    task: "CamouflageTask",
    options: CamouflageOptions,
    outcomes: dict[int, dict[int, Outcome]],
    scores: list[dict[str, float]],
) -> GroupSummary:
    """Pool `outcomes`, which are by seed and then fold, over the folds that every seed has."""
    from pursuitnet.camouflage.analysis.results import evaluate_claims
    from pursuitnet.camouflage.analysis.tables import tabulate_summary

    shared_folds = sorted(set.intersection(*map(set, outcomes.values())))
    require(shared_folds, "to pool a sweep over folds, the seeds need a prey.fold in common")
    by_seed = [
        pool_folds([by_fold[fold] for fold in shared_folds]) for by_fold in outcomes.values()
    ]
    pooled = pool_seeds(by_seed)
    minimums = {measure.key: measure.minimum for measure in task.measures}
    intervals = {
        key: estimate.compute_interval().clamp(minimums[key])
        for key, estimate in pooled.compute_estimates().items()
    }
    tables = {} if options.get_overrides("arena") else evaluate_claims(pooled).tables
    tables["cross_validation"] = tabulate_summary([pooled, pooled.baseline]).assign(
        animals=intervals["closed_ratio"].n,
        folds_pooled=len(shared_folds),
        folds=task.prey.arguments["folds"],
    )
    seed_scores = [outcome.compute_headline_metrics() for outcome in by_seed]
    return GroupSummary(scores, seed_scores, intervals, tables)
