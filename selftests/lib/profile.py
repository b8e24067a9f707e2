# SPDX-License-Identifier: GPL-2.0
"""Where the first CPU of a guest spends its time in the module, by sampling."""

import bisect
import contextlib
import ctypes
import mmap
import os
import struct
from collections import Counter

from lib.shell import run

SYS_PERF_EVENT_OPEN, TYPE_SOFTWARE, CPU_CLOCK, SAMPLE_IP, RECORD_SAMPLE = 298, 1, 0, 1, 9
EXCLUDE_IDLE = 1 << 7
DATA_HEAD_OFFSET = 1024
RING_BYTES = 4 << 20
# A prime, so that it does not keep step with the traffic.
PERIOD_NS = 20011
LAST_FUNCTION_BYTES = 256


def _addresses(records):
    at = 0
    while at < len(records):
        kind, _, size, address = struct.unpack_from('IHHQ', records, at)
        at += size
        if kind == RECORD_SAMPLE:
            yield address


def _by_function(addresses):
    """Of those in the module."""
    symbols = sorted((int(line[:16], 16), line.split()[2]) for line in
                     run('grep', '-E', r' [tT] .*\[rdmafault]', '/proc/kallsyms').stdout.splitlines())
    starts = [start for start, _ in symbols]
    return Counter(symbols[bisect.bisect(starts, address) - 1][1] for address in addresses
                   if starts[0] <= address < starts[-1] + LAST_FUNCTION_BYTES)


@contextlib.contextmanager
def sampling():
    """Yields a dict that afterwards has the nanoseconds of each function."""
    attr = struct.pack('IIQQQ8xQ80x', TYPE_SOFTWARE, 128, CPU_CLOCK, PERIOD_NS, SAMPLE_IP,
                       EXCLUDE_IDLE)
    fd = ctypes.CDLL(None).syscall(SYS_PERF_EVENT_OPEN, attr, -1, 0, -1, 0)
    assert fd >= 0, 'perf_event_open failed'
    times = {}
    with mmap.mmap(fd, mmap.PAGESIZE + RING_BYTES) as ring:
        os.close(fd)
        yield times
        records = ring[mmap.PAGESIZE:][:struct.unpack_from('Q', ring, DATA_HEAD_OFFSET)[0]]
    for name, count in _by_function(_addresses(records)).items():
        times[name] = count * PERIOD_NS
