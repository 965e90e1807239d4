"""The KV of all sequences, in one buffer with a cell for each token.

A shared prefix is the same cells, stored and read once. Attention pays for every cell below the last one in use, even
a hidden one, so before each pass the batch's cells are gathered at the bottom and idle ones are parked at the top.
"""

import mmap
from collections.abc import Iterable
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from yobu.engines.onnx.architecture import Architecture
from yobu.errors import GenerationError

Indices: TypeAlias = NDArray[np.intp]
NO_CELLS: Indices = np.empty(0, np.intp)

# Cell 0 stays hidden and unused: in a pass with no past, the attention operator reads only the first position id.
FIRST = 1


class Cells:
    def __init__(self, architecture: Architecture, size: int) -> None:
        # Anonymous pages cost memory only once touched. NumPy's own would be huge pages, which a few tokens all touch.
        pages = mmap.mmap(-1, size * architecture.kv_bytes_per_token, access=mmap.ACCESS_COPY)
        self.buffer = np.frombuffer(pages, np.float32).reshape(
            2 * architecture.layers, architecture.kv_heads, size, architecture.head_size
        )
        self.size = size
        self.of: dict[int, Indices] = {}  # each sequence's cells, in the order of its tokens

    def arrange(self, sequences: Iterable[int], room: int) -> int:
        """Gather these sequences' cells at the bottom with `room` free cells after them. Returns the first of those."""
        live, used = self._mark(sequences), self._mark(self.of)
        if FIRST + used.sum() + room > self.size:
            raise GenerationError("The KV cache is full.")
        top = FIRST + int(live.sum())  # once gathered, the live cells end here
        ceiling = top + room  # and nothing else may lie below this
        strays = top + np.flatnonzero(live[top:])  # live cells above their region
        holes = FIRST + np.flatnonzero(~live[FIRST:top])  # as many places within it
        idle = used & ~live
        in_the_way = np.flatnonzero(idle[:ceiling])
        if not len(strays) and not len(in_the_way):
            return top
        vacancies = ceiling + np.flatnonzero(~idle[ceiling:])  # free, or about to be left by strays
        parking = vacancies[len(vacancies) - len(in_the_way) :]
        self._move(strays, holes, in_the_way, parking, overlapping=bool(live[parking].any()))
        return top

    def _move(self, strays: Indices, holes: Indices, idle: Indices, parking: Indices, overlapping: bool) -> None:
        """Strays go to the holes, once the idle cells have left those for their parking."""
        if overlapping:  # parking needs cells that strays have yet to leave, so those wait outside the buffer
            lifted = self.read(strays)
            self._copy(idle, parking)
            self.buffer[:, :, holes] = lifted
        else:
            self._copy(idle, parking)
            self._copy(strays, holes)
        new_place = np.arange(self.size)
        new_place[idle], new_place[strays] = parking, holes
        self.of = {sequence: new_place[cells] for sequence, cells in self.of.items()}

    def read(self, cells: Indices) -> NDArray[np.float32]:
        return self.buffer.take(cells, axis=2)

    def _mark(self, sequences: Iterable[int]) -> NDArray[np.bool_]:
        marked = np.zeros(self.size, bool)
        for sequence in sequences:
            marked[self.of.get(sequence, NO_CELLS)] = True
        return marked

    def _copy(self, sources: Indices, targets: Indices) -> None:
        """Run by run: slices are copied several times faster than lists of indices."""
        breaks = 1 + np.flatnonzero((np.diff(sources) != 1) | (np.diff(targets) != 1))
        for start, end in pairwise([0, *breaks, len(sources)] if len(sources) else []):
            source, target, count = sources[start], targets[start], end - start
            # NumPy copies through a temporary; a layer at a time keeps a long run's temporary small.
            for part in self.buffer if count > 32 else [self.buffer]:
                part[..., target : target + count, :] = part[..., source : source + count, :]
