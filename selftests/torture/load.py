# SPDX-License-Identifier: GPL-2.0
"""These actors make traffic that checks its bytes, and things that go."""

import contextlib
import socket
import subprocess

from lib import machine, places
from lib.consumer import CLIENT, ERR, RESET, SERVER, Consumer
from lib.frames import SEND, ack, roce
from lib.machine import DEBUGFS, write
from lib.nvme import finish_fio, start_fio
from lib.shell import run
from lib.traffic import ProgramEnded, Traffic
from torture.control import aim, leased, set_profiles
from torture.rules import random_rule, standing_port

ETH_P_PAUSE = 0x8808
KERNEL_OPS = ('send', 'send-inline', 'write', 'write-unsignalled', 'read')


@contextlib.contextmanager
def _traffic(actor, **settings):
    """Yields None if a rule has kept it from starting."""
    chance = actor.chance
    try:
        # It must be able to give up.
        traffic = Traffic(ops='write,read,send,atomic,write_imm', size=chance.choice((64, 3000)),
                          depth=chance.choice((1, 4)), qps=chance.choice((1, 3)), timeout=16,
                          retry_cnt=6, rnr_retry=6, psn=chance.randrange(1 << 24),
                          stderr=subprocess.DEVNULL, **settings)
    except ProgramEnded:
        yield None
        return
    with traffic.process:
        yield traffic
        traffic.process.kill()


def user_traffic(actor):
    with _traffic(actor) as traffic:
        counted = 0
        for _ in range(actor.chance.randrange(5, 40) if traffic else 0):
            result = traffic.send(8, status=None)
            assert result['intact'], f'a wrong byte: {result}'
            completed = sum(qp['completed'] for qp in result['qps'])
            actor.did('messages', completed - counted)
            counted = completed
            if any(qp['status'] for qp in result['qps']):
                break
            actor.rest(3)


def steady_traffic(actor):
    """Packets follow each other closely while rules change, and until their QPs are destroyed."""
    with _traffic(actor) as traffic:
        for _ in range(3 if traffic else 0):
            with leased(actor, f'pid {traffic.process.pid} drop prob 0.1%', 1):
                traffic.begin()
            actor.rest(1)
            result = traffic.finish(status=None)
            assert result['intact'], f'a wrong byte: {result}'
            actor.did('bursts in plain loads', actor.shared.plain)
            if any(qp['status'] for qp in result['qps']):
                return
            actor.rest(6)
        if traffic:
            traffic.begin()
            actor.rest(0.5)


def paused_traffic(actor):
    """Ports with PFC pause a connection, while its links gain and lose their profiles."""
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK) as sniffer, \
            _traffic(actor) as traffic:
        sniffer.bind(('veth0', ETH_P_PAUSE))
        for _ in range(4 if traffic else 0):
            with places.namespace(), actor.trying():
                write(DEBUGFS / 'rules', f'add {standing_port(actor.chance)}')
            traffic.begin(8)
            if actor.chance.random() < 0.3:
                set_profiles(actor)
            result = traffic.finish(status=None)
            assert result['intact'], f'a wrong byte: {result}'
            with contextlib.suppress(BlockingIOError):
                while sniffer.recv(64):
                    actor.did('pause frames')
            actor.rest(3)


def nvme_traffic(actor, fabric):
    """Slowly, and with few starts of fio: either would take all of an emulated CPU."""
    finish_fio(start_fio(fabric.disk, '--rate_iops=3', kib=512))
    actor.did('fio runs')


def _post_at_random(actor, consumer, kind):
    chance = actor.chance
    ops = KERNEL_OPS[:{'ud': 2, 'uc': 4}.get(kind)]
    for _ in range(6):
        with actor.trying():
            consumer.receive(2)
            consumer.post(*chance.choices(ops, k=2))
        actor.rest(1)
        # Each byte of a message is its number, and 0 stands for one that is not so.
        assert all(consumer.received()), f'a wrong byte: {consumer.received()}'
    actor.did('kernel messages', len(consumer.received()))
    if chance.random() < 0.3:
        consumer.modify(chance.choice((ERR, RESET)), chance.choice((CLIENT, SERVER)))


def _consume(actor, provider, kind):
    with contextlib.suppress(OSError), contextlib.closing(Consumer(provider, kind)) as consumer:
        _post_at_random(actor, consumer, kind)


def kernel_traffic(actor):
    _consume(actor, *actor.chance.choice((('rxe', 'rc'), ('rxe', 'rc srq'), ('rxe', 'uc'),
                                          ('rxe', 'ud'), ('looped', 'rc'), ('siw', 'rc'))))
    actor.rest(4)


def rare_faults(actor):
    for _ in range(2):
        aim(actor)
    _consume(actor, 'rxe', actor.chance.choice(('rc', 'rc', 'rc', 'rc srq', 'ud')))
    actor.rest(2)


def _arm_in(actor, namespace, netdev):
    for _ in range(2):
        with places.namespace(namespace), actor.trying():
            write(DEBUGFS / 'rules', f'add {random_rule(actor.chance, [netdev])}')


def namespaces(actor):
    """Frames of new connections pass a watched netdev, whose namespace then goes."""
    # ib_core fails it while an rxe device is there that has lost its netdev.
    if 'No such device' in run('ip', 'netns', 'add', 'doomed', status=None).stderr:
        return
    run('ip', '-n', 'doomed', '-batch', '-',
        input='link add near up type veth peer name far\nlink set far up\n')
    with places.namespace('doomed'), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as port:
        port.bind(('near', 0))
        for _ in range(4):
            _arm_in(actor, 'doomed', actor.chance.choice(('near', 'far')))
            qpn, psn = actor.chance.randrange(2, 6), actor.chance.randrange(1 << 23)
            for n in range(8):
                with actor.trying():
                    port.send(roce(0, SEND, qpn, psn + n))
                    port.send(ack(qpn, psn + n))
    run('ip', 'netns', 'delete', 'doomed')
    actor.did('namespaces')
    actor.rest(60)


def devices(actor, by_rule):
    """An rxe device comes, has traffic, and goes by itself, with its netdev, or by a rule."""
    machine.add_spare_netdev()
    # A rule may fail the verbs that make its QP1.
    if not run('rdma', 'link', 'add', 'rxe2', 'type', 'rxe', 'netdev', 'spare0',
               status=None).returncode:
        machine.gid_index('rxe2', netdev='spare0')
        with _traffic(actor, client='rxe2', gid=0) as traffic:
            if traffic:
                traffic.begin()
                actor.rest(1)
        if by_rule and actor.chance.random() < 0.3:
            # The rule adds the device again, which races with the removal of the netdev.
            with leased(actor, 'link rxe2 event DEVICE_REMOVAL', 3), actor.trying(failing=0):
                actor.rest(0.5)
                actor.shared.record(machine.rules())
        elif actor.chance.random() < 0.5:
            run('rdma', 'link', 'delete', 'rxe2')
    run('ip', 'link', 'delete', 'spare0')
    machine.wait_for_spare_to_go()
    actor.did('devices')
    actor.rest(60)
