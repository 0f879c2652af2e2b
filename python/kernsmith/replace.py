"""Runs a program unchanged, with kernsmith in place of ONNX Runtime, also in the Python processes that it starts.

python -m kernsmith.replace SCRIPT [ARGS]
python -m kernsmith.replace -m MODULE [ARGS]
"""

import os
import sys

from ._replace import STAND_IN


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__, end="", file=sys.stdout if arguments else sys.stderr)
        sys.exit(0 if arguments else 2)
    path = os.pathsep.join(filter(None, [STAND_IN, os.environ.get("PYTHONPATH")]))
    os.execve(sys.executable, [sys.executable, *arguments], {**os.environ, "PYTHONPATH": path})


if __name__ == "__main__":
    main(sys.argv[1:])
