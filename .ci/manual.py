"""Checks the manual against the repository: its links, its listings and its quotes of emitted code."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
LISTING = re.compile(r"^```(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose(page: Path) -> str:
    return LISTING.sub("", page.read_text())


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(
        r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`.*?`", "", prose(page))
    ):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link {link} leads nowhere"


def untested_listings(page: Path) -> Iterator[str]:
    """A page's Rust is compiled as doctests if the crate's root includes the page."""
    is_included = f'{page.relative_to(ROOT)}"' in (ROOT / "ops/src/lib.rs").read_text()
    for language, _ in LISTING.findall(page.read_text()):
        if language.startswith("rust") and ("ignore" in language or not is_included):
            yield "a Rust listing is not compiled; see `mod manual` in ops/src/lib.rs"


def stale_quotes() -> Iterator[str]:
    emitted = (ROOT / "backend-ascendc/snapshots/add/kernel.asc").read_text()
    for language, text in LISTING.findall(README.read_text()):
        for line in map(str.strip, text.splitlines() if language == "cpp" else []):
            if line != "..." and line not in emitted:
                yield f"the emitted add has no line `{line}`"


def main() -> None:
    faults = [f"README.md: {fault}" for fault in stale_quotes()]
    for page in PAGES:
        found = [*broken_links(page), *untested_listings(page)]
        faults += [f"{page.relative_to(ROOT)}: {fault}" for fault in found]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
