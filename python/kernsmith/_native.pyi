from typing import Any, TypeAlias

_Given: TypeAlias = tuple[str, tuple[int, ...], bytes]
_Returned: TypeAlias = tuple[str, list[int], bytearray]
_Port: TypeAlias = tuple[str, str | None, list[int | str | None] | None]

VERSION: str

class DeviceTensor:
    def download(self) -> _Returned: ...

class Device:
    def __init__(self, index_or_name: str, loader: str | None) -> None: ...
    def upload(self, array: _Given) -> DeviceTensor: ...

class Session:
    def __init__(self, source: str | bytes, device: Device, settings: dict[str, Any]) -> None: ...
    def inputs(self) -> list[_Port]: ...
    def outputs(self) -> list[_Port]: ...
    def run(
        self,
        on_host: list[tuple[str, _Given]],
        read: list[tuple[str, DeviceTensor]],
        written: list[tuple[str, str | None, DeviceTensor]],
    ) -> dict[str, _Returned]: ...

def compile_shader(
    node: dict[str, Any], template: str, context: str, target: str, ops: list[str]
) -> tuple[bytes, str, str, list[int], str]: ...
def command_line(words: list[str]) -> int: ...
