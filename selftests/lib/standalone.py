# SPDX-License-Identifier: GPL-2.0
"""
This module prepares a machine that is not the lab for the tests in guest/, and restores it.

Soft-RoCE works only in the initial network namespace, so the two veths and their routing rules
must be there. All else that the tests mount or write is in a mount namespace of their own.
Nothing is changed until every check has passed. The first check is for a module that was built for
the running kernel, which keeps these tests off a machine that only builds for the lab.
"""

import contextlib
import ctypes
import importlib.util
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from lib import ktap, machine, needs
from lib.ktap import Skip
from lib.needs import undo
from lib.shell import CONTROLLER, PROGRAMS, ROOT, rdmafault_json, run
from lib.traffic import Traffic

TOPOLOGY = ROOT / 'userspace/lab/topology.sh'
HELPERS = ROOT / 'selftests/modules'
LOADED = Path('/sys/module/rdmafault')
CLONE_NEWNS = 0x20000
DECOMPRESSORS = {'.gz': 'gzip', '.xz': 'xz', '.zst': 'zstd'}

BASE_PROGRAMS = {'ip': 'iproute2', 'rdma': 'iproute2', 'modprobe': 'kmod', 'mount': 'mount',
                 'bash': 'bash'}
BASE_MODULES = ('veth', 'bridge', 'rdma_rxe', 'ib_uverbs', 'rdma_ucm')
# Only some tests need these. The programs are listed under their Debian packages.
MODULES = ('8021q', 'brd', 'nvme_rdma', 'nvmet_rdma', 'nfsd', 'nfsv4', 'rpcrdma', 'nf_tables')
PACKAGES = {
    'bpftrace': 'bpftrace', 'busybox-static': 'busybox', 'fio': 'fio',
    'ibverbs-utils': 'ibv_devinfo ibv_rc_pingpong ibv_srq_pingpong',
    'libfabric-bin': 'fi_pingpong', 'nftables': 'nft', 'openmpi-bin': 'mpirun',
    'perftest': 'ib_read_bw ib_read_lat ib_send_bw ib_write_bw', 'procps': 'pgrep',
    'prometheus': 'promtool', 'prometheus-node-exporter': 'prometheus-node-exporter',
    'qperf': 'qperf', 'rdmacm-utils': 'rping', 'tcpdump': 'tcpdump', 'tmux': 'tmux',
    'tshark': 'tshark', 'ucx-utils': 'ucx_info ucx_perftest',
    'util-linux': 'prlimit setpriv unshare'}
# A command that has one of these words imports the Python module.
PYTHON_MODULES = {'pyverbs': 'pyverbs', 'statuses': 'pyverbs', 'mpi4py': 'mpi4py'}

# The tests create and delete all of these, so none may exist beforehand.
NETDEVS = {'veth0', 'veth1', 'vlan0', 'vlan1', 'spare0', 'spare1', 'bound0', 'bound1', 'rig_a',
           'rig_b', 'in'}
NETWORKS = {'-4': ('192.0.2.0/24', '203.0.113.0/24'), '-6': ('2001:db8::/64',)}
ROUTING_TABLES = ('101', '102')
LAST_RULE_PRIORITY = 100
TCP_PORTS = {13337: 'ucx_perftest', 18515: 'perftest', 19765: 'qperf', 47592: 'fi_pingpong'}


def _skip_unless(condition, reason):
    if not condition:
        raise Skip(reason)


def _output(*command):
    return run(*command, status=None).stdout.strip()


def _is_for_this_kernel(module):
    return _output('modinfo', '-F', 'vermagic', module).split()[:1] == [os.uname().release]


def _loaded_modules():
    """Lists the newest first, so each module comes before those that it depends on."""
    return re.findall(r'^\w+', Path('/proc/modules').read_text(), re.M)


def _rdma_devices():
    return {path.name for path in Path('/sys/class/infiniband').glob('*')}


def _other_processes():
    return [path for path in Path('/proc').glob('[0-9]*') if int(path.name) != os.getpid()]


def _find_module():
    """Returns the contents of the module, which a package may have compressed."""
    _skip_unless(shutil.which('modinfo'), 'modinfo is not installed (Debian package kmod)')
    named = os.environ.get('RDMAFAULT_KO')
    paths = [named] if named else [ROOT / 'rdmafault.ko', _output('modinfo', '-n', 'rdmafault')]
    for path in map(Path, paths):
        if path.is_file() and _is_for_this_kernel(path.absolute()):
            if path.suffix not in DECOMPRESSORS:
                return path.read_bytes()
            return subprocess.check_output([DECOMPRESSORS[path.suffix], '-dc', path])
    raise Skip(f'there is no rdmafault module for Linux {os.uname().release}: build or install '
               'one, or name its file in RDMAFAULT_KO')


def _check_requirements():
    _skip_unless(os.geteuid() == 0, 'the tests must run as root')
    # Only the initial network namespace has this setting.
    _skip_unless(Path('/proc/sys/net/core/netdev_max_backlog').exists(),
                 'Soft-RoCE needs the initial network namespace')
    _skip_unless(Path('/proc/net/if_inet6').exists(), 'the kernel has no IPv6')
    for program, package in BASE_PROGRAMS.items():
        _skip_unless(shutil.which(program),
                     f'{program} is not installed (Debian package {package})')
    for name in BASE_MODULES:
        _skip_unless(_output('modinfo', '-n', name), f'the kernel has no {name} module')
    _skip_unless(CONTROLLER.exists(), 'the controller is neither built nor installed: run make')
    _skip_unless((PROGRAMS / 'traffic').exists(), 'the test programs are not built: run make')
    for path in ROOT, CONTROLLER:
        _skip_unless(not path.is_relative_to('/run') and not path.is_relative_to('/dev/shm'),
                     f'the tests mount over /run and /dev/shm, which would hide {path}')


def _lock():
    """The name of an abstract socket is free again when its process ends, however it ends."""
    lock = undo.enter_context(socket.socket(socket.AF_UNIX))
    try:
        lock.bind('\0rdmafault-selftests')
    except OSError:
        raise Skip('another run of these tests is in progress') from None


def _check_network_is_free():
    devices = ', '.join(sorted(_rdma_devices()))
    _skip_unless(not devices, f'the tests would inject faults into the RDMA devices that this '
                 f'machine has ({devices}): remove them, or run the tests in the lab')
    taken = ', '.join(sorted(NETDEVS & {name for _, name in socket.if_nameindex()}))
    _skip_unless(not taken, f'the tests need the names of these netdevs: {taken}')
    for family, networks in NETWORKS.items():
        for network in networks:
            routes = _output('ip', family, 'route', 'show', 'table', 'all', 'root', network)
            _skip_unless(not routes, f'the tests need the addresses of {network}, which are in use')
        for table in ROUTING_TABLES:
            _skip_unless(not _output('ip', family, 'route', 'show', 'table', table),
                         f'the tests need routing table {table}, which is in use')
        rules = json.loads(_output('ip', family, '-j', 'rule') or '[]')
        _skip_unless([rule for rule in rules if rule['priority'] <= LAST_RULE_PRIORITY or
                      rule.get('table') in ROUTING_TABLES] ==
                     [{'priority': 0, 'src': 'all', 'table': 'local'}],
                     f'the tests need the routing rules up to priority {LAST_RULE_PRIORITY}, '
                     f'and "ip {family} rule" does not show the defaults there')
    for port, program in TCP_PORTS.items():
        _skip_unless(not machine.has_listener(port), f'TCP port {port} of {program} is in use')


def _check_rdmafault_is_unused(module):
    for process in _other_processes():
        with contextlib.suppress(OSError):
            _skip_unless((process / 'comm').read_bytes() != b'rdmafault\n' and
                         b'/librdmafault.so' not in (process / 'maps').read_bytes(),
                         f'process {process.name} is using rdmafault')
    if not LOADED.exists():
        return
    _skip_unless(not machine.rules(), 'the rdmafault module is loaded and has rules')
    _skip_unless(not int((LOADED / 'refcnt').read_text()), 'the rdmafault module is in use')
    _skip_unless(not rdmafault_json('link', 'show'), 'the rdmafault module is watching a netdev')
    build_id = LOADED / 'notes/.note.gnu.build-id'
    _skip_unless(build_id.exists() and build_id.read_bytes() in module,
                 'the loaded rdmafault module is another build, which the tests could not load '
                 'again afterwards: unload it first')


def _enter_mount_namespace():
    libc = ctypes.CDLL(None, use_errno=True)
    _skip_unless(libc.unshare(CLONE_NEWNS) == 0,
                 f'cannot create a mount namespace: {os.strerror(ctypes.get_errno())}')
    undo.callback(_kill_leftover_processes)
    run('mount', '--no-mtab', '--make-rprivate', '/')
    for kind, path, options in (('tmpfs', '/run', 'mode=755'), ('tmpfs', '/dev/shm', 'mode=1777')):
        run('mount', '--no-mtab', '-t', kind, '-o', options, kind, path)
    for kind, path in (('debugfs', '/sys/kernel/debug'), ('tracefs', '/sys/kernel/tracing')):
        if not os.path.ismount(path):
            run('mount', '-t', kind, kind, path, status=None)
    _skip_unless(os.path.ismount('/sys/kernel/debug'), 'the kernel has no debugfs')


def _kill_leftover_processes():
    """Only the tests' own processes are in this mount namespace. Each may hold an rxe device."""
    ours = os.readlink('/proc/self/ns/mnt')
    for process in _other_processes():
        with contextlib.suppress(OSError):
            if os.readlink(process / 'ns/mnt') == ours:
                os.kill(int(process.name), signal.SIGKILL)


def _set_environment(module):
    """Gives the tests what the lab gives them. The kselftest runner preloads stdbuf's library."""
    for name in list(os.environ):
        if name.startswith(('RDMAFAULT_', '_STDBUF_', 'LD_PRELOAD')):
            del os.environ[name]
    for name, directory in {'TMPDIR': '/run/tmp', 'RDMAFAULT_OUT': '/run/out'}.items():
        os.mkdir(directory)
        os.chmod(directory, 0o1777)
        os.environ[name] = directory
    Path('/run/rdmafault.ko').write_bytes(module)
    os.environ.update(RDMAFAULT_KO='/run/rdmafault.ko', LC_ALL='C.UTF-8',
                      PATH=f'{CONTROLLER.parent}:{os.environ["PATH"]}')
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)


def _note_what_is_lacking():
    lacking, loaded = needs.lacking, _loaded_modules()
    for package, programs in PACKAGES.items():
        for program in programs.split():
            if not shutil.which(program):
                needs.lacking_programs[program] = \
                    f'{program} is not installed (Debian package {package})'
    for word, name in PYTHON_MODULES.items():
        if not importlib.util.find_spec(name):
            needs.lacking_programs[word] = f'the Python module {name} is not installed'
    for name in MODULES:
        if not _output('modinfo', '-n', name):
            lacking[name] = f'the kernel has no {name} module'
    # The tests configure these for themselves, and write to the RAM disk.
    for name in 'brd', 'nfsd', 'nvmet':
        if name in loaded or _output('modinfo', '-n', name) == '(builtin)':
            lacking[name] = f'{name} is already in the kernel, and may be in use'
    if any(Path('/sys/class/nvme').glob('*')):
        lacking['nvme parameters'] = "the test would change the timeouts of this machine's NVMe"
    if not Path('/sys/fs/cgroup/cgroup.controllers').exists():
        lacking['cgroup2'] = 'cgroup2 is not mounted on /sys/fs/cgroup'
    if not Path('/sys/kernel/tracing/instances').exists():
        lacking['tracefs'] = 'the kernel has no tracefs'
    if os.uname().machine != 'x86_64':
        lacking['x86_64'] = "the test knows only x86-64's system calls"


def _remove_modules_afterwards():
    """Removes only modules that the tests can have loaded, and that were not there before."""
    before = _loaded_modules()
    depends = _output('modinfo', '-F', 'depends', os.environ['RDMAFAULT_KO']).replace(',', ' ')
    # rxe may load the CRC's module through the crypto API.
    files = _output('modprobe', '--show-depends', '-a', 'crypto-crc32', *BASE_MODULES, *MODULES,
                    *depends.split())
    ours = {name.replace('-', '_') for name in re.findall(r'([\w-]+)\.ko', files)}
    ours |= {'consumer', 'bindable', 'standin'}

    def remove():
        for name in _loaded_modules():
            if name in ours and name not in before and run('rmmod', name, status=None).returncode:
                print(f'# The module {name} is in use, so it stays loaded.')
    undo.callback(remove)
    run('modprobe', '-a', *BASE_MODULES, *depends.split())


def _replace_loaded_module():
    """The tests start from a module with default parameters. "profiles" cannot be set."""
    parameters = [f'{path.name}={path.read_text().strip()}'
                  for path in LOADED.glob('parameters/*') if path.name != 'profiles']
    machine.unload()
    undo.callback(machine.load, *parameters)


def _load_helpers():
    for name in 'consumer', 'bindable', 'standin':
        path = HELPERS / f'{name}.ko'
        if name in _loaded_modules():
            needs.lacking[name] = f'another module named {name} is loaded'
        elif not _is_for_this_kernel(path) or run('insmod', path, status=None).returncode:
            needs.lacking[name] = (f'the helper module {name}.ko is not built for this kernel, or '
                                   'does not load: install the kernel headers and run make')


def _create_topology():
    undo.callback(run, TOPOLOGY, 'remove-pair')
    undo.callback(_kill_leftover_processes)
    run(TOPOLOGY, 'add-pair')
    for n in 0, 1:
        machine.gid_index(f'rxe{n}', f'0000:0000:000{n + 1}')
    try:
        with ktap.cleanups:
            Traffic(timeout=18, retry_cnt=6).send()
    except AssertionError as error:
        raise Skip(f'Soft-RoCE does not work here even without rdmafault ({error}): check that '
                   'ibverbs-providers is installed, and that no firewall drops UDP port 4791')


def _set_up():
    os.environ['PATH'] = f'{os.environ.get("PATH", os.defpath)}:/usr/sbin:/sbin'
    module = _find_module()
    _check_requirements()
    _lock()
    _check_network_is_free()
    _enter_mount_namespace()
    _check_rdmafault_is_unused(module)

    _set_environment(module)
    _note_what_is_lacking()
    machine.forget_kernel_log()
    if machine.is_loaded():
        _replace_loaded_module()
    _remove_modules_afterwards()
    _create_topology()
    _load_helpers()
    undo.callback(lambda: machine.is_loaded() and machine.unload())


def _before_each_test():
    strangers = _rdma_devices() - {'rxe0', 'rxe1'}
    if strangers:
        if machine.is_loaded():
            machine.unload()
        raise Skip(f'an RDMA device has appeared: {", ".join(sorted(strangers))}')
    machine.reset()


def _after_each_test():
    """A rule that stayed would hit the teardown of NVMe and NFS after the last test."""
    if machine.is_loaded():
        machine.flush()
    machine.check_kernel_log()


def _stop(number, _):
    """Later signals are dropped, so that they cannot interrupt the restoring of the machine."""
    for each in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(each, lambda *_: None)
    raise SystemExit(128 + number)


def run_tests(tests, invert):
    """Returns the exit status that kselftest expects."""
    needs.in_lab = False
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, _stop)
    with undo:
        try:
            _skip_unless(tests, 'no test matches')
            _set_up()
        except Skip as reason:
            return ktap.skip_all(reason)
        with ktap.cleanups:
            return ktap.run(tests, _before_each_test, _after_each_test, invert,
                            status_if_all_skip=ktap.SKIPPED)
