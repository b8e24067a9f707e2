# SPDX-License-Identifier: GPL-2.0
"""
Each test gives a program one fault twice: at the wire, where rxe itself produces the error, and at
verbs. The program must see the same both times, apart from the differences that
Documentation/programs.md justifies.
"""

import re
import subprocess
from dataclasses import dataclass, replace

from lib import compare, compare_ulp, machine, mpi
from lib.compare import FAULTS, Application, Fault, lines, start_group
from lib.compare_ulp import Nfs, Nvme
from lib.ktap import contains, equal, test, wait_until, witness
from lib.machine import disarmed
from lib.shell import PROGRAMS, ROOT, rdmafault, run

SERVER_IP = '192.0.2.2'
# UCX posts both SENDs of such a message before it polls, so the second can meet a failed QP.
TWO_SENDS = 12000
STATUS_TEXT = {10: 'remote access error', 12: 'transport retry counter exceeded',
               13: 'RNR retry counter exceeded'}


@dataclass(frozen=True)
class Difference:
    """
    The manual has a heading with this title, and names the source's file and function below it.
    Exactly these aspects differ. Each maps to a text that is more frequent at verbs.
    """
    title: str
    source: tuple
    at_verbs: dict


def check(observe, status, says, difference=None):
    """The witness looks at each run by itself, because two runs without a fault are equal too."""
    machine.need_egress_hook()
    wire, verbs = views = observe('wire'), observe('verbs')
    with witness():
        for view in views:
            completions = [view[aspect] for aspect in view if aspect.endswith('completions')]
            contains(str(completions), f'status {status} ')
        contains('\n'.join(wire['message']), says)
    justified = difference.at_verbs if difference else {}
    differing = {aspect for aspect in {*wire, *verbs} if wire.get(aspect) != verbs.get(aspect)}
    assert differing == set(justified), 'the planes do not differ as the manual says:' + ''.join(
        f'\n{aspect}\n  wire:  {wire.get(aspect)}\n  verbs: {verbs.get(aspect)}'
        for aspect in sorted(differing ^ set(justified)))
    for aspect, part in justified.items():
        assert str(verbs.get(aspect)).count(part) > str(wire.get(aspect)).count(part), \
            f'{aspect} does not gain {part!r} at verbs: {verbs.get(aspect)}'


def check_application(application, fault, says, difference=None):
    check(lambda plane: compare.observe(application, fault, plane), fault.status, says, difference)


def read_collective(output):
    """
    Completions are compared one by one, with their wr_id. A device may mix a QP's two queues in any
    order, so the receiver's completions with wr_id 0, which both its queues use, are sorted. The
    observer still compares the order of their statuses.
    """
    view = {'message': re.findall(r'.*completion with.*|^collective.*', output, re.M)}
    for rank, aspect, text in re.findall(r'^(\w+): (\w+): (.*)', output, re.M):
        view.setdefault(f'{rank} {aspect}', []).append(text)
    view.get('receiver completion', []).sort(
        key=lambda text: text if text.startswith('wr_id 0') else '')
    return view


def collective_fails_at(nth, link, requests='opcode write', arguments=('drain',)):
    return Application((PROGRAMS / 'collective', *arguments), nth, link, requests, read_collective)


# The program sends four messages in each step, so these requests belong to its second step.
NOTICE = collective_fails_at(6, 'rxe0', 'opcode write len 0')
DATA = collective_fails_at(6, 'rxe0', 'opcode write len 512')
SIGNALLED_CTS = collective_fails_at(5, 'rxe1')
UNSIGNALLED_CTS = collective_fails_at(7, 'rxe1')
UNDRAINED_CTS = collective_fails_at(5, 'rxe1', arguments=())
# Here the unsignalled WRITE before the failing request is still in flight when that is posted. The
# module applies "set", and the test runs out of time if the library goes by the program's timeout.
SLOW_NOTICE = replace(collective_fails_at(5, 'rxe0', 'opcode write len 0', ('drain', 'timeout=24')),
                      module_rules=('link rxe1 dir rx opcode write at wire delay 20ms',))

# With these verbs rules, rxe produces the error at verbs too.
HELD_RECEIVE = replace(FAULTS['rnr'], verbs=('link rxe1 at verbs rnr hold 60s nth 6',))
WRONG_RKEY = replace(FAULTS['access'], verbs=('{nth} corrupt rkey',))
DEAD_PEER = Fault(12, dead_link='rxe0')

RESPONDER_FAILS = Difference(
    'A wrong rkey also fails the responder', ('rxe_resp.c', 'do_class_ac_error()'),
    {'receiver state': 'queried 6', 'receiver completion': 'status 5',
     'rxe1 completions': 'flushes'})
INBOUND_ARRIVES = Difference(
    'At verbs, a dead link still receives', ('rxe_resp.c', 'rxe_receiver()'),
    {'message': 'sender', 'sender memory': 'cts 5', 'sender completion': 'status 12',
     'sender state': 'queried 6', 'rxe0 state': 'queried 6', 'rxe0 completions': 'status 12',
     'receiver state': 'queried 3', 'receiver completion': 'status 0 opcode 1 ',
     'rxe1 state': 'None', 'rxe1 completions': 'None'})
CM_GETS_THROUGH = Difference(
    "Without the module, a dead link still carries the CM's messages",
    ('ucma.c', 'ucma_disconnect()'), {'message': 'DISCONNECT EVENT'})
DIFFERENCES = (RESPONDER_FAILS, INBOUND_ARRIVES, CM_GETS_THROUGH)


def collective_says(status):
    return f'completion with status {status} ({STATUS_TEXT[status]}), opcode 0, vendor_err 0'


def collective_cases(name, application, *faults):
    return {f'{name}-{fault}': (application, FAULTS[fault]) for fault in faults}


@test(fault=True, slow_on_debug=True, cases={
    **collective_cases('notice', NOTICE, *FAULTS),
    **collective_cases('cts', SIGNALLED_CTS, 'retry', 'access'),
    **collective_cases('slow', SLOW_NOTICE, 'access')})
@test(fault=True, full=True, cases={
    **collective_cases('data', DATA, 'retry', 'access'),
    **collective_cases('cts', SIGNALLED_CTS, 'down'),
    **collective_cases('unsignalled-cts', UNSIGNALLED_CTS, 'retry', 'access'),
    **collective_cases('undrained-cts', UNDRAINED_CTS, 'retry', 'access', 'down'),
    **collective_cases('slow', SLOW_NOTICE, 'retry', 'rnr', 'down'),
    'held-receive': (NOTICE, HELD_RECEIVE),
    'wrong-rkey': (DATA, WRONG_RKEY, RESPONDER_FAILS),
    'dead-peer': (SIGNALLED_CTS, DEAD_PEER, INBOUND_ARRIVES)})
def collective(application, fault, difference=None):
    check_application(application, fault, collective_says(fault.status), difference)


def server(*command, port=0):
    """Returns a start_peer() for a server that listens on the TCP port, or else with the CM."""
    def start_peer():
        process = start_group(*command, stdout=subprocess.DEVNULL)
        if port:
            machine.wait_for_listener(port)
        else:
            wait_until(lambda: 'LISTEN' in run('rdma', 'resource', 'show', 'cm_id', 'pid',
                                               process.pid).stdout, 'the server')
        return process
    return start_peer


def pair(*command, port, **more):
    return Application((*command, '-d', 'rxe0', SERVER_IP), 10,
                       start_peer=server(*command, '-d', 'rxe1', port=port), **more)


# The CM's last event comes from a timer, so rping may exit before it.
RPING = Application(('rping', '-c', '-a', SERVER_IP, '-I', '192.0.2.1', '-C', 10, '-V'), 5,
                    read_output=lines('^(?!.*TIMEWAIT_EXIT).+'),
                    start_peer=server('rping', '-s', '-a', SERVER_IP, '-C', 10))
RPING_SAYS = 'cq completion failed status {status}'
# perftest fills its queue before it first polls, so two requests always follow the failed tenth.
PERFTEST = ('-n', 40, '-s', 512, '-t', 12, '-Q', 1, '-F')
# Each entry has an application, what it prints, and its faults. filled() completes the message.
APPLICATIONS = {
    # Each message is one SEND, because the number of SENDs that set the job up varies. The pattern
    # leaves out the frames of the backtraces.
    'mpi': (Application(mpi.ring_test(50), 20, read_output=lines(r'^(?! ?\d+  /|\[ ?\d+\] ).+')),
            'send completion with error: {text}', FAULTS),
    'libfabric': (pair('fi_pingpong', '-p', 'verbs', '-e', 'msg', '-I', 20, '-S', 4096, port=47592),
                  'cq_readerr: {text}', FAULTS),
    'perftest': (pair('ib_send_bw', *PERFTEST, port=18515), 'Failed status {status}', FAULTS),
    # This one posts with ibv_wr_*(), which the observer cannot pause. A WRITE needs no receive.
    'perftest-batches': (pair('ib_write_bw', *PERFTEST, port=18515,
                              preload=('observer.so', 'disguise.so')),
                         'Failed status {status}', ('retry', 'access')),
    'rping': (RPING, RPING_SAYS, ('retry', 'rnr', 'access')),
    'rping-with-module': (replace(RPING, module_rules=()), RPING_SAYS, ('down',)),
    'qperf': (Application(('qperf', SERVER_IP, '-cm1', '-t', 20, '-to', 60, 'rc_lat'), 10,
                          start_peer=server('qperf', port=19765)),
              'rc_lat failed: {qperf}', FAULTS),
}
QPERF_TEXT = {10: 'Remote access failure', 12: 'Retries exceeded', 13: 'RNR retry exceeded'}


def filled(message, status):
    return message.format(status=status, text=STATUS_TEXT[status], qperf=QPERF_TEXT[status])


def cases_of(table):
    return {f'{name}-{kind}': (*entry, FAULTS[kind])
            for name, (*entry, kinds) in table.items() for kind in kinds}


@test(fault=True, full=True, cases={
    **cases_of(APPLICATIONS), 'rping-down': (RPING, RPING_SAYS, FAULTS['down'], CM_GETS_THROUGH)})
def application(program, message, fault, difference=None):
    check_application(program, fault, filled(message, fault.status), difference)


# Each entry has a ULP, the side and the requests that fail, its message, and the faults.
ULPS = {
    'nvme-client': (Nvme, 'client', 'opcode send', 'failed with status {text} ({status})', FAULTS),
    'nvme-server': (Nvme, 'server', 'opcode read', 'failed with status {text} ({status})',
                    ('retry', 'access')),
    'nfs-client': (Nfs, 'client', 'opcode send', '', FAULTS),
    'nfs-server': (Nfs, 'server', 'opcode read', '', ('retry', 'access')),
}


@test(fault=True, full=True, cases=cases_of(ULPS))
def ulp(which, side, requests, message, fault):
    compare_ulp.trace(which)
    check(lambda plane: compare_ulp.observe(which, side, requests, fault, plane), fault.status,
          filled(message, fault.status))


@test(fault=True, slow_on_debug=True)
def ucx_prints_its_own_retry_message():
    """UCX asserts that ibv_qp.state is still RTS, as it is after an error on rxe and on mlx5."""
    rule = disarmed('at verbs type rc status RETRY_EXC_ERR nth 90')
    done = rdmafault('run', '--rule', rule, '--', *mpi.ring_test(50, TWO_SENDS), status=None)
    output = done.stdout + done.stderr
    assert 'Assertion' not in output, output
    with witness():
        contains(output, f'send completion with error: {STATUS_TEXT[12]}')


@test()
def manual_has_the_messages_and_the_differences():
    manual = (ROOT / 'Documentation/programs.md').read_text()
    for *_, message, kinds in (*APPLICATIONS.values(), *ULPS.values()):
        for kind in kinds:
            assert filled(message, FAULTS[kind].status) in manual, (message, kind)
    listed = re.search(r'\n## Differences between the planes\n(.*?)\n## ', manual, re.S)[1]
    sections = dict(section.split('\n', 1) for section in listed.split('\n### ')[1:])
    equal(set(sections), {difference.title for difference in DIFFERENCES})
    for difference in DIFFERENCES:
        contains(sections[difference.title], *difference.source)
