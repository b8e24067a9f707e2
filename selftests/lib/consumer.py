# SPDX-License-Identifier: GPL-2.0
"""
This module drives a consumer that has both ends of one connection. The consumer is modules/consumer
in the kernel, or programs/consumer under the library.
"""

import functools
import glob
import os
from collections import namedtuple

from lib import machine
from lib.ktap import SetupError, defer, equal, eventually
from lib.needs import need
from lib.shell import run

CLIENT, SERVER = 0, 1
UNKNOWN, RESET, RTS, SQE, ERR = -1, 0, 3, 5, 6
PORT_DOWN, PORT_ACTIVE = 1, 4
FIRST_RECEIVE = 33
SIW_ADDRESS = '198.51.100.1'
# Before this release of rdma-core, rxe ends a poll by itself when ibv_next_poll() finds nothing.
RELEASE_THAT_ENDS_POLLS = 59

Query = namedtuple('Query', 'qpn state written')


@functools.cache
def _make_interface():
    """siw gets a netdev of its own, because the CM chooses a device by its address."""
    run('modprobe', 'siw')
    run('ip', '-batch', '-', input='link add iwarp0 up type veth peer name iwarp1\n'
        f'link set iwarp1 up\naddress add {SIW_ADDRESS}/24 dev iwarp0\n')


@functools.cache
def _rxe_allows_end_poll():
    """The name of the library's file ends in the release, as in libibverbs.so.1.14.44.0."""
    files = [*glob.glob('/usr/lib*/libibverbs.so.1.*'), *glob.glob('/usr/lib/*/libibverbs.so.1.*')]
    return any(int(file.split('.')[-2]) >= RELEASE_THAT_ENDS_POLLS for file in files)


def addresses(provider):
    """Returns the client's and the server's address. 'siw' and 'looped' have both on one device."""
    if provider == 'siw' and not os.path.exists('/sys/class/infiniband/siw0'):
        _make_interface()
        run('rdma', 'link', 'add', 'siw0', 'type', 'siw', 'netdev', 'iwarp0')
        defer(run, 'rdma', 'link', 'delete', 'siw0')
    return {'rxe': ('192.0.2.1', '192.0.2.2'), 'looped': ('192.0.2.1',) * 2,
            'siw': (SIW_ADDRESS,) * 2}[provider]


class Consumer:
    """
    Each side numbers its sends from 1 and its receives from FIRST_RECEIVE. Message N is N in
    every byte. Ends on one device share a CQ. kind is rc, uc or ud, and srq gives the server one.
    With signal_all every send has a completion. With poll_on_event, the kernel consumer polls in
    its event handler. With split_cqs, receives have a CQ of their own, which is polled second.
    With callbacks, ib_core polls the kernel consumer's CQs and calls it for each completion.
    """

    OWNER = 'owner consumer'
    FEATURES = {'atomic': 'atomic'}

    def __init__(self, provider='rxe', kind='rc'):
        ends = addresses(provider)
        self._start()
        defer(self.close)
        try:
            self._command('open', *ends, kind)
        except OSError:
            self.close()
            raise
        self._completions, self._received, self._events = ([], []), [], ([], [])
        self._vendor_errors = {}, {}
        links = {'rxe': ('rxe0', 'rxe1'), 'looped': ('rxe0',) * 2, 'siw': ('siw0',) * 2}[provider]
        self.client, self.server = (
            f'{self.OWNER} link {links[side]} lqpn {self.query(side).qpn} at verbs'
            for side in (CLIENT, SERVER))

    def _start(self):
        need('consumer')
        self._fd = os.open('/sys/kernel/debug/consumer', os.O_RDWR)

    def close(self):
        if self._fd is not None:
            os.close(self._fd)
        self._fd = None

    def _command(self, *words):
        os.write(self._fd, ' '.join(map(str, words)).encode())
        return os.pread(self._fd, 4096, 0).decode()

    def post(self, *ops, side=CLIENT):
        """
        Posts one chain of receives, or of send, write, read, atomic, reg_mr and local_inv, each of
        which may end in -inline or -unsignalled. Returns None, or the errno and the index of
        bad_wr.
        There are also flush and atomic_write, and two kinds that a device refuses:
        atomic-misaligned, and any request with -sges, which has too many SGEs.
        A request or receive with -id<N> has the wr_id N, and still uses up its own number.
        """
        machine.need_of_rxe(*(self.FEATURES.get(op.removesuffix('-unsignalled')) for op in ops))
        error, index = map(int, self._command('post', side, *ops).split())
        return (error, index) if error else None

    def receive(self, count):
        return self.post(*['recv'] * count, side=SERVER)

    def query(self, side=CLIENT):
        """
        In the result, "written" lists the messages that lie in this side's memory. The state is
        UNKNOWN if the driver has no query.
        """
        qpn, state, *written = map(int, self._command('query', side).split())
        return Query(qpn, state, written)

    def path_mtu(self, side=CLIENT):
        """Returns the bytes that a query of the QP reports."""
        return int(self._command('path_mtu', side))

    def port_state(self, side=CLIENT):
        return int(self._command('port_state', side))

    def modify(self, state, side=CLIENT, cur_state=None):
        self._command('modify', side, state, *[cur_state] * (cur_state is not None))

    def arm_cq(self, side=CLIENT):
        """Asks for one notification from each of the side's CQs."""
        self._command('notify', side)

    def notified(self, side=CLIENT):
        """Returns the number of notifications so far. It neither waits nor polls the CQ."""
        return int(self._command('notified', side))

    def deregister(self):
        self._command('dereg', CLIENT)

    def destroy_ah(self):
        self._command('destroy_ah', CLIENT)

    def destroy_in_vain(self):
        """Asks to destroy a UD QP that the driver must keep. Returns the errno, or 0."""
        try:
            self._command('destroy_in_vain', CLIENT)
        except OSError as error:
            return error.errno
        return 0

    def elapsed(self, side=CLIENT):
        """
        Returns the nanoseconds of the side's last post or poll. Only the kernel consumer has this.
        """
        return int(self._command('elapsed', side))

    def drain(self, side=CLIENT):
        """Needs callbacks. Returns the completions that came before ib_drain_qp() returned."""
        self._record(self._command('drain', side))
        return list(self._completions[side])

    def poll_once(self):
        """Returns whether the poll found a completion or an event."""
        return self._record(self._command('poll', CLIENT))

    def _record(self, reply):
        lines = reply.splitlines()
        for kind, side, *values in map(str.split, lines):
            if kind == 'event':
                self._events[int(side)].append(int(values[0]))
                continue
            number, status, message, vendor_err = map(int, values)
            self._completions[int(side)].append((number, status))
            self._vendor_errors[int(side)].setdefault(number, vendor_err)
            if message >= 0:
                self._received.append(message)
        return bool(lines)

    def _poll(self):
        while self.poll_once():
            pass

    def _at_least(self, count, items, what):
        eventually(lambda: self._poll() or len(items) >= count, f'{count} {what}: {items}', 30)
        return items

    def completions(self, count=0, side=CLIENT):
        """Waits for that many completions, and returns all so far as (number, status)."""
        return self._at_least(count, self._completions[side], 'completions')

    def vendor_errors(self, side=CLIENT):
        """Maps the number of each request that has completed to its first vendor_err."""
        self._poll()
        return self._vendor_errors[side]

    def received(self, count=0):
        """Returns the messages in the order in which their receives completed."""
        return self._at_least(count, self._received, 'messages')

    def events(self, count=0, side=CLIENT):
        return self._at_least(count, self._events[side], 'events')


class Program(Consumer):
    """
    This is the same consumer in a process, which start() returns. With 'extended' in kind, it posts
    with ibv_wr_*() and polls an extended CQ. Its reg_mr binds a memory window. With
    'ends_polls', it calls ibv_end_poll() even after ibv_next_poll() has failed, as the man page
    says. That is the default unless rxe is too old to allow it. With 'direct', it creates its QPs
    and CQs with mlx5dv_*(), which 'by_handle' makes it find through dlopen() as NCCL does.
    """

    OWNER = 'comm consumer'
    FEATURES = {'atomic': 'atomic', 'reg_mr': 'window', 'local_inv': 'window'}
    status = 0

    def __init__(self, start, provider='rxe', kind='rc'):
        machine.need_of_rxe(*kind.replace('direct', 'extended').split())
        self.process = start()
        super().__init__(provider, kind + ' ends_polls' * _rxe_allows_end_poll())

    def own_state(self, side=CLIENT):
        """Returns ibv_qp.state, and makes no query, which would update it."""
        return int(self._command('own_state', side))

    def build(self, *ops, side=CLIENT):
        """Adds requests to a batch, which it starts if need be. The batch stays open."""
        self._command('build', side, *ops)

    def complete(self, side=CLIENT):
        self._command('complete', side)

    def abort(self, side=CLIENT):
        self._command('abort', side)

    def register(self, way, probe=False):
        """Returns the errno of a registration, or 0. programs/consumer_direct.c has the ways."""
        try:
            self._command('register', CLIENT, way, *['probe'] * probe)
        except OSError as error:
            return error.errno
        return 0

    def _start(self):
        pass

    def close(self):
        self.process.stdin.close()
        equal(self.process.wait(), self.status, "the consumer's status")

    def begin(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def finish(self):
        reply = ''
        while not (line := self.process.stdout.readline()).startswith('='):
            if not line:
                raise SetupError(f'the consumer ended with {self.process.wait()}')
            # The rxe provider of rdma-core 33 prints this to the standard output.
            reply += line * (line != 'validate send failed\n')
        if error := int(line[1:]):
            raise OSError(error, os.strerror(error))
        return reply.strip()

    def _command(self, *words):
        self.begin(*words)
        return self.finish()

    command = _command
