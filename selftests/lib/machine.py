# SPDX-License-Identifier: GPL-2.0
"""These helpers read and write the module's files, rxe's own counters and the kernel's log."""

import contextlib
import functools
import os
import re
import time
from pathlib import Path

from lib.ktap import Skip, defer, forbid_in_witness, require, wait_until
from lib.needs import need
from lib.shell import ROOT, rdmafault, rdmafault_json, run

DEBUGFS = Path('/sys/kernel/debug/rdmafault')
FAILSLAB = Path('/sys/kernel/debug/failslab')
CLOCK_MONOTONIC_COARSE = 6
CAUSES = ('timeout', 'sequence', 'rnr', 'implied', 'unknown')
AT_EGRESS = re.compile(r'\b(dir tx|dir both|rnr|nak)\b')
AT_VERBS = re.compile(r'\b(at verbs|fail|stall|reject|status|qp_error|event|fatal|set|hold|'
                      r'corrupt [rl]key)\b')
# Each has the first kernel whose rxe has the feature, and what the earlier ones do.
RXE_FEATURES = {
    'atomic': ((5, 14), 'can panic when it answers an atomic'),
    'port of QP1': ((5, 11), 'has a QP1 that RDMA netlink lists on no port'),
    'dmabuf': ((5, 12), 'has no op for a dmabuf that a stand-in could fill in'),
    'window': ((5, 14), 'has no memory windows'),
    'extended': ((5, 14), 'has no extended QPs or CQs'),
    'access error': ((5, 14), 'does not answer a WRITE or READ that has a bad rkey'),
    'symmetric port': ((5, 17), 'sends from another UDP port in each direction'),
    'busy QP': ((5, 18), 'destroys a QP that is attached to a multicast group'),
    'late post': ((6, 0), 'does not flush what a program posts in the error state'),
}
KMEMLEAK = Path('/sys/kernel/debug/kmemleak')
IS_DEBUG_KERNEL = os.path.exists(KMEMLEAK)
KERNEL_VERSION = tuple(map(int, re.findall(r'\d+', os.uname().release)[:2]))
TROUBLE = re.compile(re.search("kernel_trouble='(.*)'",
                               (ROOT / 'userspace/lab/common.sh').read_text())[1] +
                     '|rdmafault: .*refuses')

# --without-faults sets this, to show that each test of a fault fails without the fault.
faults_off = False
_log = []


@functools.cache
def _kmsg():
    return os.open('/dev/kmsg', os.O_RDONLY | os.O_NONBLOCK)


def kernel_log():
    """Returns what the kernel has logged during this test."""
    while True:
        try:
            record = os.read(_kmsg(), 8192).decode(errors='replace')
            _log.append(record.partition(';')[2].splitlines(keepends=True)[0])
        except BrokenPipeError:
            continue
        except BlockingIOError:
            return ''.join(_log)


def forget_kernel_log():
    log = kernel_log()
    _log.clear()
    return log


def check_kernel_log():
    log = forget_kernel_log()
    trouble = TROUBLE.search(log)
    assert not trouble, f'the kernel complained:\n{log[max(trouble.start() - 500, 0):][:8000]}'


def is_loaded():
    return DEBUGFS.exists()


def load(*parameters):
    run('insmod', os.environ['RDMAFAULT_KO'], *parameters)


def unload():
    """A running controller holds the module for a moment whenever it asks it something."""
    def is_gone():
        done = run('rmmod', 'rdmafault', status=None)
        require(not done.returncode or 'is in use' in done.stderr, done.stderr)
        return not done.returncode
    wait_until(is_gone, 'the module to be free', 10)


def modprobe(*names):
    need(*names)
    run('modprobe', '-a', *names)


def leaks():
    """
    Needs the debug kernel. kmemleak reports objects that are 5 s old and unchanged since a scan.
    """
    write(KMEMLEAK, 'scan')
    time.sleep(5)
    write(KMEMLEAK, 'scan')
    return KMEMLEAK.read_text().split('unreferenced object')[1:]


def unload_and_check_for_leaks():
    """Also checks that lockdep has not switched itself off."""
    unload()
    found = leaks()
    assert not found, f'kmemleak reports:{"".join(found)}'
    assert re.search(r'debug_locks: +1', Path('/proc/lockdep_stats').read_text())


def write(path, text):
    """Uses a single write(), so that an error is raised here."""
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, text if isinstance(text, bytes) else str(text).encode())
    finally:
        os.close(fd)


def override(path, value):
    """Changes a setting of the kernel until the test ends."""
    defer(write, path, Path(path).read_text())
    write(path, value)


def set_failslab(**settings):
    """Configures failslab until the test ends. Allocations that may sleep can fail too."""
    for name, value in {'ignore_gfp_wait': 'N', **settings}.items():
        override(FAILSLAB / name.replace('_', '-'), value)


@contextlib.contextmanager
def failing_allocation(nth):
    """
    Fails this thread's Nth allocation from now. Yields a function that counts the allocations.
    """
    with open('/proc/thread-self/fail-nth', 'r+b', buffering=0) as file:
        os.pwrite(file.fileno(), b'%d' % nth, 0)
        try:
            yield lambda: nth - int(os.pread(file.fileno(), 16, 0))
        finally:
            os.pwrite(file.fileno(), b'0', 0)


def reset():
    """Every test starts with the module loaded, no rules and no counts."""
    if not is_loaded():
        load()
    has_egress_hook()
    flush()
    write(DEBUGFS / 'qps', 'reset')


def flush():
    write(DEBUGFS / 'rules', 'flush')


def disarmed(rule):
    """Returns the rule unchanged, or with faults off, as a rule that starts in an hour."""
    return re.sub(r'\b(start|for) \w+', '', rule) + ' start 1h' if faults_off else rule


def status_of_fault(status):
    """Returns the exit status to expect of a program that a fault makes fail."""
    return 0 if faults_off else status


@functools.cache
def has_egress_hook():
    """RHEL 9 has the hook in spite of its version, so an older kernel's module is asked."""
    return KERNEL_VERSION >= (5, 16) or 'egress hook' not in rdmafault('link', 'show').stdout


def need_egress_hook():
    """Skips a test that needs the wire plane on rxe's links, or the frames that leave a netdev."""
    if not has_egress_hook():
        raise Skip('the kernel has no netfilter egress hook')


def rxe_has(feature):
    return KERNEL_VERSION >= RXE_FEATURES[feature][0]


def need_of_rxe(*features):
    """Skips a test that uses what this kernel's rxe lacks. Other words are ignored."""
    for feature in features:
        if feature in RXE_FEATURES and not rxe_has(feature):
            raise Skip(f"this kernel's rxe {RXE_FEATURES[feature][1]}")


def need_hooks_for(*rules):
    """Skips a test if this kernel would refuse one of its rules, or would move it to verbs."""
    for rule in rules:
        if AT_EGRESS.search(rule) if 'netdev' in rule else not AT_VERBS.search(rule):
            need_egress_hook()


def arm(*texts):
    """Adds the rules at one instant."""
    need_hooks_for(*texts)
    write(DEBUGFS / 'rules', ''.join(f'add {disarmed(text)}\n' for text in texts))


def rules():
    forbid_in_witness('The list of rules')
    pattern = r'id (\d+) plane (\w+) matched (\d+) fired (\d+)( expired)?(?: leased)? rule (.*)'
    return [{'id': int(m[1]), 'plane': m[2], 'matched': int(m[3]), 'fired': int(m[4]),
             'expired': bool(m[5]), 'rule': m[6]}
            for m in re.finditer(pattern, (DEBUGFS / 'rules').read_text())]


def fired():
    return sum(rule['fired'] for rule in rules())


def limit(name):
    forbid_in_witness('The use of a limit')
    found = re.search(rf'^{name} max (\d+) used (\d+) hits (\d+)',
                      (DEBUGFS / 'limits').read_text(), re.M)
    return dict(zip(('max', 'used', 'hits'), map(int, found.groups())))


def lower_limits(**limits):
    # The next test loads the module afresh, with its own limits and no hits.
    defer(unload)
    for name, value in limits.items():
        write(f'/sys/module/rdmafault/parameters/max_{name}', value)


def qps(*selectors):
    return rdmafault_json('stat', 'show', *selectors)


def causes(**counts):
    """Returns the value of "retransmits" when only these causes occurred."""
    return {cause: counts.get(cause, 0) for cause in CAUSES}


class RxeCounters:
    """counters['rcvd_rnr_err'] is the rise of a device's own counter since this object was made."""

    NAMES = ('completer_retry_err', 'out_of_seq_request', 'rcvd_rnr_err', 'send_rnr_err',
             'duplicate_request', 'retry_exceeded_err', 'retry_rnr_exceeded_err', 'sent_pkts',
             'rcvd_pkts')

    def __init__(self, device):
        self._folder = Path(f'/sys/class/infiniband/{device}/ports/1/hw_counters')
        write(self._folder / 'lifespan', 0)
        self._start = {name: self._read(name) for name in self.NAMES}

    def _read(self, name):
        return int((self._folder / name).read_text())

    def __getitem__(self, name):
        # Even with no lifespan, the kernel repeats its last reading until the next jiffy.
        tick = time.clock_gettime_ns(CLOCK_MONOTONIC_COARSE)
        while time.clock_gettime_ns(CLOCK_MONOTONIC_COARSE) == tick:
            time.sleep(0.001)
        return self._read(name) - self._start[name]


def gid_index(device, address=None, netdev=None):
    """Waits for a GID, given as the end of its text or by its netdev."""
    port = Path(f'/sys/class/infiniband/{device}/ports/1')

    def search():
        for index in range(8):
            with contextlib.suppress(OSError):
                if (port / f'gids/{index}').read_text().strip().endswith(address) if address else \
                        (port / f'gid_attrs/ndevs/{index}').read_text().strip() == netdev:
                    return [index]
        return None
    [index] = wait_until(search, f'a GID of {device}')
    if netdev:
        tentative = 'ip', '-6', 'address', 'show', 'dev', netdev, 'tentative'
        wait_until(lambda: not run(*tentative).stdout, f'the address of {netdev} to be usable')
    return index


def add_spare_netdev():
    """Adds a third netdev to the lab's bridge, spare0, for an rxe2 that can be taken away."""
    run('ip', 'link', 'add', 'spare0', 'up', 'type', 'veth', 'peer', 'name', 'port2', 'netns',
        'fabric')
    run('ip', '-n', 'fabric', 'link', 'set', 'port2', 'master', 'br0', 'up')


def wait_for_spare_to_go():
    wait_until(lambda: not Path('/sys/class/infiniband/rxe2').exists(), 'the device to go')


def has_listener(port):
    return any(re.search(rf':{port:04X} [0:]+ 0A', Path(table).read_text())
               for table in ('/proc/net/tcp', '/proc/net/tcp6'))


def wait_for_listener(port):
    """Waits for a TCP server, such as perftest's."""
    wait_until(lambda: has_listener(port), f'a listener on port {port}')


def wait_for_cm_listener(port):
    """Waits for a server that listens through the RDMA CM, such as rping's."""
    wait_until(lambda: f':{port}' in run('rdma', 'resource', 'show', 'cm_id').stdout,
               f'a CM listener on port {port}')
