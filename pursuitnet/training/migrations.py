"""Migrations, which update the files of an earlier release in memory as they are read.

A setting that a saved config lacks takes its default, so a new setting needs no migration if its
default keeps the old behaviour. Any other change to a config or a checkpoint does. Every migration
leaves current data unchanged.
"""

import torch

from pursuitnet.config.components import Config, iter_nodes
from pursuitnet.core import State

_RECORDED_PREY = "pursuitnet.camouflage.RecordedPrey"
_RENAMED_TARGETS = {
    # Format 1
    "pursuitnet.camouflage.Soap": "pursuitnet.optim.Soap",
    "pursuitnet.exposure": "pursuitnet.studies.RunExposure",
    "pursuitnet.run.sweeps.Keeper": "pursuitnet.training.sweep_guard.SweepGuard",
    # Format 2
    "pursuitnet.soap.Soap": "pursuitnet.optim.Soap",
    "pursuitnet.tasks.RunExposure": "pursuitnet.studies.RunExposure",
    "pursuitnet.run.sweeps.SweepGuard": "pursuitnet.training.sweep_guard.SweepGuard",
}


def migrate_targets(config: Config) -> None:
    """Replace each renamed `_target_` in place, at any depth."""
    for node in iter_nodes(config):
        if isinstance(node, dict) and str(node.get("_target_")) in _RENAMED_TARGETS:
            node["_target_"] = _RENAMED_TARGETS[node["_target_"]]


def migrate_config(config: Config) -> None:
    """Update a run's config in place."""
    migrate_targets(config)
    if config.get("kind") == "evasion":
        config.setdefault("search", {"_target_": "pursuitnet.evolution.Truncation"})
    prey = config.get("prey", {})
    if prey.get("_target_") == _RECORDED_PREY and "fold" not in prey and prey["vertical"] == "z":
        prey["vertical"] = None  # the default of format 1
    train = config["train"]
    for key in train.keys() & {"steps", "generations", "validate_every"}:
        if isinstance(train[key], float):  # format 1 saved floats, and truncated them
            train[key] = int(train[key])


def migrate_checkpoint(state: State) -> None:
    """Update a checkpoint in place."""
    for key in state.keys() & {"config", "source_config"}:
        migrate_config(state[key])
    if "practices" in state.get("trainer", ()):
        state["trainer"]["batches"] = state["trainer"].pop("practices")
    if "batches" in state.get("trainer", ()):  # formats 1 and 2 selected by the azimuth error
        is_trajectory_loss = state["config"]["learner"].get("loss") == "trajectory"
        state["trainer"].setdefault("objective", "visual" if is_trajectory_loss else "azimuth")


def uses_legacy_selection_metric(checkpoint: State) -> bool:
    """Return whether a migrated checkpoint selects its best model by the azimuth error."""
    return bool(checkpoint["trainer"].get("objective") == "azimuth")


def migrate_prey_state(settings: object, state: State) -> State:
    """Return the `state` of saved prey, whose config is `settings`. Other state is unchanged."""
    target = settings.get("_target_") if isinstance(settings, dict) else None
    if target == "pursuitnet.studies.EvolvedPrey":  # format 1 saved only the flights
        return {"evaders": None, "test": torch.arange(len(state["paths"])) % 5 == 0} | state
    if target == _RECORDED_PREY:  # format 1 did not save where each flight started
        starts = torch.zeros_like(state["paths"][:, 0])
        return {"starts": starts, "unit": "", "trained_tracks": []} | state
    return state
