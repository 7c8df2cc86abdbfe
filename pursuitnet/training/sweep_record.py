"""A sweep's multirun.yaml: the command that started it, and whether that is safe to repeat."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pursuitnet.config.components import Config, get_module_paths
from pursuitnet.config.overrides import Override, Overrides
from pursuitnet.training.migrations import migrate_targets
from pursuitnet.training.run_directory import CONFIG_FILE, SWEEP_FILE, read_yaml
from pursuitnet.training.trust import (
    SAFE_INTERPOLATION,
    CodeReference,
    find_code_references,
    get_builtin_targets,
)

# Hydra's other settings can name code, shell commands, environment variables or config files.
_SAFE_HYDRA_OVERRIDE = re.compile(
    r"hydra/launcher=(basic|batched|joblib|slurm|submitit_local|submitit_slurm)"
    r"|hydra/sweeper=(basic|optuna)"
    r"|hydra/sweeper/sampler=\w+"
    r"|hydra\.(mode|verbose)=\w+"
    r"|hydra\.(run|sweep)\.dir=.*"  # resuming replaces it
    r"|hydra\.sweep\.subdir=(?!.*\.\.)(?!['\"]?/)[\w'\"=,./-]*"
    r"|hydra\.sweeper\.(n_trials|n_jobs|direction|max_failure_rate|max_batch_size|study_name)=[\w.]+"
    r"|hydra\.sweeper\.sampler\.[a-z]\w*=[\w.-]+"
    r"|hydra\.launcher\.(?!setup|python|srun_args|additional_parameters|\w*folder)[a-z]\w*=[\w.:-]+"
)


@dataclass(frozen=True)
class SweepRecord:
    """The content of multirun.yaml, with no interpolation resolved.

    Attributes:
        config: The whole file.
        overrides: Hydra's own overrides, and then those of the jobs.
        working_directory: Where the command was run.
        config_directories: Those that were given with --config-dir.
        planned_jobs: The number of jobs, or 0 if it is unknown.
        varied_keys: The keys that are swept.
    """

    config: Config
    overrides: Overrides
    working_directory: str
    config_directories: list[str]
    planned_jobs: int
    varied_keys: list[str]

    @staticmethod
    def from_config(config: Config) -> "SweepRecord":
        migrate_targets(config)
        hydra = config["hydra"]
        sources = hydra["runtime"]["config_sources"]
        return SweepRecord(
            config,
            Overrides.parse([*hydra["overrides"]["hydra"], *hydra["overrides"]["task"]]),
            os.path.abspath(hydra["runtime"]["cwd"]),
            [os.path.abspath(x["path"]) for x in sources if x["provider"] == "command-line"],
            int(hydra["sweep"].get("planned_jobs", 0)),
            list(hydra["sweep"].get("varied", [])),
        )

    @staticmethod
    def read(directory: Path) -> "SweepRecord":
        """Read the record of the sweep in `directory`."""
        return read_yaml(directory / SWEEP_FILE, SweepRecord.from_config)

    @property
    def module_paths(self) -> list[str]:
        return get_module_paths(self.working_directory, self.config_directories)

    def count_unstarted_jobs(self, directory: Path) -> int:
        """Return how many of the planned jobs have no run in `directory`."""
        return max(self.planned_jobs - len(list(directory.rglob(CONFIG_FILE))), 0)

    def resolve_paths(self) -> Overrides:
        """Return the overrides with their relative paths joined to `working_directory`."""

        def resolve_path(value: str) -> str:
            is_literal = value != "null" and not value.startswith("${")
            path = os.path.join(self.working_directory, os.path.expanduser(value))
            return os.path.normpath(path) if is_literal else value

        return Overrides(
            item.replace_values(map(resolve_path, item.split_values())) if item.names_path else item
            for item in self.overrides
        )

    def find_code_references(self) -> Iterator[CodeReference]:
        """Yield everything that needs approval before the command is repeated."""
        for reference in find_code_references(self.config):
            yield CodeReference(reference.name)
        for item in self.overrides:
            if not _is_safe(item):
                yield CodeReference(str(item))
        for directory in self.config_directories:
            yield CodeReference(f"--config-dir={directory}")


def _is_safe(override: Override) -> bool:
    """Return whether `override` only sets a plain value, or selects something built in."""
    value = SAFE_INTERPOLATION.sub("x", override.value or "")
    if override.group == "hydra" or override.key.startswith("hydra/"):
        return bool(_SAFE_HYDRA_OVERRIDE.fullmatch(f"{override.key}={value}"))
    if override.key.endswith("._target_"):
        return set(override.split_values()) <= get_builtin_targets()
    is_plain_key = re.fullmatch(r"[a-z]\w*(\.[a-z]\w*)*", override.key)
    can_select_file = "." not in override.key and not override.names_path
    can_name_file = can_select_file and re.search(r"[/\\$]", override.value or "")
    return bool(is_plain_key and not can_name_file and not re.search(r"\$|_target_", value))
