# SPDX-License-Identifier: GPL-2.0
"""
These helpers give one fault to a kernel ULP on either plane, and return a view of the run, as
lib/compare.py does for applications. The witnesses are the kernel's log, and kprobes on the ULP's
own handlers of completions and events.
"""

import contextlib
import itertools
import json
import mmap
import os
import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lib import ktap, machine, nfs, nvme
from lib.compare import LIMITS, without_noise
from lib.ktap import Skip, defer, wait_until
from lib.machine import arm, modprobe, write
from lib.needs import need_lab
from lib.shell import run
from lib.wc_status import FLUSHED

TRACING = Path('/sys/kernel/tracing')
INSTANCE = TRACING / 'instances/compare'
LINKS = {'client': 'rxe0', 'server': 'rxe1'}
# This is too large to travel inside a SEND, so the server fetches it with one RDMA READ. A larger
# block takes a chain of READs, and a ULP is not told the status of any but the last.
BLOCK = 8192
QUIET_SLEEPS = 30


class Nvme:
    handlers = {
        'client': ('nvme_rdma_send_done', 'nvme_rdma_recv_done', 'nvme_rdma_memreg_done',
                   'nvme_rdma_inv_rkey_done'),
        'server': ('nvmet_rdma_send_done', 'nvmet_rdma_recv_done', 'nvmet_rdma_read_data_done')}
    event_handlers = ('nvme_rdma_qp_event', 'nvmet_rdma_qp_event')
    message = r'^nvme.*(?:failed with status.*|error recovery|Successfully reconnected|timeout)'
    load = nvme.start_target

    @staticmethod
    def connect():
        defer(Nvme._drop_stale_connections)
        return nvme.Fabric().connect().disk

    @staticmethod
    def _drop_stale_connections():
        """The target keeps a connection whose disconnect was lost on a dead link."""
        link = nvme.start_target()
        subsystem = link.readlink()
        link.unlink()
        link.symlink_to(link.parent / subsystem)


class Nfs:
    handlers = {
        'client': ('rpcrdma_wc_send', 'rpcrdma_wc_receive', 'frwr_wc_fastreg', 'frwr_wc_localinv',
                   'frwr_wc_localinv_wake', 'frwr_wc_localinv_done'),
        'server': ('svc_rdma_wc_send', 'svc_rdma_wc_receive', 'svc_rdma_wc_read_done')}
    event_handlers = ('rpcrdma:qp_event_handler',)
    message = r'^(?:nfs|rpcrdma|svcrdma|RPC):.*'
    connect = nfs.mount

    @staticmethod
    def load():
        modprobe('rpcrdma')


def trace(ulp):
    """
    Probes the ULP until the test ends. Call this before the ULP connects, because QEMU may crash a
    guest that patches code while another CPU runs that code.
    """
    need_lab('kprobes belong to the whole machine')
    if '<argname>[->field' not in (TRACING / 'README').read_text():
        raise Skip("this kernel's kprobes cannot read a structure's fields by name")
    ulp.load()
    probes = dict.fromkeys(itertools.chain(*ulp.handlers.values()),
                           'qp=wc->qp->qp_num:u32 cq=$arg1 status=wc->status:u32 '
                           'vendor_err=wc->vendor_err:u32')
    # In struct ib_event, the type comes after two pointers.
    probes |= dict.fromkeys((*ulp.event_handlers, 'ib_dispatch_event'), 'event=+16($arg1):u32')
    defer(write, TRACING / 'kprobe_events', '-:compare/')
    for function, fields in probes.items():
        write(TRACING / 'kprobe_events',
              f'p:compare/{function.rpartition(":")[2]} {function} {fields}')
    INSTANCE.mkdir()
    defer(INSTANCE.rmdir)
    write(INSTANCE / 'trace_clock', 'global')
    write(INSTANCE / 'events/compare/enable', 1)


def _calls():
    """Returns the handler and the fields of each call since the trace was cleared."""
    return [(handler, {name: int(value, 0) for name, value in re.findall(r'(\w+)=(\w+)', fields)})
            for handler, fields in re.findall(r': (\w+): \(.*?\) (.*)',
                                              (INSTANCE / 'trace').read_text())]


def _is_quiet():
    """Counts sleeps, not time, so that a stalled guest does not look quiet."""
    before = len(_calls())
    for _ in range(QUIET_SLEEPS):
        time.sleep(0.01)
    return len(_calls()) == before


def _qps(link):
    qps = json.loads(run('rdma', '-j', 'resource', 'show', 'qp', 'link', f'{link}/1').stdout)
    return sorted(qp['lqpn'] for qp in qps if qp['type'] == 'RC')


def _summary(errors):
    """A device flushes a QP's two queues in any order, so a run of flushes is a set."""
    words = []
    for flushed, calls in itertools.groupby(errors, lambda call: call[1]['status'] == FLUSHED):
        texts = [f'{handler} status {fields["status"]} vendor_err {fields["vendor_err"]}'
                 for handler, fields in calls]
        words += sorted(set(texts)) if flushed else texts
    return ', '.join(words)


def _view_of_trace(ulp, side, qp):
    """The flushes of the other QPs are left out. They come when the ULP disconnects those QPs."""
    events, others, cqs = [], [], defaultdict(list)
    for handler, fields in _calls():
        if 'event' in fields:
            events.append(f'{handler} {fields["event"]}')
        elif handler in ulp.handlers[side] and fields['qp'] == qp and fields['status']:
            cqs[fields['cq']].append((handler, fields))
        elif fields['status'] not in (0, FLUSHED):
            others.append((handler, fields))
    return {'completions': sorted(map(_summary, cqs.values())), 'events': events,
            'errors of other QPs': _summary(others)}


@contextlib.contextmanager
def _own_cleanups():
    """What is deferred in the block runs at the end of the block, not at the end of the test."""
    outer = ktap.cleanups.pop_all()
    try:
        with ktap.cleanups:
            yield
    finally:
        ktap.cleanups.push(outer)


def _write_under(rules, file, block):
    """Ends the rules at the first error, so that the ULP can reconnect. Returns the result."""
    arm(*rules)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(os.pwrite, file, block, 0)
        try:
            wait_until(lambda: writing.done() or any(call[1].get('status') for call in _calls()),
                       'an error, or the end of the write')
        finally:
            machine.flush()
    return repr(writing.exception() or writing.result())


def observe(ulp, side, requests, fault, plane):
    """The fault hits the first of the selected requests that the side sends for one write()."""
    link, block = LINKS[side], mmap.mmap(-1, BLOCK)
    arm(f'all {LIMITS}')
    with _own_cleanups():
        file = os.open(ulp.connect(), os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        defer(os.close, file)
        os.pwrite(file, block, 0)
        wait_until(_is_quiet, 'the ULP to be idle')
        # The newest QP carries the I/O. NVMe's other one is for the admin queue.
        qp = _qps(link)[-1]
        machine.check_kernel_log()
        (INSTANCE / 'trace').write_text('')

        result = _write_under(fault.rules(plane, link, f'lqpn {qp} {requests}', 1), file, block)
        wait_until(_is_quiet, 'the ULP to be idle again')
        return {**_view_of_trace(ulp, side, qp), 'result of write()': result,
                'reconnected': _qps(link)[-1] != qp,
                'message': re.findall(ulp.message, without_noise(machine.kernel_log()), re.M)}
