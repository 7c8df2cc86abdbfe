"""The Hydra launcher plugin behind `hydra/launcher=batched`."""

import copy
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from pursuitnet.config.components import get_module_paths
from pursuitnet.config.errors import format_error
from pursuitnet.config.overrides import Overrides
from pursuitnet.config.settings import resolve_interpolations
from pursuitnet.core import log, require
from pursuitnet.training.batching import Outcome, train_jobs
from pursuitnet.training.job import Job
from pursuitnet.training.registry import get_task_types

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")  # Hydra and JSON read it alike


def create_job(config: DictConfig, hydra: DictConfig, varied_keys: list[str] | None) -> Job:
    """Return the job that Hydra has composed.

    Args:
        config: The job's config, without the key `hydra`.
        hydra: Hydra's own settings for the job.
        varied_keys: The keys that the job's sweep varies, or None if it is not in a sweep.
    """
    runtime = hydra.runtime
    config_directories = [x.path for x in runtime.config_sources if x.provider == "command-line"]
    overrides = Overrides.parse(hydra.overrides.task)
    values = {key: overrides.get(key) for key in varied_keys or ()}
    return Job(
        Path(runtime.output_dir),
        resolve_interpolations(config),
        get_module_paths(runtime.cwd, config_directories),
        label=",".join(f"{key}={Path(x).name}" for key, x in values.items() if x is not None),
        check_sources=varied_keys is None,  # a sweep checks them all before it starts
    )


def report_failure(path: Path, error: Exception) -> None:
    """Log the failure of a sweep's job, and remove its directory if the run never started."""
    log.error(f"job {path} failed: {format_error(error)}")
    with suppress(OSError):
        path.rmdir()


class BatchedLauncher(Launcher):
    """Trains the jobs of a sweep together, with independent runs as the batch axis."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        require(
            not (config.hydra.job.chdir or config.hydra.job.env_set),
            "hydra.job.chdir, env_set and env_copy have no effect with hydra/launcher=batched",
        )
        self._context = hydra_context
        self._sweep_config = config
        self._templates: dict[tuple[str, ...], DictConfig] = {}
        self._per_run_keys = {key for x in get_task_types().values() for key in x.per_run_keys}

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        """Train every job, and then pass each outcome through Hydra and its callbacks."""
        setup_globals()
        configs = [
            self._compose_config(list(arguments), index)
            for index, arguments in enumerate(job_overrides, initial_job_idx)
        ]
        jobs = [self._create_job(config) for config in configs]
        outcomes = train_jobs(jobs)
        return [
            run_job(
                partial(_return_or_raise_outcome, job.path, outcome),
                config,
                "hydra.sweep.dir",
                "hydra.sweep.subdir",
                self._context,
            )
            for config, job, outcome in zip(configs, jobs, outcomes, strict=True)
        ]

    def _compose_config(self, arguments: list[str], index: int) -> DictConfig:
        """Compose a job's config. That is slow, so jobs that differ only in numbers share a template."""
        overrides = Overrides.parse(arguments)
        numbers = [
            item
            for item in overrides
            if item.key in self._per_run_keys
            and not item.prefix
            and _NUMBER.fullmatch(item.value or "")
        ]
        template_key = tuple(item.key if item in numbers else str(item) for item in overrides)
        if template_key not in self._templates:
            loader = self._context.config_loader
            self._templates[template_key] = loader.load_sweep_config(self._sweep_config, arguments)
        config = copy.deepcopy(self._templates[template_key])
        last_values = overrides.to_dict()
        with open_dict(config):
            for item in numbers:
                if item.value == last_values[item.key]:
                    OmegaConf.update(config, item.key, json.loads(last_values[item.key]))
            config.hydra.overrides.task = arguments
            config.hydra.job.id = str(index)
            config.hydra.job.num = index
        return config

    def _create_job(self, config: DictConfig) -> Job:
        HydraConfig.instance().set_config(config)  # for interpolations of the form ${hydra:KEY}
        sweep = config.hydra.sweep
        path = Path(os.path.abspath(os.path.join(str(sweep.dir), str(sweep.subdir))))
        with read_write(config.hydra):
            config.hydra.runtime.output_dir = str(path)
        task_config = copy.deepcopy(config)
        with open_dict(task_config):
            del task_config["hydra"]
        job = create_job(task_config, config.hydra, list(self._sweep_config.hydra.sweep.varied))
        return replace(job, draws_previews=False)


def _return_or_raise_outcome(path: Path, outcome: Outcome, config: DictConfig) -> float:
    """Act as the task function of a job that has already been trained."""
    if isinstance(outcome, Exception):
        report_failure(path, outcome)
        raise outcome
    return outcome
