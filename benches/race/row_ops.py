"""Ops on rows in PyTorch and onnxruntime, all in f32. A shape is ROWSxCOLS."""

import torch
from onnx.helper import make_node
from torch import Tensor
from torch.nn import functional

from job import Job, Row, Run
from onnx_graph import runner


def normalise(row: Row, threads: int) -> Job:
    """Softmax, layer norm or RMS norm."""
    _, cols = row.sizes
    x, weight, bias = torch.randn(row.sizes), torch.randn(cols), torch.randn(cols)
    ways: dict[str, tuple[Run, str, dict[str, Tensor]]] = {
        "softmax": (lambda: functional.softmax(x, -1), "Softmax", {}),
        "layer_norm": (
            lambda: functional.layer_norm(x, (cols,), weight, bias),
            "LayerNormalization",
            {"weight": weight, "bias": bias},
        ),
        "rms_norm": (
            lambda: functional.rms_norm(x, (cols,), weight, 1e-5),
            "RMSNormalization",
            {"weight": weight},
        ),
    }
    eager, operator, constants = ways[row.op]
    nodes = [make_node(operator, ["x", *constants], ["y"])]
    return Job(
        {"x": x, **constants},
        {"op": row.op},
        eager(),
        {"torch": lambda: eager, "ort": lambda: runner(nodes, {"x": x}, threads, constants)},
    )


def swiglu(row: Row, threads: int) -> Job:
    inputs = {"gate": torch.randn(row.sizes), "up": torch.randn(row.sizes)}

    def eager(gate: Tensor, up: Tensor) -> Tensor:
        return functional.silu(gate) * up

    def compiled() -> Run:
        torch.compiler.reset()
        fused = torch.compile(eager, dynamic=False)
        return lambda: fused(**inputs)

    nodes = [
        make_node("Sigmoid", ["gate"], ["sigmoid"]),
        make_node("Mul", ["gate", "sigmoid"], ["silu"]),
        make_node("Mul", ["silu", "up"], ["y"]),
    ]
    return Job(
        inputs,
        {"op": "swiglu"},
        eager(**inputs),
        {
            "torch": lambda: lambda: eager(**inputs),
            "torch-compile": compiled,
            "ort": lambda: runner(nodes, inputs, threads),
        },
    )
