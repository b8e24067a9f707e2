# SPDX-License-Identifier: GPL-2.0
"""The module's memory, and the instructions of its commands.

Run as a program, in a guest with a real clock, this gives the time that the rules' commands take.
"""

import os
import re
import subprocess
import time
from pathlib import Path

from cost.common import MANY_QPS, MANY_RULES, busy_ns, load, scope, show
from lib import ktap, machine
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
    def of_module(use=lambda: None):
        before = kernel_bytes()
        with scope():
            load()
            use()
            return kernel_bytes() - before
    of_module()
    empty = of_module()
    print('Bytes for an idle QP:')
    with scope():
        Traffic(idle_qps=MANY_QPS)
        show('not connected, as any is on hardware', (of_module() - empty) // MANY_QPS)
    traffic = Traffic(qps=MANY_QPS // 2, depth=1)
    show('connected, on rxe', (of_module() - empty) // MANY_QPS)
    show('the same after it has had a packet', (of_module(traffic.send) - empty) // MANY_QPS)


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


def write_each(lines):
    with open(machine.DEBUGFS / 'rules', 'wb', buffering=0) as file:
        for line in lines:
            os.write(file.fileno(), line.encode())


def rule_command(*words):
    subprocess.run([CONTROLLER, 'rule', *map(str, words)], stdout=subprocess.DEVNULL, check=True)


def rule_steps(ends):
    """Yields the name of each step, the function that takes it, and its arguments."""
    qpns = [end['client']['qpn'] for end in ends[::len(ends) // MANY_RULES]]
    existing = [f'link rxe0,rxe1 lqpn {qpn} drop' for qpn in qpns]
    numbers = range(MANY_RULES)
    for name, rules in {
        'absent QPs': [f'link rxe0,rxe1 lqpn {0x800000 + n} drop' for n in numbers],
        'existing QPs': existing,
        'existing QPs, with a time': [f'{rule} for 1h' for rule in existing],
        'absent peers': [f'peer 198.18.{n // 256}.{n % 256} drop' for n in numbers],
        "existing QPs' peers": [f'peer 0.0.0.0/0 rqpn {qpn} drop' for qpn in qpns],
        'absent ranks': [f'link rxe0,rxe1 rank {n} drop' for n in numbers],
    }.items():
        yield f'add in one write: {name}', machine.arm, *rules
        yield 'flush them' if rules is existing else None, machine.flush
    yield 'add for existing QPs, a write each', write_each, [f'add {r}\n' for r in existing]
    yield 'read the rules file', (machine.DEBUGFS / 'rules').read_bytes
    yield '"rule show"', rule_command, 'show'
    yield '"rule add" of one more', rule_command, 'add', existing[0]
    *ids, last = (rule['id'] for rule in machine.rules())
    yield '"rule del" of that one', rule_command, 'del', last
    yield 'create and connect 100 QPs', lambda: Traffic(qps=50)
    yield 'delete, a write each', write_each, [f'del {number}\n' for number in ids]
    yield 'create and connect 100 QPs without the rules', lambda: Traffic(qps=50)


def rules(clock=busy_ns, unit='Millions of instructions'):
    ends = Traffic(qps=MANY_QPS // 2).ends
    load()
    print(f'{unit} for {MANY_RULES} rules over {MANY_QPS} connected QPs:')
    for name, function, *arguments in rule_steps(ends):
        began = clock()
        function(*arguments)
        if name:
            show(name, round((clock() - began) / 1e6))


PARTS = memory, listing, rules

if __name__ == '__main__':
    with ktap.cleanups:
        rules(time.monotonic_ns, 'Milliseconds')
