"""Takes the figures in docs/performance.md again, on this machine.

Each table there stands between `<!-- output of: COMMAND -->` and `<!-- end -->`. This runs the
commands and puts their output in place. Install benches/race/requirements.txt first, and leave the
machine alone meanwhile.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
BLOCK = re.compile(r"^<!-- output of: (.+?) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


def output_of(command: str) -> str:
    print(f"$ {command}", flush=True)
    words = [sys.executable if word == "python" else word for word in shlex.split(command)]
    done = subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    print(done.stdout, flush=True)
    if done.returncode:
        sys.exit(f"the command failed with status {done.returncode}, so its table is unchanged")
    return done.stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="commands that contain this")
    only = parser.parse_args().only
    blocks = [block for block in BLOCK.finditer(PAGE.read_text()) if only in block[1]]
    if not blocks:
        sys.exit(f"no command in {PAGE} contains {only!r}")
    for block in blocks:
        fresh = f"<!-- output of: {block[1]} -->\n{output_of(block[1])}\n<!-- end -->"
        PAGE.write_text(PAGE.read_text().replace(block[0], fresh))


if __name__ == "__main__":
    main()
