"""kernsmith, under ONNX Runtime's name. `kernsmith.replace_onnxruntime` puts the folder around this on the path."""

import kernsmith
from kernsmith import *
from kernsmith._replace import ONNXRUNTIME_VERSION, tool_folders

__version__ = ONNXRUNTIME_VERSION
__path__ += tool_folders()


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"kernsmith {kernsmith.__version__}"
