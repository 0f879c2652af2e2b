"""`op check`, against a function."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _native
from ._arrays import from_native, to_native
from ._devices import open_device
from ._kernel import Kernel
from ._session import Path, folders

POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def check(
    op: str | Kernel,
    reference: Callable[..., Any] | None = None,
    *,
    ops: Path | Sequence[Path] = (),
    strict: bool = False,
    exhaustive: bool = False,
    device: int | str = "",
    loader: Path | None = None,
) -> str:
    """Runs an op on all the cases of `op check`, under the sanitiser, and returns the report.

    Args:
        op: An op's name, or a kernel, which runs on its own device.
        reference: It takes the inputs in order, with None for one that is left out, and as keywords the attributes that
            it names. It returns an array, or a tuple of them. Where it raises on a made-up shape, that case is left out.
        ops: Folders of ops.
        strict: Fails if any kernel, variant or optional input is unverified.
        exhaustive: Runs every combination of tuning values on every case.
        device: As for a session.
        loader: As for a session.

    Raises:
        AssertionError: The op fails. The message is the report.
    """
    if not isinstance(op, str | Kernel) or not (reference is None or callable(reference)):
        raise TypeError("check takes an op's name or a Kernel, and a function as its reference")
    checked: _native.Kernel | tuple[str, _native.Device]
    if isinstance(op, Kernel):
        checked = op._kernel
    else:
        checked = op, open_device(device, loader)
    return _native.check(checked, folders(ops), None if reference is None else _adapted(reference), strict, exhaustive)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    if isinstance(function, np.ufunc):
        return []
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []


def _adapted(reference: Callable[..., Any]) -> Callable[[list[Any], list[tuple[str, Any]]], list[Any]]:
    """`reference`, as the native half calls it."""
    parameters = _parameters(reference)
    names = [parameter.name for parameter in parameters]
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
    required = [it.name for it in parameters if it.kind in POSITIONAL and it.default is it.empty]

    def call(inputs: list[Any], attrs: list[tuple[str, Any]]) -> list[Any]:
        keywords = {
            name: from_native(*value) if isinstance(value, tuple) else value
            for name, value in attrs
            if takes_any or name in names
        }
        arrays = [None if given is None else from_native(*given) for given in inputs]
        while arrays and arrays[-1] is None and len(arrays) > len(set(required) - set(keywords)):
            arrays.pop()
        # NumPy warns of the empty and the extreme, which the cases are full of.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            results = reference(*arrays, **keywords)
        if results is None:
            raise TypeError("the reference returns None")
        return [to_native(np.asarray(it)) for it in (results if isinstance(results, tuple | list) else [results])]

    return call
