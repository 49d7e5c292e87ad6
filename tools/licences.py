"""Prints the licence of every crate in the binary, and of the C libraries that they bundle."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

LICENCE_FILE = re.compile(r"(LICEN[CS]E|COPYING|COPYRIGHT|NOTICE|UNLICENSE)", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments], text=True)


def main() -> None:
    tree = cargo("tree", "--package", "hyperspan", "--edges", "normal", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = cargo("metadata", "--format-version", "1", "--filter-platform", "host-tuple")
    users: defaultdict[str, set[str]] = defaultdict(set)
    for crate in json.loads(metadata)["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            print(crate["name"], crate["version"], crate["license"])
            for path in Path(crate["manifest_path"]).parent.rglob("*"):
                if LICENCE_FILE.match(path.name) and path.is_file():
                    users[path.read_text(encoding="utf-8", errors="replace")].add(crate["name"])
    for text, names in users.items():
        print(f"\n{'=' * 80}\n{', '.join(sorted(names))}\n\n{text}")


main()
