"""What kind of build this is: one with no CUDA."""

from kernsmith._replace import ONNXRUNTIME_VERSION

package_name = "onnxruntime"
__version__ = ONNXRUNTIME_VERSION
