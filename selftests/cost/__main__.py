# SPDX-License-Identifier: GPL-2.0
"""This is the guest's half of bench/cost.py. The arguments are stopwatch.ko and a pattern."""

import re
import sys

from cost import control, packets, verbs
from lib import ktap
from lib.shell import run

# The lab's idle hooks have switched on code that must be off for the baseline.
run('nft', 'delete table netdev lab')
for part in *packets.PARTS, *verbs.PARTS, *control.PARTS:
    if re.search(''.join(sys.argv[2:]), part.__name__):
        with ktap.cleanups:
            part()
