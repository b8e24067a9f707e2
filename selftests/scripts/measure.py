# SPDX-License-Identifier: GPL-2.0
"""
This is the guest's half of bench/netem.py and bench/dcqcn.py. netem and the module both act on what
leaves a port of the bridge.
"""

import contextlib
import json
import sys
import time

from lib import convergence, ktap, machine
from lib.frames import SEND, Port, Rig, roce
from lib.places import arm_in_line, namespace
from lib.shell import run
from lib.traffic import Traffic

RUNS, MESSAGES, SIZE = 6, 64, 65536
DELAY_S, BURSTS, BURST = 0.02, 100, 4


@contextlib.contextmanager
def netem(port, *options):
    run('tc', '-n', 'fabric', 'qdisc', 'add', 'dev', port, 'root', 'netem', 'limit', 10000,
        *options)
    yield
    run('tc', '-n', 'fabric', 'qdisc', 'del', 'dev', port, 'root')


@contextlib.contextmanager
def rule(port, text):
    arm_in_line(f'netdev {port} dir tx {text}')
    yield
    machine.flush()


def goodput():
    traffic = Traffic(size=SIZE, depth=4, timeout=12)
    traffic.send(8)

    def runs(by_netem, by_rule):
        """Both tools are always in the path, so the runs differ only in which one drops."""
        with netem('port1', 'loss', f'{by_netem}%'), rule('port1', f'drop prob {by_rule}%'):
            return [MESSAGES * SIZE / 1e3 / traffic.send(MESSAGES)['ms'] for _ in range(RUNS)]
    return {loss: {'netem': runs(loss, 0), 'rdmafault': runs(0, loss)}
            for loss in ('0', '0.01', '0.1', '1', '5')}


def lateness():
    """Uses the kernel's timestamps for when a frame enters the box and reaches the far side."""
    rig = Rig()
    with namespace():
        entering = Port('in')
    hold = f'{DELAY_S * 1000:g}ms'
    results = {}
    for name, fault in {'netem delay': netem('out', 'delay', hold),
                        'rdmafault delay': rule('out', f'delay {hold}'),
                        'rdmafault pause': rule('out', f'pause {hold} every 1')}.items():
        late, ordered = [], True
        with fault:
            for burst in range(BURSTS):
                frames = [roce(0, SEND, 20 + n, burst) for n in range(BURST)]
                ordered &= rig.forth(*frames) == frames
                entering.receive(BURST)
                came = entering.times[-BURST:-BURST + 1] * BURST if 'pause' in name else \
                    entering.times[-BURST:]
                late += [left - at - DELAY_S for at, left in zip(came, rig.b.times[-BURST:])]
                time.sleep(0.005)
        results[name] = late, ordered
    return results


def converge():
    results = []
    for count in convergence.DEPTHS:
        for drop_cnps in False, True:
            results.append((count, drop_cnps, convergence.measure(count, drop_cnps)))
            machine.flush()
            ktap.cleanups.close()
    return results


MEASURES = {'goodput': goodput, 'lateness': lateness, 'convergence': converge}
with ktap.cleanups:
    print(json.dumps(MEASURES[sys.argv[1]]()))
