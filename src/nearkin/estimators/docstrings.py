"""Write the Parameters and Attributes of a docstring, so that text which classes share stands once."""

import inspect
import textwrap
from collections.abc import Callable, Mapping


def _section(title: str, entries: Mapping[str, str]) -> str:
    indented = textwrap.TextWrapper(100, initial_indent="    ", subsequent_indent="    ").fill
    lines = (f"{name}\n{indented(' '.join(text.split()))}" for name, text in entries.items())
    return "\n".join([f"\n\n{title}", "-" * len(title), *lines]) if entries else ""


def documented[Target: Callable[..., object]](
    shared: Mapping[str, str], /, **own: str
) -> Callable[[Target], Target]:
    """Explain each parameter of a class or function by its text in `own` or `shared`, which must exist.

    Each fitted attribute of a class is explained by the docstring of its property or `Learned`.
    """

    def document(target: Target) -> Target:
        texts, parameters = {**shared, **own}, {}
        for name, parameter in inspect.signature(target).parameters.items():
            default = "" if parameter.default is parameter.empty else f" : default={parameter.default!r}"
            parameters[name + default] = texts[name]
        fitted = [name for name in dir(target) if name.endswith("_") and not name.startswith("_")]
        attributes = {name: getattr(target, name).__doc__ or "" for name in fitted}
        summary = inspect.cleandoc(target.__doc__ or "")
        target.__doc__ = summary + _section("Parameters", parameters) + _section("Attributes", attributes)
        return target

    return document
