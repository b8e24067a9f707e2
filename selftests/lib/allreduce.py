# SPDX-License-Identifier: GPL-2.0
"""
allreduce.py SECONDS

This MPI job sums a vector over its ranks again and again, as a training job does, and checks each
sum. Rank 0 then prints how many milliseconds each step took.
"""

import sys
import time
from array import array

from mpi4py import MPI

world, end, steps = MPI.COMM_WORLD, time.monotonic() + float(sys.argv[1]), []
mine, total = array('d', [1] * 512), array('d', [0] * 512)
# The first element tells all ranks to stop.
while not total[0]:
    began = time.monotonic()
    mine[0] = world.rank == 0 and began > end
    world.Allreduce(mine, total)
    steps.append(round((time.monotonic() - began) * 1000))
    assert set(total[1:]) == {world.size}
if world.rank == 0:
    print('steps', *steps)
