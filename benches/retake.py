"""Takes the figures in the README and the manual again, on this machine.

Each table stands between a comment that says where it comes from and `<!-- end -->`:

  <!-- output of: COMMAND -->             all that the command prints
  <!-- rows of: PAGE: PATTERN: N -->      the first N columns of that page's rows that match

Install the requirements of the races first, and leave the machine alone meanwhile.
"""

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def output_of(command: str) -> str:
    print(f"$ {command}", flush=True)
    words = [sys.executable if word == "python" else word for word in shlex.split(command)]
    done = subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    print(done.stdout, flush=True)
    if done.returncode:
        sys.exit(f"the command failed with status {done.returncode}, so its table is unchanged")
    return done.stdout.strip()


def rows_of(source: str) -> str:
    """The matching rows, under the heading of the first table that has any."""
    page, pattern, columns = source.split(": ")
    for table in re.findall(r"(?:^\|.*\n)+", (ROOT / page).read_text(), re.MULTILINE):
        heading, rule, *rows = table.splitlines()
        if kept := [row for row in rows if re.search(pattern, row)]:
            cells = (line.split("|")[: int(columns) + 1] for line in (heading, rule, *kept))
            return "\n".join("|".join(line) + "|" for line in cells)
    sys.exit(f"no row of {page} matches {pattern!r}")


def refresh(kind: str, only: str, table_for: Callable[[str], str]) -> int:
    """Rewrites the tables of one kind, and counts them. Each is saved as soon as it is taken."""
    block = re.compile(rf"^(<!-- {kind}: (.+?) -->)\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)
    found = [(page, old) for page in PAGES for old in block.finditer(page.read_text())]
    found = [(page, old) for page, old in found if only in old[2]]
    for page, old in found:
        fresh = f"{old[1]}\n{table_for(old[2])}\n<!-- end -->"
        page.write_text(page.read_text().replace(old[0], fresh))
    return len(found)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="commands that contain this")
    only = parser.parse_args().only
    if not refresh("output of", only, output_of):
        sys.exit(f"no command contains {only!r}")
    refresh("rows of", "", rows_of)


if __name__ == "__main__":
    main()
