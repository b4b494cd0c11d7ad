"""Reads the file `checks`, whose first lines describe it."""

import pathlib
import re
from dataclasses import dataclass

ROOT = pathlib.Path(__file__).resolve().parents[2]


@dataclass
class Check:
    name: str
    file: str
    tests: list
    old: str = None
    new: str = None

    def applies(self):
        path = ROOT / self.file
        return path.exists() and path.read_text().count(self.old) == 1


def parse_tests(text):
    """Pairs of a test function, as pytest names it, and what its cases' ids must hold."""
    found = re.findall(r"(\w+)/(\w+)(?:\[(.*?)\])?", text)
    return [(f"tests/e2e/test_{file}.py::test_{test}", part) for file, test, part in found]


def read():
    checks, file = [], None
    for line in pathlib.Path(__file__).with_name("checks").read_text().splitlines():
        first, _, rest = line.partition(" ")
        if first == "@":
            file = rest
        elif first == "-":
            checks[-1].old = rest
        elif first == "+":
            checks[-1].new = rest
        elif first not in ("", "#"):
            checks.append(Check(first, file, parse_tests(rest)))
    return checks
