"""Races the generate example's model against transformers, and prints Markdown tables.

    pip install -r benches/models/requirements.txt
    python benches/models/race.py

Each contestant takes a prompt of 512 tokens, then decodes 32 greedily. They take turns, each
keeps its best speed, and they must choose the same tokens.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM

PROMPT = list(range(100, 612))
STEPS = 32
REPEAT = 3
PEER = "transformers, f32"


class Run(TypedDict):
    """Tokens per second in the two stages, and the tokens chosen."""

    prefill: float
    decode: float
    tokens: list[int]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Hub name or a folder")
    add("--threads", type=int, default=2, help="for every contestant (default: 2)")
    add("--rounds", type=int, default=3, help="turns for each contestant (default: 3)")
    add("--decode", type=Path, metavar="PATH", help="the decode benchmark (default: build it)")
    add("--batches", metavar="N,N", help="time these numbers of sequences at once, with no peer")
    add("--allocations", metavar="N,N", help="count one step's allocations at these contexts")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    return arguments


def model_folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model).resolve()
    return Path(snapshot_download(model, allow_patterns=["*.json", "model*.safetensors"]))


def tilepipe(arguments: argparse.Namespace, folder: Path, *options: str) -> Any:
    manifest = Path(__file__).resolve().parents[1] / "Cargo.toml"
    cargo = ["cargo", "bench", "--quiet", f"--manifest-path={manifest}", "--bench=decode", "--"]
    command = [arguments.decode.resolve()] if arguments.decode else cargo
    command += [str(folder), f"--threads={arguments.threads}", f"--repeat={REPEAT}", *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@torch.inference_mode()
def peer(model: Any) -> Run:
    """A bare loop, which is faster than `generate`, and scores only the prompt's last token."""
    start = time.perf_counter()
    step = model(torch.tensor([PROMPT]), use_cache=True, logits_to_keep=1)
    tokens = [step.logits.argmax(-1)]
    middle = time.perf_counter()
    for _ in range(STEPS):
        step = model(tokens[-1], cache=step.cache, use_cache=True)
        tokens.append(step.logits.argmax(-1))
    end = time.perf_counter()
    chosen = [int(token) for token in tokens]
    return Run(prefill=len(PROMPT) / (middle - start), decode=STEPS / (end - middle), tokens=chosen)


def best(runs: list[Run]) -> Run:
    prefill, decode = max(run["prefill"] for run in runs), max(run["decode"] for run in runs)
    return Run(prefill=prefill, decode=decode, tokens=runs[0]["tokens"])


def race(arguments: argparse.Namespace, folder: Path) -> None:
    torch.set_num_threads(arguments.threads)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    contestants: dict[str, Callable[[], Run]] = {
        PEER: lambda: best([peer(model) for _ in range(REPEAT)]),
        "tilepipe, f32": lambda: tilepipe(arguments, folder),
    }
    # Only weights that are stored in bf16 lose nothing by staying so.
    config = json.loads((folder / "config.json").read_text())
    if "bfloat16" in (config.get("dtype"), config.get("torch_dtype")):
        contestants["tilepipe, bf16 weights"] = lambda: tilepipe(
            arguments, folder, "--weights=bf16"
        )
    rounds = [{name: run() for name, run in contestants.items()} for _ in range(arguments.rounds)]
    results = {name: best([turn[name] for turn in rounds]) for name in contestants}

    print("| | Prefill, tokens/s | Ratio | Decode, tokens/s | Ratio |\n|---|--:|--:|--:|--:|")
    base = results[PEER]
    for name, run in results.items():
        print(f"| {name} | {run['prefill']:.0f} | {run['prefill'] / base['prefill']:.2f}", end="")
        print(f" | {run['decode']:.1f} | {run['decode'] / base['decode']:.2f} |")
        if run["tokens"][: STEPS + 1] != base["tokens"]:
            sys.exit(f"{name} chose {run['tokens']}, but {PEER} chose {base['tokens']}")


def compare_batches(arguments: argparse.Namespace, folder: Path) -> None:
    print("| Sequences | Decode, tokens/s | Ratio |\n|--:|--:|--:|")
    speeds = []
    for batch in arguments.batches.split(","):
        speeds.append(tilepipe(arguments, folder, "--weights=bf16", f"--batch={batch}")["decode"])
        print(f"| {batch} | {speeds[-1]:.1f} | {speeds[-1] / speeds[0]:.2f} |")


def count_allocations(arguments: argparse.Namespace, folder: Path) -> None:
    print("| Context | Allocations | Bytes in all | At the peak | Kept |\n|--:|--:|--:|--:|--:|")
    row = "| {context} | {allocations} | {total_bytes} | {peak_bytes} | {kept_bytes} |"
    for step in tilepipe(arguments, folder, f"--allocations={arguments.allocations}"):
        print(row.format(**step))


def main() -> None:
    arguments = parse_arguments()
    job = compare_batches if arguments.batches else race
    (count_allocations if arguments.allocations else job)(arguments, model_folder(arguments.model))


if __name__ == "__main__":
    main()
