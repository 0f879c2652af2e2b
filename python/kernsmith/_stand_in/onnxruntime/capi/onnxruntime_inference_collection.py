"""Sessions and their tensors."""

from kernsmith import InferenceSession, IOBinding, OrtValue

Session = InferenceSession
__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
