"""Races the generate example against llama.cpp on a Llama such as SmolLM2, and prints a table.

    pip install -r benches/models/llama-requirements.txt
    python benches/models/llama.py

Each contestant reads 512 tokens of the tutorial, then decodes 32. They take turns, and each keeps
its best speeds. Both may round activations and keep a 16-bit cache. llama-cpp-python compiles
llama.cpp for this CPU as it installs; a prebuilt one may lack the fast kernels.
"""

import argparse
import ctypes
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import llama_cpp
import ml_dtypes
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
PROMPT = 512
STEPS = 32
# Our weights, and llama.cpp's type of about the same size.
RIVALS = {"bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
# The settings of a GGUF file, by their keys in config.json.
SETTINGS = {
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_hidden_layers": "block_count",
    "num_attention_heads": "head_count",
    "num_key_value_heads": "head_count_kv",
    "rope_theta": "rope_freq_base",
    "rms_norm_eps": "layer_norm_rms_eps",
    "vocab_size": "vocab_size",
}
assert np.dtype("bfloat16") == ml_dtypes.bfloat16, "safetensors needs NumPy to know bf16"


class Speeds(NamedTuple):
    """Tokens per second."""

    prefill: float
    decode: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Hub name or a folder")
    add("--threads", type=int, default=2, help="for both contestants (default: 2)")
    add("--rounds", type=int, default=5, help="turns for each contestant (default: 5)")
    add("--generate", type=Path, metavar="PATH", help="the example (default: build it)")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if not Path(arguments.model).is_dir():
        files = ["*.json", "model*.safetensors"]
        arguments.model = snapshot_download(arguments.model, allow_patterns=files)
    return arguments


def convert(folder: Path, path: Path) -> None:
    """Writes the model as GGUF in f32. It needs no tokenizer, as both contestants are given ids."""
    config = json.loads((folder / "config.json").read_text())
    file = gguf.GGUFWriter(path, "llama")
    file.add_tokenizer_model("none")
    for key, setting in SETTINGS.items():
        getattr(file, f"add_{setting}")(config[key])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    size = config["hidden_size"] // config["num_attention_heads"]
    # RoPE pairs neighbouring rows of a head in llama.cpp, and its two halves in the checkpoint.
    order = np.arange(size).reshape(2, -1).T.ravel()
    for shard in sorted(folder.glob("model*.safetensors")):
        for name, stored in load_file(shard).items():
            values = stored.astype(np.float32)
            if ".q_proj." in name or ".k_proj." in name:
                heads = values.reshape(-1, size, values.shape[1])
                values = np.ascontiguousarray(heads[:, order]).reshape(values.shape)
            file.add_tensor(f"{names.get_name(name.removesuffix('.weight'))}.weight", values)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


class Rival:
    """llama.cpp, with weights of one type."""

    def __init__(self, source: Path, kind: str, threads: int) -> None:
        self.path, self.threads = source.with_stem(kind), threads
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        paths = bytes(source), bytes(self.path)
        if llama_cpp.llama_model_quantize(*paths, ctypes.byref(settings)) != 0:
            raise SystemExit(f"llama.cpp failed to quantise to {kind}")
        self.model = self.open(logits_all=False)

    def open(self, logits_all: bool) -> Any:
        threads = {"n_threads": self.threads, "n_threads_batch": self.threads}
        options = {"n_ctx": 2 * PROMPT, "flash_attn": True, "verbose": False}
        return llama_cpp.Llama(str(self.path), logits_all=logits_all, **threads, **options)

    def speeds(self, ids: list[int]) -> Speeds:
        self.model.reset()
        start = time.perf_counter()
        self.model.eval(ids)
        middle = time.perf_counter()
        for token in ids[:STEPS]:
            self.model.eval([token])
        end = time.perf_counter()
        # Its threads spin for a while, which would slow our turn.
        time.sleep(0.2)
        return Speeds(PROMPT / (middle - start), STEPS / (end - middle))

    def perplexity(self, ids: list[int]) -> float:
        model = self.open(logits_all=True)
        model.eval(ids)
        rows = zip(model.scores, ids[1:], strict=False)
        losses = [np.logaddexp.reduce(row, dtype=np.float64) - row[token] for row, token in rows]
        return float(np.exp(np.mean(losses)))


def generate(arguments: argparse.Namespace, *options: str) -> Any:
    cargo = ["cargo", "run", "--quiet", "--release", f"--manifest-path={ROOT}/Cargo.toml"]
    command = [arguments.generate] if arguments.generate else [*cargo, "--example=generate", "--"]
    command += [f"--model={arguments.model}", f"--threads={arguments.threads}", "--json", *options]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return json.loads(done.stdout.splitlines()[-1])


def race(arguments: argparse.Namespace, rival: Rival, weights: str, ids: list[int]) -> str:
    """The cells of one row of the table."""
    options = [f"--weights={weights}", "--activations=rounded", f"--tokens={STEPS + 1}"]
    options.append("--prompt-ids=" + ",".join(map(str, ids)))
    turns = [(rival.speeds(ids), generate(arguments, *options)) for _ in range(arguments.rounds)]
    cells = []
    for phase in Speeds._fields:
        theirs = max(getattr(speeds, phase) for speeds, _ in turns)
        ours = max(report[f"{phase}_tokens_per_second"] for _, report in turns)
        cells += [f"{ours:.0f} / {theirs:.0f}", f"{ours / theirs:.2f}"]
    perplexity = generate(arguments, *options, "--score")["perplexity"]
    return " | ".join([*cells, f"{perplexity:.2f} / {rival.perplexity(ids):.2f}"])


def main() -> None:
    arguments = parse_arguments()
    text = (ROOT / "docs/tutorial.md").read_text()[: 5 * PROMPT]
    ids = generate(arguments, f"--prompt={text}", "--tokens=1")["prompt_ids"][:PROMPT]
    print(
        "| Ours / llama.cpp | Prefill, tokens/s | Ratio | Decode, tokens/s | Ratio | Perplexity |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "F32.gguf")
        convert(Path(arguments.model), source)
        for weights, kind in RIVALS.items():
            cells = race(arguments, Rival(source, kind, arguments.threads), weights, ids)
            print(f"| {weights} / {kind} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
