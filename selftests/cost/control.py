# SPDX-License-Identifier: GPL-2.0
"""The module's memory, and the instructions of its commands."""

import re
import subprocess
import time
from pathlib import Path

from cost.common import MANY_QPS, busy_ns, load, scope, show
from lib import machine
from lib.shell import CONTROLLER
from lib.traffic import Traffic


def kernel_bytes():
    """Returns the bytes in slab objects and vmalloc areas, after RCU has freed what it can."""
    time.sleep(3)
    for cache in Path('/sys/kernel/slab').glob('*/shrink'):
        machine.write(cache, 1)
    slabs = (line.split() for line in Path('/proc/slabinfo').read_text().splitlines()[2:])
    return sum(int(slab[1]) * int(slab[3]) for slab in slabs) + \
        1024 * int(re.search(r'VmallocUsed: *(\d+)', Path('/proc/meminfo').read_text())[1])


def memory():
    def of_module():
        before = kernel_bytes()
        with scope():
            load()
            return kernel_bytes() - before
    of_module()
    empty = of_module()
    print('Bytes for an idle QP:')
    for name, settings in {'not connected, as any is on hardware': {'idle_qps': MANY_QPS},
                           'connected, on rxe': {'qps': MANY_QPS // 2}}.items():
        with scope():
            Traffic(**settings)
            show(name, (of_module() - empty) // MANY_QPS)


def listing():
    load()
    print('Millions of instructions for "stat show":')
    for count in MANY_QPS // 10, MANY_QPS:
        with scope():
            Traffic(qps=count // 2)
            machine.reset()
            began = busy_ns()
            subprocess.run([CONTROLLER, 'stat', 'show'], stdout=subprocess.DEVNULL, check=True)
            show(f'{count} QPs', round((busy_ns() - began) / 1e6))


PARTS = memory, listing
