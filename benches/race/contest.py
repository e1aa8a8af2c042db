"""Checks every contestant's output, then times them in turns."""

import contextlib
import ctypes
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from threadpoolctl import threadpool_limits

from attention import attention
from job import Job, Result, Row, Run
from products import conv, matmul, matmul_bias_gelu
from row_ops import normalise, swiglu

JOBS = {
    "attention": attention,
    "attention_causal": attention,
    "matmul": matmul,
    "matmul_bias_gelu": matmul_bias_gelu,
    "conv": conv,
    "softmax": normalise,
    "layer_norm": normalise,
    "rms_norm": normalise,
    "swiglu": swiglu,
}
TURN_SECONDS = 0.3
# As a share of the largest expected value.
TOLERANCES = {"f32": 1e-4, "f16": 5e-3, "bf16": 3e-2}


class RaceError(Exception):
    """A row cannot be raced."""


def keep_freed_memory() -> None:
    """Spares the peers page faults on their outputs, as tilepipe's reused output is spared them."""
    trim_threshold, mmap_max = -1, -4
    # Only glibc has these settings.
    with contextlib.suppress(AttributeError, OSError, TypeError):
        library = ctypes.CDLL(None)
        library.mallopt(mmap_max, 0)
        library.mallopt(trim_threshold, 2**31 - 1)


def agrees(output: object, job: Job, row: Row) -> bool:
    actual, expected = torch.as_tensor(output).float(), job.reference
    limit = TOLERANCES[row.dtype] * expected.abs().max()
    return actual.shape == expected.shape and bool((actual - expected).abs().max() <= limit)


def shortest_ms(run: Run) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    # Lets this peer's workers stop spinning before the next turn.
    time.sleep(0.15)
    return min(times) * 1e3


def working_peers(job: Job, row: Row) -> dict[str, Run]:
    peers = {}
    for name, set_up in job.peers.items():
        try:
            run = set_up()
            if not agrees(run(), job, row):
                raise RaceError("wrong result")
            peers[name] = run
        except Exception as error:  # noqa: BLE001 (each library has error types of its own)
            reason = str(error).partition("\n")[0][:100]
            print(f"{row}: {name} is left out: {reason}", file=sys.stderr)
    if not peers:
        raise RaceError("no peer can run it")
    return peers


@dataclass(frozen=True)
class Contest:
    command: Path
    threads: int
    rounds: int

    def __post_init__(self) -> None:
        keep_freed_memory()
        torch.set_num_threads(self.threads)
        torch.set_grad_enabled(False)
        threadpool_limits(self.threads, "blas")

    def race(self, row: Row) -> Result:
        job = self.job(row)
        with tempfile.TemporaryDirectory() as folder:
            case, out = Path(folder, "case.safetensors"), Path(folder, "out.safetensors")
            safetensors.torch.save_file(job.inputs, case, job.options)
            self.tilepipe("run", case, "-o", out)
            if not agrees(safetensors.torch.load_file(out)["out"], job, row):
                raise RaceError("tilepipe's result is wrong")
            peers = working_peers(job, row)
            theirs: dict[str, list[float]] = {name: [] for name in peers}
            ours = []
            for _ in range(self.rounds):
                for name, run in peers.items():
                    theirs[name].append(shortest_ms(run))
                fastest = min(theirs, key=lambda name: min(theirs[name]))
                repeat = max(3, int(TURN_SECONDS * 1e3 / min(theirs[fastest])))
                packing = ["--prepacked"] if job.prepacked else []
                report = self.tilepipe("bench", case, "--repeat", str(repeat), *packing)
                ours.append(json.loads(report.splitlines()[-1])["min_ms"])
        ratios = [peer / own for peer, own in zip(theirs[fastest], ours, strict=True)]
        return Result(row, min(ours), fastest, min(theirs[fastest]), ratios)

    def job(self, row: Row) -> Job:
        if row.op not in JOBS:
            raise RaceError(f"the ops are {', '.join(JOBS)}")
        dtypes = list(TOLERANCES) if JOBS[row.op] is attention else ["f32"]
        if row.dtype not in dtypes:
            raise RaceError(f"this op is raced in {', '.join(dtypes)}")
        torch.manual_seed(0)
        try:
            return JOBS[row.op](row, self.threads)
        except (ValueError, RuntimeError) as error:
            raise RaceError(f"the shape does not suit the op: {error}") from error

    def tilepipe(self, *arguments: str | Path) -> str:
        line = [self.command, *arguments, "--threads", str(self.threads)]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RaceError(done.stderr.strip() or f"tilepipe exited with {done.returncode}")
        return done.stdout
