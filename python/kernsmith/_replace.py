"""Making `import onnxruntime` give kernsmith."""

import importlib
import importlib.machinery
import os
import sys
import warnings

# It holds a package named onnxruntime, and that package's metadata.
STAND_IN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_stand_in")
# The release whose API that package follows. Libraries compare it with the least that they need.
ONNXRUNTIME_VERSION = "1.23.0"


def replace_onnxruntime() -> None:
    """Makes later imports of `onnxruntime` and of its submodules get kernsmith, whether or not it is installed.

    Call it before importing the libraries that use ONNX Runtime. Workers that `multiprocessing` starts inherit it.
    """
    sys.path[:] = [STAND_IN, *(entry for entry in sys.path if entry != STAND_IN)]
    imported = sys.modules.get("onnxruntime")
    if imported is not None and not (getattr(imported, "__file__", None) or "").startswith(STAND_IN):
        warnings.warn("what has imported onnxruntime already keeps it; replace it before those imports", stacklevel=2)
        for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
            del sys.modules[name]
    importlib.import_module("onnxruntime")


def tool_folders() -> list[str]:
    """Where the submodules lie that work on files and run nothing, such as the quantiser: in ONNX Runtime itself."""
    elsewhere = [entry for entry in sys.path if os.path.abspath(entry) != STAND_IN]
    installed = importlib.machinery.PathFinder.find_spec("onnxruntime", elsewhere)
    folders = list(installed.submodule_search_locations or []) if installed and installed.origin else []
    return [*folders, os.path.join(STAND_IN, "onnxruntime", "_without_tools")]
