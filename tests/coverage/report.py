"""Sums up gcovr's JSON summary by folder. Fails if one of them is under the floor."""

import json
import pathlib
import sys

FLOOR = 95
FOLDERS = {"loader/": "loader/", "module/": "module/", "plugins/": "plugins/", "in all": ""}


def main(path):
    files = json.loads(pathlib.Path(path).read_text())["files"]
    low = []
    for name, prefix in FOLDERS.items():
        own = [file for file in files if file["filename"].startswith(prefix)]
        covered, total = (sum(file[key] for file in own) for key in ("line_covered", "line_total"))
        print(f"{name:10}{100 * covered / total:5.1f}%  {covered:5} of {total:5} lines")
        if 100 * covered < FLOOR * total:
            low.append(name)
    return f"under {FLOOR}%: {', '.join(low)}; see build/coverage.txt" if low else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
