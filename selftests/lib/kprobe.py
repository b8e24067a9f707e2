# SPDX-License-Identifier: GPL-2.0
"""The kernel itself counts how often one of its functions is called."""

from pathlib import Path

from lib import machine
from lib.ktap import Skip, defer
from lib.needs import need, need_lab
from lib.shell import run

TRACING = Path('/sys/kernel/tracing')


class Calls:
    """This counts the calls of a function in the kernel."""

    def __init__(self, function):
        need('tracefs')
        need_lab('it counts the calls of the whole machine')
        if not (TRACING / 'kprobe_events').exists():
            raise Skip('this kernel has no kprobes')
        self._name = f'rf_{function}'
        self._define(f'p:{self._name} {function}')
        defer(self._define, f'-:{self._name}')
        machine.write(TRACING / f'events/kprobes/{self._name}/enable', 1)
        defer(machine.write, TRACING / f'events/kprobes/{self._name}/enable', 0)

    @staticmethod
    def _define(line):
        run('sh', '-c', f'echo {line} >> {TRACING}/kprobe_events')

    def _total(self):
        rows = map(str.split, (TRACING / 'kprobe_profile').read_text().splitlines())
        return next(int(hits) for name, hits, _ in rows if name == self._name)

    def during(self, function, *arguments):
        before = self._total()
        function(*arguments)
        return self._total() - before
