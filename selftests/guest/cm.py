# SPDX-License-Identifier: GPL-2.0
"""
These tests cover faults in the RDMA CM, and stalls. The witnesses are NVMe-oF and NFS, tshark, and
the CM's own tracepoints.
"""

import errno
import os
import re
import threading
import time
from pathlib import Path

from lib import machine, nfs, nvme
from lib.consumer import Consumer
from lib.ktap import contains, defer, equal, eventually, test, wait_until, witness
from lib.machine import arm, kernel_log, write
from lib.needs import need, need_lab
from lib.nvme import Fabric
from lib.profiles import tshark
from lib.shell import rdmafault, run
from lib.sniffer import Sniffer

TRACING = Path('/sys/kernel/tracing/instances/rdmafault_cm')
HOST, TARGET = '192.0.2.1', '192.0.2.2'


class CmTrace:
    """This records the events that the CM gives to handlers, as the CM's tracepoint shows them."""

    def __init__(self):
        need('tracefs')
        nvme.start_target()
        TRACING.mkdir()
        defer(TRACING.rmdir)
        write(TRACING / 'events/rdma_cma/cm_event_handler/enable', 1)

    def events(self, source=r'\S+'):
        """Returns (name, status) of each event of the IDs that have this address."""
        return [(name, int(status)) for name, status in re.findall(
            rf'src={source}:\d+ .* (\w+) \(\d+/(-?\d+)\)', (TRACING / 'trace').read_text())]


def error_of(function):
    """Returns the name of the errno with which the function fails, or None."""
    try:
        function()
    except OSError as error:
        return errno.errorcode[error.errno]
    return None


def cm_ids():
    return run('rdma', 'resource', 'show', 'cm_id').stdout.count('\n')


def connect_fails_once(rule, error):
    """The failed connect must leave no ID behind, and the next one must work."""
    fabric = Fabric()
    before = cm_ids()
    arm(f'{rule} times 1')
    found = error_of(fabric.connect)
    with witness():
        equal(found, error)
    wait_until(lambda: cm_ids() == before, 'the IDs to go', 30)
    fabric.connect()
    equal([fabric.state(), machine.fired()], ['live', 1])


@test(fault=True)
def a_connection_request_is_rejected():
    connect_fails_once('owner nvme_rdma reject', 'ECONNRESET')
    contains(kernel_log(), 'Connect rejected: status 28 (consumer defined)')


@test(fault=True, full=True, cases={
    'create_id': ('owner nvme_rdma fail create_id', 'ENOMEM'),
    'resolve_addr': ('peer 192.0.2.2 fail resolve_addr errno ENETUNREACH', 'ENETUNREACH'),
    'resolve_route': ('link rxe0 fail resolve_route errno ENODEV', 'ENODEV'),
    'connect': ('owner nvme_rdma fail connect errno EINVAL', 'EINVAL')})
def a_call_fails(rule, error):
    connect_fails_once(rule, error)


@test(fault=True, full=True, cases={
    'ADDR_ERROR': ('ADDR_ERROR', []),
    'ROUTE_ERROR': ('ROUTE_ERROR', ['ADDR_RESOLVED']),
    'UNREACHABLE': ('UNREACHABLE', ['ADDR_RESOLVED', 'ROUTE_RESOLVED'])})
def an_error_replaces_the_answer(event, earlier):
    trace = CmTrace()
    connect_fails_once(f'owner nvme_rdma event {event}', 'ECONNRESET')
    equal(trace.events(HOST)[:len(earlier) + 2],
          [*((name, 0) for name in earlier), (event, -errno.ETIMEDOUT), ('ADDR_RESOLVED', 0)])
    # The target has seen only the second attempt, which has two queues.
    equal(trace.events(TARGET).count(('ESTABLISHED', 0)), 2)


@test(fault=True, full=True, cases={
    'reject': ('owner nvme_rdma reject reason 10', 8, 'status 10 (stale conn)'),
    'listener': ('owner nvmet_rdma peer 192.0.2.1 reject reason 3', 3, 'status 3 (no resources)'),
    'accept': ('owner nvmet_rdma fail accept', 28, 'rdma_accept failed (error code = -12)')})
def a_real_rej_crosses_the_wire(rule, reason_on_wire, logged):
    sniffer = Sniffer('veth0', '-s', 400)
    connect_fails_once(rule, 'ECONNRESET')
    contains(kernel_log(), logged)
    [[source, reason]] = tshark(sniffer.stop(), 'infiniband.cm.rej.reason', 'ip.src',
                                'infiniband.cm.rej.reason')
    equal([source, int(reason, 0)], [TARGET, reason_on_wire])


@test(fault=True, full=True, cases={'bound': (TARGET,), 'wildcard': ('0.0.0.0',)})
def listen_fails(address):
    """The CM's own listen on each device, for a wildcard address, must not be a match."""
    subsystem = nvme.start_target().resolve()
    port = nvme.CONFIG / 'ports/2'
    port.mkdir()
    defer(port.rmdir)
    for name, value in {'trtype': 'rdma', 'adrfam': 'ipv4', 'traddr': address,
                        'trsvcid': 4421}.items():
        write(port / f'addr_{name}', value)
    link = port / 'subsystems' / nvme.NQN
    defer(link.unlink, missing_ok=True)
    arm('owner nvmet_rdma fail listen errno EADDRINUSE times 1')
    found = error_of(lambda: link.symlink_to(subsystem))
    with witness():
        equal(found, 'EADDRINUSE')
    link.symlink_to(subsystem)
    equal(machine.rules()[0]['matched'], 2)


@test(fault=True, full=True, cases={
    'DISCONNECTED': ('owner nvme_rdma event DISCONNECTED nth 20', 'DISCONNECTED'),
    'DISCONNECTED at the target': ('owner nvmet_rdma event DISCONNECTED times 1', 'DISCONNECTED'),
    'ADDR_CHANGE': ('owner nvme_rdma event ADDR_CHANGE nth 20', 'ADDR_CHANGE'),
    'ADDR_CHANGE of a link': ('link rxe0 event ADDR_CHANGE', 'ADDR_CHANGE')})
def nvme_recovers_from(rule, event):
    """The connection is older than the module, and so than its hooks."""
    trace = CmTrace()
    machine.unload()
    fabric = Fabric(patient=True).connect()
    machine.load()
    arm(rule)
    fabric.verify()
    with witness():
        eventually(lambda: (event, 0) in trace.events(HOST), f'{event} at the host', 30)
        eventually(lambda: 'Successfully reconnected' in kernel_log(), 'the reconnect', 60)
    assert ('ADDR_CHANGE', 0) not in trace.events(TARGET)
    fabric.verify()


@test(fault=True, full=True, cases={
    event: (f'owner rpcrdma event {event} times 1',)
    for event in ('ADDR_ERROR', 'ROUTE_ERROR', 'UNREACHABLE')})
def nfs_tries_again_after(rule):
    """NFS calls the CM from a work item of its own, where NVMe-oF calls it from its handler."""
    trace = CmTrace()
    path = nfs.mount()
    arm(rule, 'link rxe0 owner rpcrdma event DISCONNECTED times 1')
    with witness():
        eventually(lambda: ('DISCONNECTED', 0) in trace.events(HOST), 'the disconnect', 30)
    data = os.urandom(65536)
    path.write_bytes(data)
    equal((nfs.EXPORT / path.name).read_bytes(), data)
    assert (rule.split()[3], -errno.ETIMEDOUT) in trace.events()


@test(fault=True, full=True)
def a_device_goes_and_comes_back():
    need_lab('it removes a device')

    def index():
        return re.findall(r'(\d+): rxe0:', run('rdma', 'dev').stdout)

    trace = CmTrace()
    fabric, before = Fabric().connect(), index()
    arm('owner nvme_rdma event DEVICE_REMOVAL nth 1')

    def is_new_after_a_read():
        run('dd', f'if={fabric.disk}', 'of=/dev/null', 'count=1', 'iflag=direct', status=None)
        return index() not in ([], before)

    with witness():
        eventually(is_new_after_a_read, 'a new rxe0', 60)
    assert not fabric.controller.exists() and ('DISCONNECTED', 0) in trace.events(TARGET)
    machine.gid_index('rxe0', 'c000:0201')
    fabric.connect().verify()


def seconds_taken(function):
    began = time.monotonic()
    function()
    return time.monotonic() - began


@test(fault=True, full=True, cases={verb: (verb,) for verb in (
    'create_id', 'resolve_addr', 'connect', 'accept', 'create_qp', 'modify_qp', 'alloc_mr')})
def a_verb_stalls(verb):
    fabric = Fabric()
    usual = seconds_taken(fabric.connect)
    fabric.disconnect()
    stall = 2 + 2 * round(usual)
    arm(f'owner {"nvmet_rdma" if verb == "accept" else "nvme_rdma"} stall {verb} {stall}s nth 1')
    taken = seconds_taken(fabric.connect)
    with witness():
        assert taken >= stall, taken
    equal(fabric.state(), 'live')


@test(full=True)
def an_address_change_reaches_a_listener_before_its_request():
    """The tests' ULP must not take the event for the request, as the torture test needs."""
    trace, errors = CmTrace(), []
    arm('owner consumer stall connect 1m')
    connecting = threading.Thread(target=lambda: errors.append(error_of(Consumer)))
    connecting.start()
    wait_until(machine.fired, 'the stall')
    arm('link rxe1 event ADDR_CHANGE')
    wait_until(lambda: ('ADDR_CHANGE', 0) in trace.events(TARGET), 'the event')
    machine.flush()
    connecting.join()
    equal(errors, ['ECONNREFUSED'])


@test(full=True, cases={'flush': (machine.flush,), 'unload': (machine.unload,)})
def a_stall_ends_with_its_rule(end):
    """The unload also meets live IDs, and a task that is inside a wrapper."""
    fabric = Fabric()
    arm('owner nvme_rdma stall connect 1m')
    connecting = threading.Thread(target=fabric.connect)
    connecting.start()
    wait_until(machine.fired, 'the stall')
    end()
    connecting.join(25)
    assert not connecting.is_alive()
    fabric.verify()


@test(full=True)
def an_atomic_call_never_stalls():
    """ib_cm creates the AH of a request under a spinlock."""
    where = 'owner ib_core caller nvme_rdma_cm_handler,nvme_rdma_route_resolved'
    arm(f'{where} stall create_ah 1s', f'{where} fail create_ah nth 99')
    Fabric().connect()
    equal([rule['matched'] for rule in machine.rules()], [0, 2])


@test(fault=True, full=True)
def arming_a_cq_fails():
    consumer = Consumer()
    arm('owner consumer fail req_notify_cq times 1')
    found = error_of(consumer.arm_cq)
    with witness():
        equal(found, 'EINVAL')
    consumer.post('write')
    wait_until(consumer.notified, 'the CQ, which is armed all the same, to raise its event', 30)


@test(fault=True, full=True, cases={'siw': ()})
def accept_fails_on_iwarp():
    arm('owner consumer fail accept times 1')
    found = error_of(lambda: Consumer('siw'))
    with witness():
        assert found
    Consumer('siw')
    for action in 'reject', 'event UNREACHABLE', 'event DISCONNECTED':
        contains(rdmafault('rule', 'add', f'link siw0 {action}', status=None).stderr, 'iWARP')


@test(full=True)
def applications_are_refused_with_the_reason():
    for rule, reason in (('reject', 'only kernel ULPs'), ('fail connect', 'only kernel ULPs'),
                         ('event DISCONNECTED', 'only kernel ULPs'),
                         ('event DEVICE_REMOVAL', 'cannot name a process'),
                         ('caller main fail create_qp', "'caller' names a function of a kernel")):
        done = rdmafault('rule', 'add', f'comm rping {rule}', status=None)
        assert done.returncode
        contains(done.stderr, reason)
    equal(machine.rules(), [])


@test(full=True)
def the_library_refuses_with_the_reason():
    machine.unload()
    for rule, reason in (('reject', 'only kernel ULPs'), ('fail listen', 'only kernel ULPs'),
                         ('event ADDR_CHANGE', 'come from the kernel'),
                         ('stall reg_mr 1s', 'inside the kernel'),
                         ('caller main fail create_qp', "'caller' names a function of a kernel")):
        done = rdmafault('run', '--rule', f'all {rule}', '--', 'true', status=None)
        assert done.returncode
        contains(done.stderr, reason)


@test(full=True)
def without_ftrace_the_rule_is_refused():
    need_lab('it switches ftrace off')
    machine.unload()
    machine.load()
    machine.override('/proc/sys/kernel/ftrace_enabled', 0)
    contains(rdmafault('rule', 'add', 'all reject', status=None).stderr,
             'cannot reach the RDMA CM', 'kernel.ftrace_enabled is 0')
    write('/proc/sys/kernel/ftrace_enabled', 1)
    rdmafault('rule', 'add', 'all reject')


@test(full=True)
def the_module_loads_without_the_cm():
    equal(run('modinfo', '-F', 'depends', os.environ['RDMAFAULT_KO']).stdout.count('_cm'), 0)
