"""The evaluate.py command."""

import argparse
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pursuitnet.api import evaluate_tracks, make_stimuli, open_run
from pursuitnet.cli.help import format_evaluation_help
from pursuitnet.config.components import Config, get_module_paths
from pursuitnet.config.errors import exit_on_user_error
from pursuitnet.config.overrides import Overrides
from pursuitnet.config.schemas import create_schema
from pursuitnet.core import derive_seed, limit_torch_threads, log, require
from pursuitnet.reporting.evaluation import Evaluation, Options
from pursuitnet.studies.papers import PAPERS
from pursuitnet.training.batching import train_jobs
from pursuitnet.training.compose import compose_train_config, parse_options
from pursuitnet.training.job import Job
from pursuitnet.training.registry import create_task
from pursuitnet.training.run import Run, parse_command, register_config_directory
from pursuitnet.training.run_directory import SWEEP_FILE, is_run_directory
from pursuitnet.training.workers import freeze_gc

_TRACK_MODES = {"tracks": evaluate_tracks, "stimulus": make_stimuli}


@dataclass(kw_only=True)
class ReportOptions(Options):
    """Where and how the report is written.

    Args:
        out: The report's directory; by default, a separate one for each set of overrides.
        style: A matplotlib style, or a style file, for the figures.
        width: Every figure's width in inches; by default 3.4 or 7, for one or two columns.
    """

    out: str | None = None
    style: str | None = None
    width: float | None = None

    def select_directory(self, default: Path, overrides: Overrides) -> Path:
        """Return `out`, or else `default` with a suffix that identifies `overrides`.

        Raises:
            InputError: The directory or the style is unusable. This is checked before the work.
        """
        from pursuitnet.reporting.plots import use_style

        arguments = overrides.exclude("device").to_arguments()
        directory = default
        if self.out:
            directory = Path(self.out).expanduser()
        elif arguments:
            slug = re.sub(r"\W+", "_", "-".join(re.sub("=.*/", "=", x) for x in arguments))[:40]
            directory = default.with_name(
                f"{default.name}-{slug}-{derive_seed(*arguments) % 16**6:06x}"
            )
        resolved = directory.resolve()
        is_default = resolved == default.resolve()
        is_reserved = resolved.name == "report" and (
            is_default
            or is_run_directory(resolved.parent)
            or (resolved.parent / SWEEP_FILE).exists()
        )
        require(
            not is_reserved or (is_default and not arguments),
            f"{directory} is the run's own report: choose another out=",
        )
        require(not is_run_directory(directory), f"{directory} holds a run: choose another out=")
        existing = next(x for x in (directory, *directory.absolute().parents) if x.exists())
        require(existing.is_dir(), f"out= must name a directory, but {existing} is a file")
        require(
            os.access(existing, os.W_OK), f"{existing} cannot be written to: choose another out="
        )
        with use_style(self.style, self.width):
            return directory


def main() -> None:
    """Run the command in `sys.argv`."""
    freeze_gc()
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--help", "-h", action="store_true")
    flags = parser.parse_intermixed_args()
    if flags.help:
        print(format_evaluation_help(ReportOptions))
        return
    with exit_on_user_error(), limit_torch_threads(), parse_command(flags.overrides) as overrides:
        config_directory = register_config_directory(flags.config_dir)
        report, overrides = _extract_options(ReportOptions, overrides)
        mode = _get_mode(overrides)
        subject = overrides.get(mode) or ""
        require(subject, f"{mode} is empty")
        overrides = overrides.exclude(mode)
        if mode == "paper":
            evaluation, directory = _evaluate_paper(subject, overrides, report, config_directory)
        elif mode == "run":
            run = open_run(subject)
            directory = report.select_directory(run.path / "report", overrides)
            evaluation = run.evaluate(*overrides.to_arguments(), config_dir=config_directory)
        else:
            all_overrides = Overrides(Overrides.parse([f"{mode}={subject}"]) + overrides)
            directory = report.select_directory(Path("outputs", mode), all_overrides)
            evaluation = _TRACK_MODES[mode](subject, *overrides.to_arguments())
        log.info(f"wrote {evaluation.save(directory, report.style, report.width)}")


def _get_mode(overrides: Overrides) -> str:
    """Return the key that selects what to evaluate. With tracks, run= only adds a shadower."""
    modes = {"run", "paper", *_TRACK_MODES} & overrides.to_dict().keys()
    if modes & _TRACK_MODES.keys():
        modes.discard("run")
    require(
        len(modes) == 1,
        "give one of run=DIR, paper=camouflage|evasion, tracks=FILE or stimulus=FILE",
    )
    return modes.pop()


def _extract_options[T: Options](
    options_type: type[T], overrides: Overrides
) -> tuple[T, Overrides]:
    """Return the options of `options_type`, and the remaining overrides."""
    schema = create_schema(options_type)
    options = parse_options(options_type, Overrides(x for x in overrides if x.group in schema))
    return options, Overrides(x for x in overrides if x.group not in schema)


def _evaluate_paper(
    name: str, overrides: Overrides, report: ReportOptions, config_directory: str | None
) -> tuple[Evaluation, Path]:
    """Train the paper's missing runs, and test its claims. Also return the report's directory."""
    require(name in PAPERS, f"paper must be {' or '.join(PAPERS)}, got {name}")
    paper, overrides = _extract_options(PAPERS[name], overrides)
    require(overrides.get("task") is None, "task= has no effect: a paper chooses its own tasks")
    directory = report.select_directory(Path(f"outputs/paper_{name}"), overrides)

    def compose_config(arguments: list[str]) -> Config:
        return compose_train_config(
            Overrides.parse([*arguments, f"device={paper.device}"]), config_directory
        )

    first_seed = create_task(compose_config([str(x) for x in overrides if x.key == "seed"])).seed
    configs = {key: compose_config(x) for key, x in paper.plan_runs(overrides, first_seed).items()}
    paper.check({key: create_task(config) for key, config in configs.items()})
    paths = {key: (directory / "runs" / key).absolute() for key in configs}
    module_paths = get_module_paths(os.getcwd(), [config_directory])
    jobs = [Job(paths[key], configs[key], module_paths) for key in configs]
    for job in jobs:  # or an error would be reported only after the other jobs had trained
        job.check()
    for outcome in train_jobs(jobs, parallelize_unbatchable=True):
        if isinstance(outcome, Exception):
            raise outcome
    return paper.evaluate({key: Run.open(path) for key, path in paths.items()}), directory
