"""Races tilepipe against PyTorch, onnxruntime and NumPy, and prints a Markdown table.

    pip install -r benches/race/requirements.txt
    python benches/race
    python benches/race --row attention_causal 1x8x8x512x512x64 f32

ops and their shapes:
    attention, attention_causal              BxHqxHkvxLqxLkxD, in f32, f16 or bf16
    matmul, matmul_bias_gelu                 MxKxN
    conv                                     NxCxHxWxK: relu(conv3x3(x) + bias + residual)
    softmax, layer_norm, rms_norm, swiglu    ROWSxCOLS
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from chart import chart
from job import Result, Row

FOLDER = Path(__file__).resolve().parent


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python benches/race",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--row", nargs=3, action="append", metavar=("OP", "SHAPE", "DTYPE"), help="race this")
    add("--only", default="", metavar="TEXT", help="keep the rows that contain this")
    add("--threads", type=positive, default=2, help="for every contestant (default: 2)")
    add("--rounds", type=positive, default=4, help="turns for each contestant (default: 4)")
    add("--tilepipe", type=Path, metavar="PATH", help="the command (default: build it)")
    add("--svg", type=Path, metavar="PATH", help="also draw a chart")
    return parser.parse_args()


def usual_rows() -> list[list[str]]:
    lines = (FOLDER / "rows.txt").read_text().splitlines()
    return [line.split(maxsplit=3) for line in lines if not line.startswith("#")]


def build_command() -> Path:
    line = "cargo build --release -p tilepipe --features cli --bin tilepipe"
    line += " --message-format json-render-diagnostics"
    built = subprocess.run(line.split(), cwd=FOLDER, stdout=subprocess.PIPE, check=True)
    messages = map(json.loads, built.stdout.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def heading(threads: int) -> str:
    try:
        fields = dict(re.findall(r"(.+?)\s*: (.+)", Path("/proc/cpuinfo").read_text()))
        cpu = f"{fields['model name']} (family {fields['cpu family']})"
    except (OSError, KeyError):
        cpu = platform.machine()
    peers = ", ".join(f"{name} {version(name)}" for name in ("torch", "onnxruntime", "numpy"))
    return f"{cpu}, {threads} threads; {peers}.\n"


def table_line(result: Result) -> str:
    row = result.row
    cells = [f"{row.name or row.op}, {row.dtype}", f"{result.ratio:.2f}"]
    cells += [f"{min(result.ratios):.2f} to {max(result.ratios):.2f}", result.peer]
    cells += [f"{result.tilepipe_ms:.3g}", f"`{row.op} {row.shape}`"]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    arguments = parse_arguments()
    rows = [Row(*fields) for fields in arguments.row or usual_rows()]
    rows = [row for row in rows if arguments.only in str(row)]
    if not rows:
        sys.exit(f"no row contains {arguments.only!r}")

    # These would hold NumPy to an older CPU's code. They are read when it loads.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    try:
        from contest import Contest, RaceError
    except ModuleNotFoundError as error:
        sys.exit(f"{error}: run pip install -r {FOLDER / 'requirements.txt'}")

    contest = Contest(arguments.tilepipe or build_command(), arguments.threads, arguments.rounds)
    print(heading(arguments.threads))
    print("| Work | Ratio | Range | Fastest peer | tilepipe, ms | Op and shape |")
    print("|---|--:|--:|---|--:|---|")
    results = []
    for row in rows:
        try:
            results.append(contest.race(row))
            print(table_line(results[-1]), flush=True)
        except (RaceError, OSError) as error:
            print(f"{row}: {error}", file=sys.stderr)
    if arguments.svg and results:
        arguments.svg.write_text(chart(results, arguments.threads))
    return 0 if len(results) == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
