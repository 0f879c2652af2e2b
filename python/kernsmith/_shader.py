"""One kernel, from a template."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._session import Path, folders


@dataclass(frozen=True)
class Node:
    """What a kernel computes on. Each operand has a type such as "f32[4,33]"."""

    name: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    attrs: Mapping[str, float | str | Sequence[float] | Sequence[str]] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Shader:
    """A compiled kernel, and the context that its template was rendered with."""

    spirv: bytes
    glsl: str
    assembly: str
    workgroup_size: tuple[int, ...]
    context: dict[str, Any]


def compile_shader(
    node: Node,
    template: str,
    ctx: Mapping[str, Any] | None = None,
    *,
    target: str = "vulkan1.1",
    ops: Path | Sequence[Path] = (),
) -> Shader:
    """Renders `template`, a template's name or its own text, for `node`, and compiles it for a preset target.

    The keys of `ctx` join the generated context. It needs no Vulkan driver.
    """
    given = {key: value if key == "name" else list(value.items()) for key, value in vars(node).items()}
    context = json.dumps(dict(ctx or {}), allow_nan=False)
    spirv, glsl, assembly, size, context = _native.compile_shader(given, template, context, target, folders(ops))
    return Shader(spirv, glsl, assembly, tuple(size), json.loads(context))
