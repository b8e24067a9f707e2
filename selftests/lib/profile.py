# SPDX-License-Identifier: GPL-2.0
"""This module samples where the guest's first CPU spends its time in the module."""

import bisect
import contextlib
import ctypes
import mmap
import os
import re
import struct
from collections import Counter
from pathlib import Path

from lib.shell import run

SYS_PERF_EVENT_OPEN, TYPE_SOFTWARE, CPU_CLOCK, SAMPLE_IP, RECORD_SAMPLE = 298, 1, 0, 1, 9
EXCLUDE_IDLE = 1 << 7
DATA_HEAD_OFFSET = 1024
RING_BYTES = 4 << 20
# The period is a prime, so that the samples do not keep step with the traffic.
PERIOD_NS = 20011


def _addresses(records):
    at = 0
    while at < len(records):
        kind, _, size, address = struct.unpack_from('IHHQ', records, at)
        at += size
        if kind == RECORD_SAMPLE:
            yield address


def _functions():
    """
    Returns the module's functions in address order. Reading /proc/kallsyms would take minutes.
    """
    text = int(Path('/sys/module/rdmafault/sections/.text').read_text(), 16)
    table = run('objdump', '--syms', os.environ['RDMAFAULT_KO']).stdout
    return sorted((text + int(start, 16), int(size, 16), name) for start, size, name in
                  re.findall(r'^(\w+) .* F \.text\t(\w+) +(\S+)$', table, re.M))


@contextlib.contextmanager
def sampling():
    """Yields a dict that afterwards has the nanoseconds of each function."""
    functions = _functions()
    attr = struct.pack('IIQQQ8xQ80x', TYPE_SOFTWARE, 128, CPU_CLOCK, PERIOD_NS, SAMPLE_IP,
                       EXCLUDE_IDLE)
    fd = ctypes.CDLL(None).syscall(SYS_PERF_EVENT_OPEN, attr, -1, 0, -1, 0)
    assert fd >= 0, 'perf_event_open failed'
    times = Counter()
    with mmap.mmap(fd, mmap.PAGESIZE + RING_BYTES) as ring:
        os.close(fd)
        yield times
        head, = struct.unpack_from('Q', ring, DATA_HEAD_OFFSET)
        records = ring[mmap.PAGESIZE:mmap.PAGESIZE + head]
    for address in _addresses(records):
        start, size, name = functions[bisect.bisect(functions, (address + 1,)) - 1]
        times[name] += PERIOD_NS * (start <= address < start + size)
