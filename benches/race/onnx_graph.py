"""Runs a small graph in onnxruntime, with every buffer bound beforehand."""

import numpy as np
import onnxruntime
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor

from job import Run

MICROSOFT = "com.microsoft"


def runner(
    nodes: list[NodeProto],
    inputs: dict[str, Tensor],
    threads: int,
    constants: dict[str, Tensor] | None = None,
    in_place: dict[str, str] | None = None,
) -> Run:
    """The graph's output is `y`. `in_place` maps further outputs onto the buffers of inputs."""
    arrays = {name: tensor.contiguous().numpy() for name, tensor in inputs.items()}
    outputs = {"y": "y", **(in_place or {})}
    first = next(iter(arrays.values()))

    def describe(name: str, like: np.ndarray, shape: tuple[int, ...] | None) -> ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(like.dtype)
        return helper.make_tensor_value_info(name, element, shape)

    graph = helper.make_graph(
        nodes,
        "race",
        [describe(name, array, array.shape) for name, array in arrays.items()],
        [describe(name, first, None) for name in outputs],
        [numpy_helper.from_array(value.numpy(), name) for name, value in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid(MICROSOFT, 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )

    buffers = {**arrays, "y": np.empty_like(session.run(["y"], arrays)[0])}
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(at) for name, at in buffers.items()}
    binding = session.io_binding()
    for name in arrays:
        binding.bind_ortvalue_input(name, values[name])
    for name, buffer in outputs.items():
        binding.bind_ortvalue_output(name, values[buffer])

    # The binding does not keep its values alive, so the function does.
    def run(_values: object = values) -> np.ndarray:
        session.run_with_iobinding(binding)
        return buffers["y"]

    return run
