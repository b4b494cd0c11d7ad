"""Runs a command again and again under faults.c, each time with another call failing."""

import collections
import itertools
import os
import random
import struct

KINDS = ["allocation", "transfer", "outage", "cut"]
HEADER = struct.Struct("III")
CALL = struct.Struct("II")


class Injector:
    def __init__(self, library, counter, kind):
        self.counter = counter
        self.kind = kind
        self.variables = {"LD_PRELOAD": str(library), "RG_FAULTS": str(counter)}

    def arm(self, nth):
        """With 0, nothing fails and the calls are noted."""
        self.counter.write_bytes(HEADER.pack(KINDS.index(self.kind), nth, 0))

    def count(self):
        with self.counter.open("rb") as file:
            return HEADER.unpack(file.read(HEADER.size))[2]

    def sample(self, per_place, most=None):
        """Of the noted calls, by place and process, since most come from one line in OpenSSL."""
        noted = self.counter.read_bytes()[HEADER.size:][: self.count() * CALL.size]
        places = collections.defaultdict(list)
        for nth, place in enumerate(CALL.iter_unpack(noted), 1):
            places[place].append(nth)
        pick = random.Random(1).sample
        chosen = [n for calls in places.values() for n in pick(calls, min(len(calls), per_place))]
        return pick(chosen, len(chosen))[:most]

    def rounds(self, sample=None):
        """Follows a run with 0. Yields each N once it is armed, for the caller to run with."""
        total = self.count()
        assert total > 0, "the library was not loaded"
        if "RG_ALL_FAULTS" in os.environ:
            sample = None
        for nth in sample or itertools.count(1):
            self.arm(nth)
            yield nth
            # How many reads it takes to empty a pipe varies.
            if not sample and nth > total and self.count() < nth:
                break
