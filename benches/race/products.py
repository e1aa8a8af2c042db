"""Matrix products and convolution in PyTorch, onnxruntime and NumPy, all in f32."""

import numpy as np
import torch
from onnx.helper import make_node
from torch import Tensor
from torch.nn import functional

from job import Job, Row, Run
from onnx_graph import MICROSOFT, runner


def factors(row: Row) -> tuple[Tensor, Tensor]:
    rows, inner, cols = row.sizes
    return torch.randn(rows, inner), torch.randn(inner, cols) / inner**0.5


def matmul(row: Row, threads: int) -> Job:
    """A shape is MxKxN."""
    a, b = factors(row)
    reference = a @ b
    out, transposed = torch.empty_like(reference), b.T.contiguous()
    nodes = [make_node("MatMul", ["a", "b"], ["y"])]
    return Job(
        {"a": a, "b": b},
        {"op": "matmul"},
        reference,
        {
            "torch": lambda: lambda: torch.mm(a, b, out=out),
            "torch-linear": lambda: lambda: functional.linear(a, transposed),
            "numpy": lambda: lambda: np.matmul(a.numpy(), b.numpy(), out=out.numpy()),
            "ort": lambda: runner(nodes, {"a": a, "b": b}, threads),
        },
    )


def matmul_bias_gelu(row: Row, threads: int) -> Job:
    """A shape is MxKxN. The GELU is the exact one."""
    a, b = factors(row)
    bias = torch.randn(b.shape[1])

    def eager() -> Tensor:
        return functional.gelu(torch.addmm(bias, a, b))

    def onednn() -> Run:
        """What torch.compile emits for frozen weights."""
        packed = torch.ops.mkldnn._reorder_linear_weight(b.T.contiguous(), a.shape[0])
        return lambda: torch.ops.mkldnn._linear_pointwise(a, packed, bias, "gelu", [], "none")

    nodes = [
        make_node("MatMul", ["a", "b"], ["product"]),
        make_node("BiasGelu", ["product", "bias"], ["y"], domain=MICROSOFT),
    ]
    return Job(
        {"a": a, "b": b, "bias": bias},
        {"op": "matmul", "activation": "gelu"},
        eager(),
        {
            "torch": lambda: eager,
            "torch-onednn": onednn,
            "ort": lambda: runner(nodes, {"a": a}, threads, {"b": b, "bias": bias}),
        },
        prepacked=True,
    )


def conv(row: Row, threads: int) -> Job:
    """relu(conv3x3(x) + bias + residual). A shape is NxCxHxWxK."""
    batch, channels, height, width, filters = row.sizes
    x = torch.randn(batch, channels, height, width)
    weight = torch.randn(filters, channels, 3, 3) / (9 * channels) ** 0.5
    bias, residual = torch.randn(filters), torch.randn(batch, filters, height, width)
    last = [part.contiguous(memory_format=torch.channels_last) for part in (x, weight, residual)]

    def eager(x: Tensor, weight: Tensor, residual: Tensor) -> Tensor:
        return functional.conv2d(x, weight, bias, padding=1).add_(residual).relu_()

    def onednn() -> Run:
        """What torch.compile emits for frozen weights."""
        geometry = ([1, 1], [1, 1], [1, 1], 1)
        packed = torch.ops.mkldnn._reorder_convolution_weight(last[1], *geometry, list(x.shape))
        return lambda: torch.ops.mkldnn._convolution_pointwise.binary(
            last[0], last[2], packed, bias, *geometry, "add", 1.0, "relu", [], None
        )

    nodes = [
        make_node("Conv", ["x", "weight", "bias"], ["convolved"], pads=[1] * 4),
        make_node("Add", ["convolved", "residual"], ["sum"]),
        make_node("Relu", ["sum"], ["y"]),
    ]
    inputs, constants = {"x": x, "residual": residual}, {"weight": weight, "bias": bias}
    return Job(
        inputs | constants,
        {"op": "conv2d", "padding": "1,1,1,1", "activation": "relu", "residual_first": "true"},
        eager(x, weight, residual),
        {
            "torch": lambda: lambda: eager(x, weight, residual),
            "torch-nhwc": lambda: lambda: eager(*last),
            "torch-onednn": onednn,
            "ort": lambda: runner(nodes, inputs, threads, constants),
        },
        prepacked=True,
    )
