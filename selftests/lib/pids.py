# SPDX-License-Identifier: GPL-2.0
"""Starting a process with the PID that an earlier one had."""

from pathlib import Path

from lib import machine
from lib.ktap import Skip, wait_until

LAST_PID = Path('/proc/sys/kernel/ns_last_pid')


def with_pid(pid, make, process_of=lambda made: made):
    """A kernel thread may take the number first, but does not keep it for long."""
    if not LAST_PID.exists():
        raise Skip('choosing a PID needs CONFIG_CHECKPOINT_RESTORE')
    for _ in range(20):
        wait_until(lambda: not Path(f'/proc/{pid}').exists(), f'PID {pid} to be free')
        machine.write(LAST_PID, pid - 1)
        made = make()
        if process_of(made).pid == pid:
            return made
    raise RuntimeError(f'PID {pid} was always taken')
