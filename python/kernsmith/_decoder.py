"""Language models."""

import operator
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._devices import open_device
from ._errors import InvalidArgument
from ._session import Path, checked_seed, is_half, settings_for


class Decoder:
    """A language model and the tokens that it has been fed. Its cache stays on the device, and is updated in place.

    Args:
        path: An ONNX file, a folder that has one, or a module from `kernsmith gen --decoder`.
        context: How many tokens it can hold. By default a module's own, or else 4,096 or the model's limit.

    The other arguments are as for `InferenceSession`.
    """

    def __init__(
        self,
        path: Path,
        context: int | None = None,
        *,
        device: int | str = "",
        loader: Path | None = None,
        precision: Literal["f32", "f16"] | None = None,
        keep_f32: str | Sequence[str] = (),
        ops: Path | Sequence[Path] = (),
        tuning: Path | None = None,
        target: Path | None = None,
    ) -> None:
        source = os.fspath(path)
        settings = settings_for(is_half(precision, source), keep_f32, ops, tuning, target)
        size = None if context is None else _count("context", context)
        self._decoder = _native.Decoder(source, size, open_device(device, loader), settings)
        self.context: int = self._decoder.context()
        self.vocabulary: int = self._decoder.vocabulary()

    @property
    def tokens(self) -> list[int]:
        """All that it has been fed and has generated. Their number is the next token's position."""
        return self._decoder.tokens()

    def feed(self, ids: Iterable[SupportsIndex]) -> NDArray[np.float32]:
        """Appends tokens, and returns the logits for the token after the last. After an error it is as it was."""
        return np.frombuffer(self._decoder.feed(self._checked(ids)), np.float32)

    def generate(
        self,
        count: int,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: SupportsIndex | Iterable[SupportsIndex] | None = None,
    ) -> Iterator[int]:
        """Up to `count` more tokens. Each counts as fed once it is given, and the iterator may be left at any point.

        Args:
            temperature: What the logits are divided by. 0 always takes the likeliest token.
            top_k: Keeps only this many of the likeliest tokens. 0 keeps all.
            top_p: Of those, keeps only the fewest that have this share of their probability.
            seed: A token then depends only on the logits, on its position and on this.
            stop: It ends after any of these tokens, which is the last that it gives.
        """
        stops = self._checked([] if stop is None else stop if isinstance(stop, Iterable) else [stop])
        sampling = (
            float(temperature),
            _count("top_k", top_k or 0),
            1.0 if top_p is None else float(top_p),
            secrets.randbits(64) if seed is None else checked_seed(seed),
            stops,
        )

        def tokens(count: int) -> Iterator[int]:
            for left in range(count, 0, -1):
                token = self._decoder.next_token(left, sampling)
                yield token
                if token in stops:
                    return

        return tokens(_count("count", count))

    def rewind(self, position: int) -> None:
        """Keeps only the tokens before `position`."""
        self._decoder.rewind(_count("position", position))

    def reset(self) -> None:
        """Forgets all tokens."""
        self.rewind(0)

    def _checked(self, ids: Iterable[SupportsIndex]) -> list[int]:
        """A batch of one, as tokenizers give, is taken for its only row."""
        if isinstance(ids, np.ndarray) and ids.ndim == 2 and len(ids) == 1:
            ids = ids[0]
        tokens = list(map(operator.index, ids))
        for token in (min(tokens, default=0), max(tokens, default=0)):
            if not 0 <= token < self.vocabulary:
                raise InvalidArgument(f"the token {token} is outside the vocabulary of {self.vocabulary}")
        return tokens


def _count(name: str, value: SupportsIndex) -> int:
    if not 0 <= (count := operator.index(value)) < 2**63:
        raise InvalidArgument(f"{name} is from 0 to 2**63 - 1, not {count}")
    return count
