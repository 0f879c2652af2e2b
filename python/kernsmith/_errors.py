"""ONNX Runtime's exceptions. Each that is raised is also the one of Python's own that fits.

ONNX Runtime has several classes for what is one kind of failure here, so those that are raised derive from all of them.
"""


class Fail(Exception):
    """ONNX Runtime's class for failures that have no other."""


class EPFail(Exception):
    """ONNX Runtime's class for a provider's failure."""


class RuntimeException(Exception):
    """ONNX Runtime's class for a kernel's failure."""


class InvalidProtobuf(Exception):
    """ONNX Runtime's class for a file that is no model."""


class InvalidGraph(Exception):
    """ONNX Runtime's class for a model that breaks ONNX's rules, or has an unknown op."""


class NotImplemented(NotImplementedError):
    """ONNX Runtime's class for an op that has no kernel."""


class NoModel(Exception):
    """Never raised."""


class ModelLoaded(Exception):
    """Never raised."""


class EngineError(Exception):
    """Never raised."""


class NoSuchFile(FileNotFoundError):
    """A file is missing."""


class InvalidArgument(ValueError):
    """A wrong name, type, rank, size or value."""


class InvalidModel(InvalidProtobuf, InvalidGraph, Fail, InvalidArgument):
    """A model, or an option for it, is wrong or past a limit."""


class Unsupported(NotImplemented, InvalidGraph, Fail):
    """An op, a type or an option that kernsmith or the device lacks."""


class Failure(Fail, EPFail, RuntimeException, RuntimeError):
    """No device, a failure in the driver, a fork, or a run that was told to stop."""
