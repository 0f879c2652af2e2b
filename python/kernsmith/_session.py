"""Running models."""

import os
import pathlib
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import NUMPY_NAMES, Array, DeviceArray, from_native, numpy_type, to_native
from ._binding import IOBinding
from ._devices import choice_for_id, open_device
from ._errors import Failure, InvalidArgument, Unsupported
from ._onnxruntime import (
    CPU_PROVIDER,
    PROVIDER,
    ModelMetadata,
    NodeArg,
    Providers,
    RunOptions,
    SessionOptions,
    chosen_by_providers,
    describe,
)
from ._opened import Opened
from ._profile import Profile
from ._recipe import Files, Recipe, stamp_of
from ._values import OrtValue, element_type_of

if TYPE_CHECKING:
    from ._kernel import Kernel

Path: TypeAlias = str | os.PathLike[str]
Feed: TypeAlias = Mapping[str, ArrayLike | DeviceArray | OrtValue]

_default_seed: int | None = None


def set_seed(seed: int) -> None:
    """Gives a `seed` to each later session that is opened without one."""
    global _default_seed
    _default_seed = checked_seed(seed)


def checked_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= int(seed) < 2**64:
        raise InvalidArgument(f"a seed is an integer from 0 to 2**64 - 1, not {seed!r}")
    return int(seed)


def folders(ops: Path | Sequence[Path]) -> list[str]:
    return [os.fspath(folder) for folder in ([ops] if isinstance(ops, str | os.PathLike) else ops)]


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _as_constant(value: ArrayLike) -> tuple[str, tuple[int, ...], bytes]:
    """Python's own floats are f32."""
    array = np.asarray(value)
    return to_native(array.astype(np.float32) if array.dtype.kind == "f" and not hasattr(value, "dtype") else array)


def _target_settings(target: Path | None) -> dict[str, str | None]:
    if target is None or target == "device":
        return {"preset": None, "target_file": None}
    if isinstance(target, str) and not target.endswith(".json") and not os.path.isfile(target):
        return {"preset": target, "target_file": None}
    return {"preset": None, "target_file": os.path.abspath(target)}


def settings_for(
    half: bool,
    keep_f32: str | Sequence[str],
    ops: "Path | Kernel | Sequence[Path | Kernel]",
    tuning: Path | None,
    target: Path | None,
) -> dict[str, Any]:
    """Those of the native half, for a model that is compiled whole and as it is."""
    added: list[Any] = [ops] if isinstance(ops, str | os.PathLike) or callable(ops) else list(ops)
    unchanged = ["dims", "shapes", "overrides_by_name", "overrides_by_denotation", "constants", "inputs", "outputs"]
    return {
        "half": half,
        "keep_f32": _names(keep_f32),
        "ops": [os.path.abspath(os.fspath(op)) for op in added if not callable(op)],
        "kernels": [op for op in added if callable(op)],
        "tuning": None if tuning is None else os.path.abspath(tuning),
        **_target_settings(target),
        "cached_shapes": 64,
        "memory_budget": None,
        **{key: [] for key in unchanged},
    }


class InferenceSession:
    """An ONNX model, a JSON graph or a `.ksm` module, ready to run. Threads may share it, and it can be pickled.

    Args:
        path_or_bytes: The file, or its contents.
        sess_options: ONNX Runtime's. What would change a result is honoured or refused.
        providers: Whichever are named, the model runs on the Vulkan device. A `device_id` among their options counts GPUs.
        device: A device's index, or part of its name. By default, the one in KERNSMITH_DEVICE, or else the best.
        loader: The Vulkan loader's library, in place of the system's.
        precision: "f16" stores f32 weights and activations as f16, and uses the matrix units. By default, the one in
            KERNSMITH_PRECISION, or else "f32".
        keep_f32: With "f16", patterns for the names or ops of nodes that stay f32.
        ops: Folders of ops and templates that add to, or replace, the built-in ones, and kernels to serve as ops.
        tuning: A file from `kernsmith tune`.
        target: A preset or a target file to compile for, in place of the device's own.
        dims: Values for named dimensions.
        shapes: Whole shapes for inputs.
        constants: Values for inputs, which runs then no longer take, or new ones for initializers.
        inputs: Tensors to take as inputs instead of computing them. A dict gives their types, such as "f32[1,8]".
        outputs: Tensors to compute in place of the model's outputs.
        cached_shapes: How many shapes of input are kept ready.
        memory_budget: The most bytes of scratch, and of buffers for inputs and outputs.
        seed: As for `set_seed`.
    """

    # Libraries read ONNX Runtime's private `_model_path`, `_model_bytes`, `_sess_options`, `_providers` and
    # `_provider_options`, so those have its meanings.
    _loaded: Opened | None
    _device_choice: tuple[int | str, Path | None]

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        device: int | str = "",
        loader: Path | None = None,
        precision: Literal["f32", "f16"] | None = None,
        keep_f32: str | Sequence[str] = (),
        ops: "Path | Kernel | Sequence[Path | Kernel]" = (),
        tuning: Path | None = None,
        target: Path | None = None,
        dims: Mapping[str, int] | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        constants: Mapping[str, ArrayLike] | None = None,
        inputs: str | Sequence[str] | Mapping[str, str | None] = (),
        outputs: str | Sequence[str] = (),
        cached_shapes: int = 64,
        memory_budget: int | None = None,
        seed: int | None = None,
        # These steer ONNX Runtime's own passes, providers and threads.
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        read_config_from_model: object = None,
    ) -> None:
        options = sess_options or SessionOptions()
        chosen = chosen_by_providers(providers or options._providers, provider_options if providers else None)
        if not isinstance(cached_shapes, int) or cached_shapes < 1:
            raise InvalidArgument(f"cached_shapes is a count of 1 or more, not {cached_shapes!r}")
        if memory_budget is not None and not (isinstance(memory_budget, int) and 0 <= memory_budget < 2**64):
            raise InvalidArgument(f"memory_budget is a count of bytes, not {memory_budget!r}")
        if any(size < 0 for shape in [(dims or {}).values(), *(shapes or {}).values()] for size in shape):
            raise InvalidArgument("a size in `dims` or `shapes` is negative")
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        source = _source(path_or_bytes, options._files)
        half = is_half(precision or chosen.get("precision"), source)
        settings = settings_for(half, keep_f32, ops, tuning, target or chosen.get("target")) | {
            "dims": list((dims or {}).items()),
            "shapes": [(name, list(shape)) for name, shape in (shapes or {}).items()],
            "overrides_by_name": list(options._dims_by_name.items()),
            "overrides_by_denotation": list(options._dims_by_denotation.items()),
            "constants": [
                (name, _as_constant(value)) for name, value in {**options._initializers, **(constants or {})}.items()
            ],
            "inputs": list(inputs.items())
            if isinstance(inputs, Mapping)
            else [(name, None) for name in _names(inputs)],
            "outputs": _names(outputs),
            "cached_shapes": cached_shapes,
            "memory_budget": memory_budget,
        }
        recipe = Recipe(source, settings, stamp_of(source) if isinstance(source, str) else None)
        self._start(recipe, options, _default_seed if seed is None else checked_seed(seed))
        self._provider_options[PROVIDER] = chosen
        self._device_choice = (device if device != "" else _device_in(chosen), loader)
        self._loaded = Opened(recipe, open_device(*self._device_choice), self._seed)
        if options.optimized_model_filepath:
            self._save_model(pathlib.Path(options.optimized_model_filepath))

    def _start(self, recipe: Recipe, options: SessionOptions, seed: int | None) -> None:
        self._recipe, self._sess_options, self._seed = recipe, options, seed
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._providers = [PROVIDER, CPU_PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {PROVIDER: {}, CPU_PROVIDER: {}}
        self._device_choice = ("", None)
        self._loaded = None
        self._opening = threading.Lock()

    @property
    def _opened(self) -> Opened:
        """A session that came in a pickle opens on first use, so that a scheduler with no device can pass it on."""
        if self._loaded is None:
            with self._opening:
                self._loaded = self._loaded or Opened(self._recipe, open_device(), self._seed)
        return self._loaded

    def _portable_recipe(self) -> Recipe:
        return self._recipe if self._loaded is None else self._recipe.as_opened(self._loaded.session)

    def __getstate__(self) -> dict[str, Any]:
        """The model and all that it was opened with, but for the device."""
        return {"recipe": self._portable_recipe(), "seed": self._seed, "path": self._model_path}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._model_path = state["path"]
        self._model_bytes = None if self._model_path else state["recipe"].source[0]
        self._start(state["recipe"], SessionOptions(), state["seed"])

    def _save_model(self, path: pathlib.Path) -> None:
        """Nothing that kernsmith does to a graph can be said in ONNX, so the model that computes the same is its own."""
        files = self._opened.session.files()
        is_changed = any(self._recipe.settings[key] for key in ("constants", "inputs", "outputs"))
        if files is None or files[1] or is_changed or path.suffix == ".ort":
            raise Unsupported("`optimized_model_filepath` can only copy an unchanged ONNX model of one file")
        path.write_bytes(files[0])

    def set_seed(self, seed: int) -> None:
        """Starts the random numbers of later runs from `seed`. Until then, they differ from one session to the next."""
        self._seed = checked_seed(seed)
        self._opened.set_seed(self._seed)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run takes."""
        return [describe(*port) for port in self._opened.session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs that a run gives. What the model does not state of them is inferred."""
        return [describe(*port) for port in self._opened.session.outputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that a run may leave out, since they have a default."""
        return [describe(*port) for port in self._opened.session.overridable_initializers()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._opened.session.metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Both run on the Vulkan device."""
        return [PROVIDER, CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {provider: dict(options) for provider, options in self._provider_options.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Moves the session to the device that the providers' options name, if they name one."""
        chosen, current = chosen_by_providers(providers or [], provider_options), self._provider_options[PROVIDER]
        if any(chosen.get(key) not in (None, current.get(key)) for key in ("precision", "target")):
            raise Unsupported("a session keeps its precision and its target; open another")
        choice = (_device_in(chosen), self._device_choice[1])
        if chosen.keys() & {"device", "device_id"} and choice != self._device_choice:
            self._loaded = Opened(self._portable_recipe(), open_device(*choice), self._seed)
            self._device_choice = choice
        current.update(chosen)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_ns if self._profile else 0

    def end_profiling(self) -> str:
        """With `enable_profiling`, writes a trace of the runs so far, and gives its file's name."""
        profile, self._profile = self._profile, None
        return profile.save() if profile else ""

    def to_device(self, array: ArrayLike) -> DeviceArray:
        """Copies an array to this session's device."""
        return DeviceArray(self._opened.device, np.asarray(array))

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: DTypeLike | int, device_type: str, device_id: int = 0
    ) -> OrtValue:
        """Zeros, on the host or on this session's device."""
        zeros = np.zeros(shape, element_type_of(element_type))
        return OrtValue(zeros if device_type.lower() == "cpu" else self.to_device(zeros), device_type)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
        *,
        into: Mapping[str, DeviceArray] | None = None,
    ) -> list[Any]:
        """Runs the model, and returns the outputs of these names, or else all of them, as NumPy arrays.

        An output that `into` names is written to its DeviceArray, which stands for it in the result. That array may
        also be one of the inputs, as for a key-value cache.
        """
        _check_not_terminated(run_options)
        return self._run(output_names, input_feed, into or {}, kept=[])

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`. If an input is on the device, the outputs stay there."""
        _check_not_terminated(run_options)
        places = [value.device_name() for value in input_dict_ort_values.values()]
        place = next((place for place in places if place != "cpu"), "cpu")
        names = output_names or self._opened.output_names
        arrays = self._run(names, input_dict_ort_values, {}, kept=[] if place == "cpu" else names)
        return [OrtValue(array, place) for array in arrays]

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs on what is bound."""
        _check_not_terminated(run_options)
        iobinding._run(self)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback` with the outputs, `user_data`, and any error's text."""

        def run() -> None:
            try:
                outputs, failure = self.run(output_names, input_feed, run_options), ""
            except Exception as error:  # noqa: BLE001 (the callback is the only one to tell)
                outputs, failure = [], str(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=run).start()

    def _run(
        self, output_names: Sequence[str] | None, feed: Feed, into: Mapping[str, DeviceArray], kept: Sequence[str]
    ) -> list[Any]:
        """Each of `kept` is an output that becomes a new DeviceArray."""
        opened, start_ns = self._opened, time.time_ns()
        names = output_names or opened.output_names
        if isinstance(names, str) or not isinstance(feed, Mapping):
            raise TypeError("run takes a list of output names or None, and then a dict of inputs by name")
        for name in names:
            if name not in opened.output_names:
                raise InvalidArgument(f"there is no output {name!r}; the outputs are {opened.output_names}")

        session, on_host, read = opened.taking(feed), [], {}
        for name, value in feed.items():
            if opened.is_unread(name, session):
                continue
            if isinstance(value, OrtValue):
                # One that lies on another device comes through the host.
                is_here = isinstance(value._array, DeviceArray) and value._array._device is opened.device
                value = value._array if is_here else value.numpy()
            if isinstance(value, DeviceArray):
                read[name] = value._tensor
            else:
                on_host.append((name, to_native(self._as_array(name, value))))
        written: list[tuple[str, str | None, _native.DeviceTensor]] = []
        for name, array in into.items():
            if not isinstance(array, DeviceArray):
                raise TypeError(f"into[{name!r}] must be a DeviceArray, from to_device")
            replaced = [source for source, tensor in read.items() if tensor is array._tensor]
            if len(replaced) > 1 or any(tensor is array._tensor for _, _, tensor in written):
                raise InvalidArgument(f"the array for the output {name!r} may stand for one input and no other output")
            written.append((name, replaced[0] if replaced else None, array._tensor))
            read = {source: tensor for source, tensor in read.items() if source not in replaced}

        returned, made = session.run(on_host, list(read.items()), written, list(dict.fromkeys(kept)))
        if profile := self._profile:
            profile.add_run(start_ns)
        on_device = {**into, **{name: DeviceArray(opened.device, tensor) for name, tensor in made}}
        return [on_device[name] if name in on_device else from_native(*returned[name]) for name in names]

    def _as_array(self, name: str, value: ArrayLike) -> Array:
        """An array keeps its type. Python's own numbers take the input's, unless that would cut them short."""
        array, dtype = np.asarray(value), self._opened.input_types.get(name)
        if array.dtype.name not in NUMPY_NAMES.values():
            expected = NUMPY_NAMES[dtype] if dtype else "numbers"
            raise InvalidArgument(f"input {name!r} holds {array.dtype} where an array of {expected} is expected")
        if dtype and not hasattr(value, "dtype"):
            converted = array.astype(numpy_type(dtype))
            if "f" in dtype or np.array_equal(converted, array):
                return converted
        return array


def _source(path_or_bytes: Path | bytes, named: Mapping[str, bytes]) -> str | Files:
    if isinstance(path_or_bytes, bytes):
        return path_or_bytes, dict(named)
    return (pathlib.Path(path_or_bytes).read_bytes(), dict(named)) if named else os.fspath(path_or_bytes)


def is_half(precision: str | None, source: str | Files) -> bool:
    """A module is already compiled, so the environment's default is not for it."""
    is_module = source.endswith(".ksm") if isinstance(source, str) else source[0].startswith(b"\x89KSM")
    if precision is None and not is_module:
        precision = os.environ.get("KERNSMITH_PRECISION") or None
    if precision not in (None, "f32", "f16"):
        raise InvalidArgument(f'precision is "f32" or "f16", not {precision!r}')
    return precision == "f16"


def _device_in(provider_options: Mapping[str, str]) -> int | str:
    return provider_options.get("device") or choice_for_id(provider_options.get("device_id", 0))


def _check_not_terminated(options: RunOptions | None) -> None:
    if options is not None and options.terminate:
        raise Failure("the run was not started, since `terminate` is set")
