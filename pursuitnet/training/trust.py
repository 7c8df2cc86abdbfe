"""Trust: a saved run may name only built-in classes, unless this user has approved the rest.

People exchange run directories, and a config's `_target_` can name any function. So each other
target, with its arguments and the directories that it is imported from, needs an approval. Training
a run approves what its config names, and so does `trust_code=true`. Approvals are files in the
user's data directory, named by a hash of what they approve, so a run cannot carry its own.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from platformdirs import user_data_path

from pursuitnet.config.components import iter_nodes, register_module_paths
from pursuitnet.core import InputError, log
from pursuitnet.training.registry import get_components, get_target_name

_HYDRA_TARGETS = (
    "hydra._internal.core_plugins.basic_launcher.BasicLauncher",
    "hydra._internal.core_plugins.basic_sweeper.BasicSweeper",
    "hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher",
    "hydra_plugins.hydra_optuna_sweeper._impl.create_nsgaii_sampler",
    "hydra_plugins.hydra_optuna_sweeper._impl.create_nsgaiii_sampler",
    "hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper",
    "hydra_plugins.hydra_submitit_launcher.submitit_launcher.LocalLauncher",
    "hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher",
    "pursuitnet.training.launcher.BatchedLauncher",
    "optuna.samplers.CmaEsSampler",
    "optuna.samplers.GPSampler",
    "optuna.samplers.GridSampler",
    "optuna.samplers.NSGAIISampler",
    "optuna.samplers.QMCSampler",
    "optuna.samplers.RandomSampler",
    "optuna.samplers.TPESampler",
    "pursuitnet.training.sweep_guard.SweepGuard",
)
# A reference to another key, the current time, or the job's directory name.
SAFE_INTERPOLATION = re.compile(
    r"\$\{([\w.]+|now:[^${}]*|hydra:[\w.]+|hydra_(deprecated_)?override_dirname:)\}"
)
_trust_requested = ContextVar("trust_requested", default=False)
_unsaved_approvals: set[str] = set()


class UntrustedCodeError(InputError):
    """A saved run or sweep names code that this user has not approved."""


class CodeReference(NamedTuple):
    """Something in a saved file that can run code or read the environment."""

    name: str  # for the error message
    details: object = None  # part of the approval, such as a target's arguments


@cache
def get_builtin_targets() -> frozenset[str]:
    """Return the exact names that need no approval."""
    components = [x for classes in get_components().values() for x in classes]
    optimizers = [
        x
        for x in vars(torch.optim).values()
        if isinstance(x, type) and issubclass(x, torch.optim.Optimizer)
    ]
    return frozenset(
        [
            *_HYDRA_TARGETS,
            *(get_target_name(x) for x in components),
            *(f"torch.optim.{x.__name__}" for x in optimizers),
            *(f"{x.__module__}.{x.__name__}" for x in components + optimizers),
        ]
    )


def find_code_references(config: object) -> Iterator[CodeReference]:
    """Yield each target that is not built in and each resolver call, at any depth of `config`."""
    for node in iter_nodes(config):
        if isinstance(node, dict) and "_target_" in node:
            if str(node["_target_"]) not in get_builtin_targets():
                yield CodeReference(str(node["_target_"]), node)
        elif isinstance(node, str) and "${" in SAFE_INTERPOLATION.sub("", node):
            yield CodeReference(node)


@contextmanager
def request_trust(trust_code: bool) -> Iterator[None]:
    """Approve whatever the runs that are opened within the block name, if `trust_code` is True."""
    if not isinstance(trust_code, bool):
        raise InputError(f"trust_code must be True or False, got {trust_code!r}")
    token = _trust_requested.set(trust_code or _trust_requested.get())
    try:
        yield
    finally:
        _trust_requested.reset(token)


def approve_code(references: Iterable[CodeReference], module_paths: Collection[str]) -> None:
    """Record that `references` may be imported from `module_paths`, and register those paths."""
    for reference in references:
        register_module_paths(module_paths)
        path = _get_approval_path(reference, module_paths)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join([reference.name, *module_paths, ""]), encoding="utf-8")
        except OSError as error:
            _unsaved_approvals.add(path.name)
            log.warning(f"cannot save the approval of {reference.name} ({error})")


def require_approval(
    references: Iterable[CodeReference], module_paths: Collection[str], source: Path
) -> None:
    """Check `references` before anything is imported, and then register `module_paths`.

    Args:
        references: What the file names. If there are none, `module_paths` are ignored.
        module_paths: The directories that the file asks to import from.
        source: The file, for the error message.

    Raises:
        UntrustedCodeError: A reference has no approval, and `request_trust` is not active.
    """
    references = list(references)
    unapproved = [x for x in references if not _is_approved(_get_approval_path(x, module_paths))]
    if unapproved and not _trust_requested.get():
        names = ", ".join(list(dict.fromkeys(reference.name for reference in unapproved))[:8])
        raise UntrustedCodeError(
            f"{source} names {names}, which is not part of pursuitnet and can run any code. If you "
            "trust its author, add trust_code=true once (in Python, trust_code=True)"
        )
    approve_code(unapproved, module_paths)
    if references:
        register_module_paths(module_paths)


def _is_approved(approval_path: Path) -> bool:
    return approval_path.name in _unsaved_approvals or os.path.exists(approval_path)


def _get_approval_path(reference: CodeReference, module_paths: Collection[str]) -> Path:
    directories = sorted({os.path.abspath(path) for path in module_paths})
    digest = hashlib.sha256(json.dumps([reference, directories], default=repr).encode())
    return user_data_path("pursuitnet", appauthor=False) / "trusted" / digest.hexdigest()
