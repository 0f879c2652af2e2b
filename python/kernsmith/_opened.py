"""A recipe, opened on a device."""

from collections.abc import Collection

from . import _native
from ._errors import InvalidArgument, InvalidModel
from ._recipe import Recipe


class Opened:
    """The native session, and another for each set of initializers that runs have fed."""

    def __init__(self, recipe: Recipe, device: _native.Device, seed: int | None) -> None:
        self.device = device
        try:
            self.session = _native.Session(recipe.source, device, recipe.settings)
        except InvalidArgument as error:
            raise InvalidModel(*error.args) from None
        self.output_names = [name for name, _, _ in self.session.outputs()]
        self.overridable = {name for name, _, _ in self.session.overridable_initializers()}
        self.input_types = {name: dtype for name, dtype, _ in self.session.inputs()}
        self.input_types |= {name: dtype for name, dtype, _ in self.session.overridable_initializers()}
        self._settings = recipe.settings
        self._feeding: dict[frozenset[str], _native.Session] = {}
        self._seed: int | None = None
        if seed is not None:
            self.set_seed(seed)

    def set_seed(self, seed: int) -> None:
        self._seed = seed
        for session in (self.session, *self._feeding.values()):
            session.set_seed(seed)

    def taking(self, names: Collection[str]) -> _native.Session:
        """An initializer is compiled as a weight, so to feed one takes a session in which it is an input."""
        fed = frozenset(self.overridable.intersection(names))
        if not fed:
            return self.session
        if fed not in self._feeding:
            cuts = self._settings["inputs"] + [(name, None) for name in sorted(fed)]
            session = _native.Session(self.session, self.device, {**self._settings, "inputs": cuts})
            if self._seed is not None:
                session.set_seed(self._seed)
            self._feeding[fed] = session
        return self._feeding[fed]

    def is_unread(self, name: str, session: _native.Session) -> bool:
        """Whether the model has this input, and `session` has dropped it since nothing reads it."""
        return session is not self.session and name in self.input_types and name not in _input_names(session)


def _input_names(session: _native.Session) -> set[str]:
    return {name for name, _, _ in session.inputs()}
