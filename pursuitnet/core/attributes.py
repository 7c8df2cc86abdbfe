"""Access to the optional attributes of prey, shadowers, pursuers and other components."""


def get_own_attribute[T](instance: object, name: str, default: T) -> T:
    """Return an attribute that describes behaviour, such as `name` or `deterministic`.

    A user's subclass can change the behaviour, so it gets `default` for an attribute that it only
    inherits from a built-in class.
    """
    instance_type = type(instance)
    owner = next((base for base in instance_type.__mro__ if name in vars(base)), instance_type)
    is_inherited = _is_builtin(owner) and not _is_builtin(instance_type)
    if is_inherited and name not in getattr(instance, "__dict__", ()):
        return default
    return getattr(instance, name, default)


def _is_builtin(component_type: type) -> bool:
    return component_type.__module__.startswith("pursuitnet.")


def get_display_name(component: object) -> str:
    """Return a component's `name` attribute, or else the name of its class."""
    return str(get_own_attribute(component, "name", type(component).__name__))
