"""Saves every tensor that ONNX Runtime computes in a model, for `kernsmith verify --trace`.

    python references.py model.onnx inputs.npz references.npz
    kernsmith verify model.onnx -i inputs.npz --trace references.npz

It needs numpy, onnx and onnxruntime.
"""

import argparse
import pathlib
import tempfile
import zipfile

import numpy as np
import onnx
import onnxruntime as ort


def compute_all(path: pathlib.Path, inputs: dict[str, np.ndarray]) -> dict[str, object]:
    model = onnx.load(path)
    declared = {output.name for output in model.graph.output}
    made = [name for node in model.graph.node for name in node.output if name and name not in declared]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made)

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    with tempfile.TemporaryDirectory() as folder:
        # With its weights outside, a model may be larger than protobuf's 2 GiB.
        opened = pathlib.Path(folder, "model.onnx")
        onnx.save(model, opened, save_as_external_data=True)
        session = ort.InferenceSession(opened, options, providers=["CPUExecutionProvider"])
        return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in "model", "inputs", "references":
        parser.add_argument(name, type=pathlib.Path)
    args = parser.parse_args()
    results = compute_all(args.model, dict(np.load(args.inputs)))
    # np.savez takes names as keywords, and so cannot save a tensor called "file".
    with zipfile.ZipFile(args.references, "w") as archive:
        for name, value in results.items():
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, value)
        print(f"saved {len(archive.namelist())} tensors in {args.references}")


if __name__ == "__main__":
    main()
