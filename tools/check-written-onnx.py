"""Tries the models that check-written-onnx.R left in a folder, and fails if any is wrong."""

import pathlib
import sys

import numpy as np
import onnx
import onnxruntime


def arrays(folder: pathlib.Path, side: str) -> list[np.ndarray]:
    files = sorted(folder.glob(side + "_*.pb"), key=lambda file: (len(file.name), file.name))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(str(file))) for file in files]


def check(path: pathlib.Path) -> None:
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options)
    for folder in filter(pathlib.Path.is_dir, path.parent.iterdir()):
        feeds = {
            declared.name: x.astype(
                onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
            )
            for declared, x in zip(model.graph.input, arrays(folder, "input"), strict=True)
        }
        for found, wanted in zip(session.run(None, feeds), arrays(folder, "output"), strict=True):
            assert found.shape == wanted.shape, f"{found.shape} is not {wanted.shape}"
            if wanted.dtype == object:
                np.testing.assert_array_equal(found, wanted)
            else:
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-2)
                np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4 * scale)


paths = sorted(pathlib.Path(sys.argv[1]).glob("*/model.onnx"))
failures = 0
for path in paths:
    try:
        check(path)
    except Exception as error:
        failures += 1
        print(path.parent.name, "FAILS:", " ".join(str(error).split())[:400])
print(len(paths) - failures, "of", len(paths), "files pass")
sys.exit(failures > 0)
