"""Races the classify example against onnxruntime and OpenVINO in f32, and prints a Markdown table.

    pip install -r benches/models/requirements.txt
    python benches/models/resnet.py

Each contestant classifies one image of 224 x 224. They take turns, each keeps its best time, and
they must agree on the five largest logits.
"""

import argparse
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

SIDE = 224
FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]
Floats: TypeAlias = NDArray[np.float32]


class Run(NamedTuple):
    milliseconds: float
    top5_ids: list[int]
    top5_logits: list[float]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="microsoft/resnet-50", help="a Hub name or a folder")
    add("--threads", type=int, default=2, help="for every contestant (default: 2)")
    add("--rounds", type=int, default=3, help="turns for each contestant (default: 3)")
    add("--repeat", type=int, default=20, help="images in each turn (default: 20)")
    add("--classify", type=Path, metavar="PATH", help="the example (default: build it)")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds, arguments.repeat) < 1:
        parser.error("--threads, --rounds and --repeat must be at least 1")
    return arguments


class Graph:
    """A ResNet of the `transformers` layout in ONNX. Each peer folds the batch norms itself."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = load_file(folder / "model.safetensors")
        self.nodes: list[NodeProto] = []

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def layer(self, x: str, name: str, stride: int) -> str:
        weight = f"{name}.convolution.weight"
        pads = [self.weights[weight].shape[-1] // 2] * 4
        x = self.node("Conv", x, weight, strides=[stride] * 2, pads=pads)
        parts = ["weight", "bias", "running_mean", "running_var"]
        return self.node("BatchNormalization", x, *(f"{name}.normalization.{it}" for it in parts))

    def block(self, x: str, name: str, stride: int) -> str:
        layers = 3 if self.config["layer_type"] == "bottleneck" else 2
        strided = int(layers == 3 and not self.config.get("downsample_in_bottleneck"))
        hidden = x
        for index in range(layers):
            hidden = self.node("Relu", hidden) if index else x
            hidden = self.layer(hidden, f"{name}.layer.{index}", stride if index == strided else 1)
        if f"{name}.shortcut.convolution.weight" in self.weights:
            x = self.layer(x, f"{name}.shortcut", stride)
        return self.node("Relu", self.node("Add", hidden, x))

    def serialise(self) -> bytes:
        x = self.node("Relu", self.layer("pixels", "resnet.embedder.embedder", 2))
        x = self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, depth in enumerate(self.config["depths"]):
            halves = stage > 0 or self.config.get("downsample_in_first_stage")
            for index in range(depth):
                stride = 2 if halves and index == 0 else 1
                x = self.block(x, f"resnet.encoder.stages.{stage}.layers.{index}", stride)
        x = self.node("Flatten", self.node("GlobalAveragePool", x))
        x = self.node("Gemm", x, "classifier.1.weight", "classifier.1.bias", transB=1)
        used = sorted({name for node in self.nodes for name in node.input} & self.weights.keys())
        graph = helper.make_graph(
            self.nodes,
            "resnet",
            [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
            [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)],
            [numpy_helper.from_array(self.weights[name], name) for name in used],
        )
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()


def onnxruntime_peer(model: bytes, pixels: Floats, threads: int) -> Callable[[], Floats]:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"pixels": pixels})[0]


def openvino_peer(model: bytes, pixels: Floats, threads: int) -> Callable[[], Floats]:
    # Otherwise importing openvino reports to its makers.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    # Left alone, it computes in bf16 where the CPU can.
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    core = openvino.Core()
    request = core.compile_model(core.read_model(model), "CPU", config).create_infer_request()
    return lambda: request.infer([pixels], share_inputs=True, share_outputs=True)[0]


def timed(peer: Callable[[], Floats], repeat: int) -> Run:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        logits = peer()[0]
        times.append(time.perf_counter() - start)
    time.sleep(0.2)  # for its workers to stop spinning
    best = np.argsort(-logits)[:5]
    return Run(min(times) * 1e3, best.tolist(), logits[best].tolist())


def tilepipe(arguments: argparse.Namespace, folder: Path, image: Path) -> Run:
    manifest = Path(__file__).resolve().parents[2] / "Cargo.toml"
    cargo = ["cargo", "run", "-q", "--release", f"--manifest-path={manifest}", "--example=classify"]
    command = [str(arguments.classify.resolve())] if arguments.classify else [*cargo, "--"]
    command += [str(image), f"--model={folder}", f"--repeat={arguments.repeat}"]
    environment = os.environ | {"RAYON_NUM_THREADS": str(arguments.threads)}
    output = subprocess.check_output([*command, "--no-resize", "--json"], env=environment)
    report = json.loads(output.splitlines()[-1])
    return Run(*(report[field] for field in Run._fields))


def as_png(image: NDArray[np.uint8]) -> bytes:
    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image))
    chunks = [b"IHDR" + header, b"IDAT" + rows, b"IEND"]
    framed = (struct.pack(f">I{len(it)}sI", len(it) - 4, it, zlib.crc32(it)) for it in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def race(arguments: argparse.Namespace, folder: Path, file: Path) -> None:
    image = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
    file.write_bytes(as_png(image))
    preprocessor = json.loads((folder / "preprocessor_config.json").read_text())
    pixels = (image / 255 - preprocessor["image_mean"]) / preprocessor["image_std"]
    pixels = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], dtype=np.float32)
    model = Graph(folder).serialise()
    peers = {
        "onnxruntime": onnxruntime_peer(model, pixels, arguments.threads),
        "OpenVINO": openvino_peer(model, pixels, arguments.threads),
    }
    rounds = [
        {name: timed(peer, arguments.repeat) for name, peer in peers.items()}
        | {"tilepipe": tilepipe(arguments, folder, file)}
        for _ in range(arguments.rounds)
    ]
    results = {name: min(turn[name] for turn in rounds) for name in rounds[0]}

    print("| | Milliseconds | Speed, against the faster peer |\n|---|--:|--:|")
    base = min(results[name] for name in peers)
    for name, run in results.items():
        print(f"| {name} | {run.milliseconds:.1f} | {base.milliseconds / run.milliseconds:.2f} |")
        are_close = np.allclose(run.top5_logits, base.top5_logits, atol=1e-3)
        if run.top5_ids != base.top5_ids or not are_close:
            sys.exit(f"{name} gave {run}, but the faster peer gave {base}")


def main() -> None:
    arguments = parse_arguments()
    folder = Path(arguments.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(arguments.model, allow_patterns=FILES))
    with tempfile.TemporaryDirectory() as scratch:
        race(arguments, folder.resolve(), Path(scratch, "image.png"))


if __name__ == "__main__":
    main()
