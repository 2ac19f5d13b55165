"""The names, parameters, fitted attributes and flags that users' programs may rely on."""

import argparse
import dataclasses
import inspect
from importlib import import_module

from nearclass.cli import _parser
from toy_models import CLASSIFIERS, toy_model

PARTS = "baselines cli evaluation features io kernels nbnn photos prototypes search trust zeroshot"
MODULES = ["nearclass", *(f"nearclass.{part}" for part in PARTS.split())]


def public_surface():
    return {
        "python": dict(entry for module in MODULES for entry in _names(import_module(module))),
        "fitted": {name: _fitted_attributes(toy_model(name)) for name in CLASSIFIERS},
        "commands": dict(_commands(_parser())),
    }


def _names(module):
    """Yield each dotted name with its parameters, or None if it is not called."""
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        yield path, _parameters(value)
        if not inspect.isclass(value):
            continue
        members = {
            m for c in value.__mro__ if c.__module__.startswith("nearclass") for m in vars(c)
        }
        members |= {"score"} if hasattr(value, "score") else set()
        if dataclasses.is_dataclass(value):
            members |= {field.name for field in dataclasses.fields(value)}
        for member in sorted(members):
            if not member.startswith("_") and not member.endswith("_request"):
                yield f"{path}.{member}", _parameters(getattr(value, member, None))


def _parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return None
    parameters = inspect.signature(value).parameters.values()
    return [
        f"{parameter.kind.name.lower()} {parameter.replace(annotation=parameter.empty)}"
        for parameter in parameters
    ]


def _fitted_attributes(model):
    names = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
    return sorted(name for name in names if hasattr(model, name))


def _commands(parser):
    """Yield each command's arguments: those that go by position, in order, and the flags."""
    positions, flags = [], {}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _commands(command)
        elif action.option_strings:
            details = {
                "takes a value": action.nargs != 0,
                "required": action.required,
                "default": repr(action.default),
                "choices": action.choices and list(action.choices),
            }
            flags |= dict.fromkeys(action.option_strings, details)
        else:
            positions.append(action.metavar)
    yield parser.prog, {"positions": positions, "flags": flags}
