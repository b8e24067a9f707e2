# SPDX-License-Identifier: GPL-2.0
"""These tests cover the tracepoints."""

import re
import signal
import subprocess
from pathlib import Path

from lib.ktap import Skip, contains, defer, equal, test
from lib.machine import arm, write
from lib.needs import need
from lib.shell import ROOT, start
from lib.traffic import Traffic

# An instance has a buffer of its own, so other users of ftrace are not disturbed.
TRACING = Path('/sys/kernel/tracing/instances/rdmafault_selftests')


@test()
def ftrace_shows_each_fault_and_episode():
    need('tracefs')
    TRACING.mkdir()
    defer(TRACING.rmdir)
    traffic = Traffic(size=4096)
    write(TRACING / 'events/rdmafault/enable', 1)
    defer(write, TRACING / 'events/rdmafault/enable', 0)
    arm(f'{traffic.client} drop nth 2')
    traffic.send()
    where = f'link=rxe0 lqpn={traffic.ends[0]["client"]["qpn"]}'
    fault, episode = re.findall(r'rdmafault_.*', (TRACING / 'trace').read_text())
    assert re.fullmatch(rf'rdmafault_fault: {where} rule=\d+ action=drop plane=wire opcode=write '
                        'psn=1001', fault), fault
    contains(episode, f'rdmafault_retransmit: {where} cause=sequence psn=1001 stall_ns=')


@test(full=True)
def bpftrace_example():
    if not Path('/sys/kernel/btf/vmlinux').exists():
        raise Skip('this kernel has no BPF')
    traffic = Traffic(size=4096)
    tracer = start('bpftrace', ROOT / 'examples/recovery.bt', stderr=subprocess.STDOUT)
    while 'Watching' not in (line := tracer.stdout.readline()):
        assert line, 'bpftrace did not start'
    arm(f'{traffic.client} psn +1,+7 round 1 drop')
    traffic.send(2)
    lines = [tracer.stdout.readline() for _ in range(2)]
    tracer.send_signal(signal.SIGINT)
    print('# ' + '# '.join(lines), end='')
    equal([re.search(r'drop, then (\w+) after \d+ us', line)[1] for line in lines],
          ['sequence', 'timeout'])
