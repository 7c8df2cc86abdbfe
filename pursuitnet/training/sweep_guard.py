"""The Hydra callback that checks a sweep before any of its jobs starts."""

import json
import math
import shutil
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from itertools import islice, product
from pathlib import Path
from typing import cast

from hydra import compose
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.core.override_parser.types import RangeSweep
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf, read_write

from pursuitnet.config.components import Config, activate_module_paths, register_module_paths
from pursuitnet.config.errors import exit_on_user_error
from pursuitnet.config.overrides import Overrides
from pursuitnet.config.schemas import get_config_groups
from pursuitnet.config.settings import resolve_interpolations
from pursuitnet.core import InputError, log, require
from pursuitnet.training.compose import initialize_hydra
from pursuitnet.training.migrations import uses_legacy_selection_metric
from pursuitnet.training.registry import get_task_types
from pursuitnet.training.run import Run, RunMismatchError
from pursuitnet.training.run_directory import CONFIG_FILE, SWEEP_FILE, is_run_directory
from pursuitnet.training.sweep_record import SweepRecord
from pursuitnet.training.trust import approve_code, find_code_references
from pursuitnet.training.workers import enable_forked_workers

MAX_JOBS = 100_000
_OTHER_SWEEP_MESSAGE = (
    "{} holds another sweep's jobs: choose a new hydra.sweep.dir. "
    "Sweeps under one parent directory can be evaluated together"
)
# Each of our Slurm defaults, and the requests that Slurm rejects together with it.
_EXCLUSIVE_SLURM_SETTINGS = {
    "mem_gb": ("mem_per_cpu", "mem_per_gpu"),
    "cpus_per_task": ("cpus_per_gpu",),
}
is_resuming = ContextVar("is_resuming", default=False)


def _parse_with_hydra(arguments: Iterable[str]) -> list[HydraOverride]:
    """Return the last override of each key, in Hydra's own form, which can expand a sweep."""
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    return list({x.get_key_element(): x for x in parser.parse_overrides(list(arguments))}.values())


def _expand_values(override: HydraOverride) -> list[str]:
    """Return one KEY=VALUE for each value of a discrete sweep, or else the override itself."""
    if not override.is_discrete_sweep():
        return [str(override.input_line)]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _count_values(override: HydraOverride) -> int:
    """Return the length of `_expand_values`, or any number above `MAX_JOBS` for a longer range."""
    sweep = override.value() if override.is_sweep_override() else None
    if isinstance(sweep, RangeSweep):
        require(sweep.step, f"{override.input_line} must have a step that is not 0")
        return len(list(islice(sweep.range(), MAX_JOBS + 1)))
    return len(_expand_values(override))


def register_primary_config(overrides: Overrides) -> str:
    """Store a primary config with the first choice of each swept group, and return its name.

    Hydra checks a sweep's fixed overrides against the primary config alone, and they can name
    settings of the swept choices.
    """
    groups = {"task"}.union(*map(get_config_groups, get_task_types().values()))
    defaults: list[object] = ["config"]
    with initialize_hydra():
        for item in _parse_with_hydra(
            str(x) for x in overrides if x.key in groups and not x.prefix
        ):
            for choice in (
                islice(item.sweep_string_iterator(), 1) if item.is_sweep_override() else ()
            ):
                defaults.append({f"override {item.key_or_group}": choice})
    ConfigStore.instance().store("sweep", {"defaults": defaults}, replace=True)
    return "sweep"


class SweepGuard(Callback):
    """Checks that a sweep fits its directory and the job limit, and records it there."""

    def on_multirun_start(self, config: DictConfig, **kwargs: object) -> None:
        with exit_on_user_error(), read_write(config.hydra):  # Hydra reduces exceptions to warnings
            hydra = config.hydra
            directory = Path(hydra.sweep.dir)
            require(
                not is_run_directory(directory),
                f"{directory} holds a run: choose a new hydra.sweep.dir",
            )
            if _is_search(hydra):
                _override_unset_search_defaults(hydra)
            record = SweepRecord.from_config(cast(Config, OmegaConf.to_container(config)))
            references = list(record.find_code_references())
            approve_code(references, record.module_paths)
            register_module_paths(record.module_paths)
            if references:
                activate_module_paths()
            parameters = [f"{key}={x}" for key, x in (hydra.sweeper.get("params") or {}).items()]
            overrides = _parse_with_hydra(
                [*parameters, *record.config["hydra"]["overrides"]["task"]]
            )
            varied_keys = [item.key_or_group for item in overrides if item.is_sweep_override()]
            job_count = hydra.sweeper.get("n_trials") or math.prod(map(_count_values, overrides))
            require(
                job_count <= MAX_JOBS,
                f"this sweep has more than {MAX_JOBS:,} jobs, which is the limit: sweep fewer values",
            )
            if _is_search(hydra):
                _check_search(hydra, directory, record)
            else:
                _check_grid(record, directory, overrides, varied_keys)
            _configure_launcher(hydra, record)
            runs = [Run.open(path.parent) for path in directory.rglob(CONFIG_FILE)]
            if _is_search(hydra) and len(runs) < job_count:
                require(
                    not any(
                        x.directory.has_latest
                        and uses_legacy_selection_metric(x.directory.load_latest())
                        for x in runs
                    ),
                    f"the trials in {directory} were scored by azimuth error, and new ones would be "
                    "scored by visual error: start a new search in a new hydra.sweep.dir",
                )
            # A job that has not started would read a different source from the others.
            if not is_resuming.get() or len(runs) < job_count:
                for run in runs:
                    run.require_same_sources()
            OmegaConf.update(config, "hydra.sweep.planned_jobs", job_count, force_add=True)
            OmegaConf.update(config, "hydra.sweep.varied", varied_keys, force_add=True)
            if _is_search(hydra):  # Hydra itself records only a grid
                directory.mkdir(parents=True, exist_ok=True)
                OmegaConf.save(config, directory / SWEEP_FILE)

    def on_multirun_end(self, config: DictConfig, **kwargs: object) -> None:
        path = Path(config.hydra.sweep.dir) / "optimization_results.yaml"
        if _is_search(config.hydra) and sys.exception() is None:
            best = OmegaConf.load(path)
            log.info(
                f"the best objective is {best.best_value:g}, at {best.best_params}; see {path}"
            )


def _configure_launcher(hydra: DictConfig, record: SweepRecord) -> None:
    launcher = hydra.launcher
    if launcher._target_.endswith(".JoblibLauncher"):
        enable_forked_workers(launcher.n_jobs)
    if launcher._target_.endswith(".SlurmLauncher"):
        require(
            shutil.which("sbatch") and shutil.which("srun"),
            "the Slurm launcher needs sbatch and srun on the PATH",
        )
    if hydra.runtime.choices["hydra/launcher"] == "slurm":
        for key, alternatives in _EXCLUSIVE_SLURM_SETTINGS.items():
            is_default = record.overrides.get(f"hydra.launcher.{key}") is None
            if is_default and any(launcher[name] for name in alternatives):
                _apply_override(hydra, f"launcher.{key}", None)


def _apply_override(hydra: DictConfig, key: str, value: float | None) -> None:
    """Set one of Hydra's own keys, also for the jobs, which must compose the same value."""
    OmegaConf.update(hydra, key, value)
    hydra.overrides.hydra.append(f"hydra.{key}={json.dumps(value)}")


def _is_search(hydra: DictConfig) -> bool:
    """Return whether Optuna chooses each job from the earlier results."""
    return "n_trials" in hydra.sweeper


def _has_study_storage(hydra: DictConfig) -> bool:
    return bool(hydra.sweeper.get("storage") and hydra.sweeper.get("study_name"))


def _override_unset_search_defaults(hydra: DictConfig) -> None:
    """Seed the sampler, so that a resumed search repeats its finished trials and then continues.

    A stored study is not seeded, because it would only repeat its first trials.
    """
    sweeper = hydra.sweeper
    if OmegaConf.select(sweeper, "sampler.seed", default=0) is None and not _has_study_storage(
        hydra
    ):
        _apply_override(hydra, "sweeper.sampler.seed", 0)
    overrides = Overrides.parse(cast(list[str], OmegaConf.to_container(hydra.overrides.hydra)))
    if overrides.get("hydra.sweeper.max_failure_rate") is None and not sweeper.max_failure_rate:
        _apply_override(hydra, "sweeper.max_failure_rate", 1.0)


def _check_grid(
    record: SweepRecord, directory: Path, overrides: list[HydraOverride], varied_keys: list[str]
) -> None:
    """Check that each numbered subdirectory that exists holds the job of that number."""
    if record.config["hydra"]["sweep"]["subdir"] != "${hydra.job.num}":
        return  # the user names the directories, and each job checks its own
    # A length that is swept, or was swept before, distinguishes jobs, so it cannot change.
    fixed_keys = set(varied_keys)
    if (directory / SWEEP_FILE).exists():
        fixed_keys.update(SweepRecord.read(directory).varied_keys)
    for index, arguments in enumerate(product(*map(_expand_values, overrides))):
        if is_run_directory(directory / str(index)):
            config = resolve_interpolations(compose("config", list(arguments)))
            approve_code(find_code_references(config), record.module_paths)
            try:
                Run.open(directory / str(index)).merge_resume_config(config, fixed_keys)
            except RunMismatchError as error:
                raise InputError(
                    f"{_OTHER_SWEEP_MESSAGE.format(directory)} ({error.cause})"
                ) from error


def _check_search(hydra: DictConfig, directory: Path, record: SweepRecord) -> None:
    """Check that a search repeats the one in `directory`; any change would alter later trials."""
    if not ((directory / SWEEP_FILE).exists() and any(directory.rglob(CONFIG_FILE))):
        return
    require(
        not _has_study_storage(hydra),
        "Optuna stores this study, and numbers its new jobs from 0: continue in a new hydra.sweep.dir",
    )
    require(
        _get_search_signature(SweepRecord.read(directory)) == _get_search_signature(record),
        _OTHER_SWEEP_MESSAGE.format(directory),
    )


def _get_search_signature(record: SweepRecord) -> list[object]:
    """Return the settings that determine a search's trials. The sampler's defaults vary by release."""
    sweeper = record.config["hydra"]["sweeper"]
    overrides = {
        key: value
        for key, value in record.resolve_paths()
        .exclude("device", "hydra.sweeper.sampler.seed")
        .to_dict()
        .items()
        if not key.startswith("hydra")
        or key.startswith(("hydra.sweeper.sampler", "hydra/sweeper/"))
    }
    direction = getattr(sweeper["direction"], "name", sweeper["direction"])
    return [
        overrides,
        sweeper["params"],
        sweeper["sampler"].get("seed"),
        direction,
        sweeper["n_jobs"],
    ]
