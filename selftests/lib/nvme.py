# SPDX-License-Identifier: GPL-2.0
"""This module runs NVMe-oF on one machine: nvmet-rdma exports a RAM disk to nvme-rdma."""

import contextlib
import functools
import os
import re
import subprocess
from pathlib import Path

from lib.ktap import defer, wait_until
from lib.machine import modprobe, override, write
from lib.needs import need, undo
from lib.shell import run, start

CONFIG = Path('/sys/kernel/config/nvmet')
PARAMETERS = Path('/sys/module/nvme_core/parameters')
NQN = 'nqn.2026-01.example:rdmafault'
DISK_KIB = 8192
KILL = 'add kill: owner nvme_rdma opcode send status RETRY_EXC_ERR times 1'


def _make(directory):
    directory.mkdir()
    undo.callback(directory.rmdir)
    return directory


@functools.cache
def start_target():
    """
    The target listens on every address until all tests have ended, because removing a port can
    upset lockdep (see Documentation/defects.md). Returns the port's link to the subsystem.
    """
    need('brd', 'nvmet')
    modprobe('nvmet_rdma', 'nvme_rdma')
    run('modprobe', 'brd', 'rd_nr=1', f'rd_size={DISK_KIB}')
    if not CONFIG.exists():
        run('mount', '-t', 'configfs', 'configfs', CONFIG.parent)
        undo.callback(run, 'umount', CONFIG.parent)
    subsystem = _make(CONFIG / 'subsystems' / NQN)
    namespace = _make(subsystem / 'namespaces/1')
    write(subsystem / 'attr_allow_any_host', 1)
    write(namespace / 'device_path', '/dev/ram0')
    write(namespace / 'enable', 1)
    port = _make(CONFIG / 'ports/1')
    for name, value in {'trtype': 'rdma', 'adrfam': 'ipv4', 'traddr': '0.0.0.0',
                        'trsvcid': 4420}.items():
        write(port / f'addr_{name}', value)
    link = port / 'subsystems' / NQN
    link.symlink_to(subsystem)
    undo.callback(link.unlink)
    return link


def parameter(name):
    """Returns the file of a parameter, which applies to every NVMe controller of the machine."""
    need('nvme parameters')
    return PARAMETERS / name


def _find_disk():
    """Goes by the NQN, because the machine may have NVMe disks that must never be written."""
    for pattern in 'nvme-subsystem/*/nvme*n1', 'nvme/*/nvme*n1':
        for path in Path('/sys/class').glob(pattern):
            with contextlib.suppress(OSError):
                disk = Path('/dev', path.name)
                if (path.parent / 'subsysnqn').read_text().strip() == NQN and disk.exists():
                    return disk
    return None


def fio_command(path, kib=512):
    """
    Returns a fio command that makes random writes of 4 and 16 KiB, and reads each back to check it.
    """
    return ('fio', '--name=verify', f'--filename={path}', '--direct=1', '--thread',
            '--ioengine=libaio', '--iodepth=8', '--rw=randwrite', '--bssplit=4k/50:16k/50',
            f'--size={kib}k', '--verify=crc32c', '--verify_fatal=1', '--randrepeat=0',
            '--verify_state_save=0', '--clocksource=clock_gettime', '--disk_util=0',
            # Otherwise a fio that is stopped in its first pass leaves its reads out of its report.
            '--unified_rw_reporting=1', '--fallocate=none')


def start_fio(path, *options, **size):
    return start(*fio_command(path, **size), *options, stderr=subprocess.STDOUT)


def _latencies_ms(output, which):
    return (float(value) * {'n': 1e-6, 'u': 1e-3, 'm': 1}[unit] * (1000 if k else 1)
            for unit, value, k in
            re.findall(rf' lat \((.)sec\):.*? {which}=([\d.]+)(k?)', output))


def least_latency_ms(output):
    return min(_latencies_ms(output, 'min'))


def worst_latency_ms(output):
    return max(_latencies_ms(output, 'max'))


def finish_fio(fio, status=0):
    """Returns fio's longest I/O in milliseconds. With status=None, any exit status is accepted."""
    output = fio.stdout.read()
    assert status in (fio.wait(), None), f'fio said {output}, and ended with {fio.returncode}'
    return worst_latency_ms(output)


class Fabric:
    """This is an NVMe host of the target. It is disconnected when the test ends."""

    def __init__(self, host='192.0.2.1', target='192.0.2.2', patient=False, reconnect_delay=1):
        """A patient host never gives up on a connection or an I/O."""
        start_target()
        self.options = (f'transport=rdma,traddr={target},host_traddr={host},trsvcid=4420,nqn={NQN},'
                        'nr_io_queues=1,queue_size=16,keep_alive_tmo=120,'
                        f'reconnect_delay={reconnect_delay}')
        if patient:
            self.options += ',ctrl_loss_tmo=-1'
            for name, value in {'max_retries': 255, 'admin_timeout': 15, 'io_timeout': 15}.items():
                override(parameter(name), value)
        self.controller = self.disk = None
        defer(self.disconnect)

    def connect(self):
        """Raises OSError if the kernel's connect fails. Returns self."""
        fd = os.open('/dev/nvme-fabrics', os.O_RDWR)
        try:
            os.write(fd, self.options.encode())
            instance = re.search(r'instance=(\d+)', os.read(fd, 256).decode())[1]
        finally:
            os.close(fd)
        self.controller = Path(f'/sys/class/nvme/nvme{instance}')
        self.disk = wait_until(_find_disk, 'the disk')
        return self

    def disconnect(self):
        if self.controller and self.controller.exists():
            write(self.controller / 'delete_controller', 1)
            wait_until(lambda: not _find_disk() and not (self.disk and self.disk.exists()),
                       'the disk to go')
        self.controller = None

    @contextlib.contextmanager
    def timeout(self, kind, seconds):
        path = parameter(f'{kind}_timeout')
        usual = path.read_text()
        write(path, seconds)
        try:
            yield
        finally:
            write(path, usual)

    def state(self):
        return (self.controller / 'state').read_text().strip()

    def writes(self):
        """
        Returns the writes completed on the path, because 6.1 counts none for the multipath disk.
        """
        return int(next(self.controller.glob('nvme*n1/stat')).read_text().split()[4])

    def _wait_for_writes(self, what):
        writes = self.writes()
        wait_until(lambda: self.writes() > writes + 8, what)

    def start_load(self):
        """Returns once fio is writing, so a fault from now on meets it and not the disk's scan."""
        fio = start_fio(self.disk, '--time_based', '--runtime=1h', '--verify_backlog=32')
        self._wait_for_writes('fio to begin')
        return fio

    def stop_load(self, fio):
        """Returns fio's longest I/O in milliseconds."""
        self._wait_for_writes('the I/O to go on')
        fio.terminate()
        return finish_fio(fio, status=None)

    def verify(self, **size):
        return finish_fio(start_fio(self.disk, **size))
