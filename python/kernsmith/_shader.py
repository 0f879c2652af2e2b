"""One kernel's code, from a template or from an op."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import to_native
from ._devices import open_device
from ._session import Path, folders


@dataclass(frozen=True)
class Node:
    """What a kernel computes on. Each operand has a type such as "f32[4,33]".

    With `pushed_sizes`, sizes are push constants, so that one shader serves many shapes.
    """

    name: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str] = field(default_factory=dict)
    attrs: Mapping[str, float | str | Sequence[float] | Sequence[str]] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    pushed_sizes: bool = False


@dataclass(frozen=True)
class Binding:
    """A buffer variable, with the access that the instructions make. Several may share a binding number."""

    set: int
    binding: int
    name: str
    kind: str
    count: int | None
    used: bool
    reads: bool
    writes: bool


@dataclass(frozen=True)
class PushConstant:
    """A member of the push-constant block. Its offset and size are in bytes."""

    name: str
    offset: int
    size: int
    dtype: str | None


@dataclass(frozen=True)
class BoundBuffer:
    """The bytes of a plan's buffer that one descriptor covers, and what the template and the model call them."""

    binding: int
    kind: str
    reads: bool
    writes: bool
    operands: list[str]
    tensors: list[str]
    buffer: str
    offset: int
    bytes: int


@dataclass(frozen=True)
class ShaderLaunch:
    """One dispatch. `push_words` is for `vkCmdPushConstants`, and `pushed` has the same values by name."""

    kernel: str
    nodes: list[str]
    groups: tuple[int, ...]
    subgroup_size: int | None
    push_words: list[int]
    pushed: dict[str, float]
    buffers: list[BoundBuffer]

    @staticmethod
    def of(described: dict[str, Any]) -> "ShaderLaunch":
        pushed = {it["name"]: it["value"] if it["dtype"] == "f32" else int(it["value"]) for it in described["pushed"]}
        buffers = [BoundBuffer(**buffer) for buffer in described["buffers"]]
        described.update(groups=tuple(described["groups"]), pushed=pushed, buffers=buffers)
        return ShaderLaunch(**described)


@dataclass(frozen=True)
class Shader:
    """A compiled kernel, the context that its template was rendered with, and all that its SPIR-V says of itself.

    One from `compile_shader` has no `launch`, since only a plan decides that.
    """

    spirv: bytes
    glsl: str
    assembly: str
    workgroup_size: tuple[int, ...]
    context: dict[str, Any]
    bindings: list[Binding]
    push_constants: list[PushConstant]
    reflection: dict[str, Any]
    launch: ShaderLaunch | None

    @staticmethod
    def of(shader: _native.Shader) -> "Shader":
        spirv, glsl, assembly, size, described = shader.parts()
        context, reflection, launch = json.loads(described)
        bindings = [Binding(**binding) for binding in reflection["bindings"]]
        constants = [PushConstant(**constant) for constant in reflection["push_constants"]]
        launch = launch and ShaderLaunch.of(launch)
        made = Shader(spirv, glsl, assembly, tuple(size), context, bindings, constants, reflection, launch)
        vars(made)["_shader"] = shader
        return made

    @functools.cached_property
    def optimised_assembly(self) -> str:
        """The assembly once shaderc has inlined and optimised the GLSL. It is only for reading."""
        return str(vars(self)["_shader"].optimised_assembly())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shader": None, "optimised_assembly": self.optimised_assembly}


def compile_shader(
    node: Node,
    template: str,
    ctx: Mapping[str, Any] | None = None,
    *,
    target: Path = "vulkan1.1",
    ops: Path | Sequence[Path] = (),
    device: int | str = "",
) -> Shader:
    """Renders `template`, a template's name or its own text, for `node`, and compiles it.

    The keys of `ctx` join the generated context. `target` is a preset or a target file, which need no Vulkan driver, or
    "device" for the one that `device` picks.
    """
    compiler = _compiler(target, ops, device)
    return Shader.of(compiler.compile_shader(_described(node), template, context_text(ctx)))


def compile_op(
    node: Node,
    constants: Mapping[str, ArrayLike] | None = None,
    *,
    target: Path = "vulkan1.1",
    ops: Path | Sequence[Path] = (),
    device: int | str = "",
) -> list[Shader]:
    """The kernels of the op after which `node` is named, in the order in which they run, each with its `launch`.

    Inputs go by the names in the op's entry. `constants` gives the values of those that decide a shape.
    """
    values = [(name, to_native(np.asarray(value))) for name, value in (constants or {}).items()]
    return [Shader.of(shader) for shader in _compiler(target, ops, device).compile_op(_described(node), values)]


def context_text(ctx: Mapping[str, Any] | None) -> str:
    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError(f"ctx holds numbers, texts, lists and dicts, not {type(value).__name__}")

    return json.dumps(dict(ctx or {}), allow_nan=False, default=plain)


def _compiler(target: Path, ops: Path | Sequence[Path], device: int | str) -> _native.Compiler:
    return _native.Compiler(open_device(device) if target == "device" else os.fspath(target), folders(ops))


def _described(node: Node) -> dict[str, Any]:
    return {key: list(value.items()) if isinstance(value, Mapping) else value for key, value in vars(node).items()}
