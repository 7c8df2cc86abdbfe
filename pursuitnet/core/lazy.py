"""Lazy exports, which keep pandas, matplotlib and Hydra out of a package's import."""

from collections.abc import Callable
from importlib import import_module


def create_lazy_getattr(package: str, exports: dict[str, list[str]]) -> Callable[[str], object]:
    """Return a module `__getattr__` for `package`. `exports` maps each submodule to its names."""

    def get_export(name: str) -> object:
        for module, names in exports.items():
            if name in names:
                return getattr(import_module(f".{module}", package), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get_export
