# SPDX-License-Identifier: GPL-2.0
"""
Senders with unequal queue depths share one switch port, and the last of them joins late. The port
has room for all their windows and no PFC, so only DCQCN can make their shares equal.
"""

import time
from pathlib import Path

from lib import fabrics, machine
from lib.ktap import require, wait_until
from lib.lab import LAB
from lib.shell import start

MBIT = 6
FABRIC = f'fabric 1\nnic connectx6\nports rate {MBIT}mbit buffer 512kb ecn 3%\n' + \
    'switch s1\n' + ''.join(f'host h{n} s1\n' for n in range(1, 6))
# These many messages of 8 KiB are outstanding. The last sender has the deepest queue.
DEPTHS = {2: (4, 16), 4: (3, 6, 9, 16)}
SECONDS, LATE, STEP = 30, 5, 0.5


def _sent(hosts):
    return time.monotonic(), [
        int(Path(f'/sys/class/net/{host}-s1/statistics/tx_bytes').read_text()) for host in hosts]


def measure(senders, drop_cnps):
    """Returns each sender's Mbit/s in each step of time, by the counters of its netdev."""
    fabrics.up(FABRIC)
    hosts = [f'h{n + 1}' for n in range(senders)]
    if drop_cnps:
        machine.arm('netdev s1-h5 opcode cnp drop')
    flows = start(LAB / 'bin/flows', '--seconds', SECONDS + 1, *(
        f'{host}:h5,kb=8,depth={depth},start={1000 * LATE * (host == hosts[-1])}'
        for host, depth in zip(hosts, DEPTHS[senders])))
    wait_until(lambda: _sent(hosts)[1][0] > 20000, 'the first flow')
    samples = [_sent(hosts)]
    for step in range(1, int(SECONDS / STEP) + 1):
        time.sleep(max(samples[0][0] + step * STEP - time.monotonic(), 0))
        samples.append(_sent(hosts))
    require(flows.wait() == 0, f'a flow failed: {flows.stdout.read()}')
    return [[8e-6 * (after[n] - before[n]) / (end - begin)
             for (begin, before), (end, after) in zip(samples, samples[1:])]
            for n in range(senders)]


def shares(rates):
    """Returns each sender's rate in the last third, where 1 is the mean of all."""
    means = [sum(each[-len(each) // 3:]) for each in rates]
    return [mean * len(means) / sum(means) for mean in means]
