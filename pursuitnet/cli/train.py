"""The train.py command."""

import argparse
import os
import sys
from contextlib import chdir, suppress
from pathlib import Path
from subprocess import CalledProcessError
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS
from omegaconf import DictConfig

from pursuitnet import api
from pursuitnet.config.errors import exit_on_user_error
from pursuitnet.config.overrides import Overrides
from pursuitnet.core import require
from pursuitnet.training.compose import CONFIG_DIRECTORY, normalize_overrides, register_schemas
from pursuitnet.training.launcher import BatchedLauncher, create_job, report_failure
from pursuitnet.training.run import parse_command
from pursuitnet.training.run_directory import SWEEP_FILE, format_resume_hint, is_run_directory
from pursuitnet.training.sweep_guard import is_resuming, register_primary_config
from pursuitnet.training.sweep_record import SweepRecord
from pursuitnet.training.trust import require_approval
from pursuitnet.training.workers import freeze_gc


def main() -> None:
    """Run the command in `sys.argv`."""
    freeze_gc()
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=os.path.abspath)
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--help", "-h", action="store_true")
    flags, arguments = parser.parse_known_args()
    with exit_on_user_error(), parse_command(arguments) as overrides:
        resume_path = overrides.get("resume")
        if flags.help:
            from pursuitnet.cli.help import format_training_help  # it imports every analysis

            print(format_training_help(overrides.exclude("resume"), flags.config_dir))
        elif resume_path is None:
            _launch_hydra(overrides, flags.config_dir, flags.multirun)
        else:
            path = Path(resume_path).expanduser()
            if (path / SWEEP_FILE).is_file() and not is_run_directory(path):
                _resume_sweep(path, overrides.exclude("resume"), flags.config_dir)
            else:
                require(
                    not (flags.multirun or flags.config_dir),
                    "resume= of one run takes no -m or --config-dir",
                )
                api.train(*overrides.to_arguments())


def _launch_hydra(overrides: Overrides, config_directory: str | None, multirun: bool) -> None:
    is_sweep = multirun or overrides.get("hydra.mode") == "MULTIRUN"
    unused_key = "hydra.run.dir" if is_sweep else "hydra.sweep.dir"
    require(
        overrides.get(unused_key) is None or is_resuming.get(),
        f"{unused_key} has no effect: hydra.sweep.dir goes with -m, and hydra.run.dir without",
    )
    shows_config = any(item.key in ("--cfg", "-c") for item in overrides)
    require(not (is_sweep and shows_config), "--cfg shows one run: leave out -m")
    overrides = normalize_overrides(overrides, config_directory, is_sweep)
    sys.argv[1:] = [f"--config-dir={config_directory}"] if config_directory else []
    sys.argv += ["-m"] if multirun else []
    sys.argv += overrides.to_arguments()
    register_schemas()
    Plugins.instance().register(BatchedLauncher)
    config_name = register_primary_config(overrides) if is_sweep else "config"
    # The config is the user's own command, or a saved one that `_resume_sweep` has checked.
    decorate = hydra.main(
        str(CONFIG_DIRECTORY), config_name, execution_whitelist=UNSAFE_DISABLE_EXECUTION_CHECKS
    )
    try:
        decorate(run_job)()
    except ValueError as error:  # Optuna has no exception type for this
        require("No trials are completed" not in str(error), "every job of the search failed")
        raise


def run_job(config: DictConfig) -> float:
    """Train one run, alone or in a sweep, and return its best objective; lower is better."""
    settings = HydraConfig.get()
    is_sweep = settings.mode == RunMode.MULTIRUN
    path = Path(settings.runtime.output_dir)
    try:
        varied_keys = None
        if is_sweep:
            sweep_directory = next(x for x in path.parents if (x / SWEEP_FILE).exists())
            varied_keys = SweepRecord.read(sweep_directory).varied_keys
        return create_job(config, cast(DictConfig, settings), varied_keys).train()
    except Exception as error:
        if isinstance(error, CalledProcessError) and error.cmd[:2] == ["scontrol", "requeue"]:
            # Slurm requeues a job that it pre-empts, and then rejects submitit's own request.
            # Raising would record a failure, where the next attempt must record the result.
            sys.exit(f"stopped, for Slurm to run again; or {format_resume_hint(path)}")
        if is_sweep:
            report_failure(path, error)
            raise  # exiting would end the sweep
        with suppress(OSError):  # Hydra created it, and it is empty if the run never started
            path.rmdir()
        with exit_on_user_error():  # here, before Hydra adds lines of its own
            raise


def _resume_sweep(path: Path, changes: Overrides, config_directory: str | None) -> None:
    """Repeat the recorded command with `changes`, once its code references are approved."""
    record = SweepRecord.read(path)
    references = list(record.find_code_references())
    require_approval(references, record.module_paths, path / SWEEP_FILE)
    sweep_directory = Overrides.parse([f"hydra.sweep.dir={path.resolve()}"])
    merged = {item.key: item for item in (*record.resolve_paths(), *sweep_directory, *changes)}
    # A user's classes can take relative paths. Without approval that directory is not entered,
    # because Python subprocesses import modules from their working directory.
    enters_directory = references and os.path.isdir(record.working_directory)
    token = is_resuming.set(True)
    try:
        with chdir(record.working_directory if enters_directory else "."):
            config_directory = config_directory or next(iter(record.config_directories), None)
            _launch_hydra(Overrides(merged.values()), config_directory, multirun=True)
    finally:
        is_resuming.reset(token)
