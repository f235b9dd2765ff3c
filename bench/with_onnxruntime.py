"""onnxruntime's side of onnx.R. Prints rows of folder,samples,microseconds.

usage: python with_onnxruntime.py cpu THREADS FOLDER...
"""

import sys
from functools import partial

import numpy as np
import onnxruntime
from onnx import load_tensor, numpy_helper
from timing import idle, microseconds

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
options.log_severity_level = 3
for folder in sys.argv[3:]:
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    for samples in (1, 16):
        inputs = {}
        for i, declared in enumerate(session.get_inputs()):
            given = numpy_helper.to_array(load_tensor(f"{folder}/data/input_{i}.pb"))
            inputs[declared.name] = np.resize(given, (samples, *given.shape[1:]))
        job = partial(session.run, None, inputs)
        job()
        print(f"{folder},{samples},{microseconds(job, idle, 0.1, 3):.1f}", flush=True)
