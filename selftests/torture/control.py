# SPDX-License-Identifier: GPL-2.0
"""Actors that use the module: its rules, its listeners, and loading it."""

import contextlib
import socket
import struct
import time
from pathlib import Path

from lib import genetlink, machine, places, syscalls
from lib.ktap import wait_until
from lib.machine import DEBUGFS, write
from torture.rules import random_profile, random_rule, sure_rules
from torture.tables import NETLINK_REQUESTS, fault_of

RULES_KEPT = 6
PARAMETERS = ('', '', 'count_verbs=0', 'max_qps=8 max_bindings=8',
              'max_held_requests=2 max_held_packet_bytes=8192',
              'max_closed_qps=2 max_connection_ends=8 connection_idle_s=1 pfc_quantum_ns=2560')
FILES = (DEBUGFS / 'limits', DEBUGFS / 'objects', Path('/sys/module/rdmafault/parameters/profiles'))


def _linger(actor, longest):
    """An open file keeps the module loaded."""
    actor.shared.unloading.wait(actor.chance.uniform(0, longest))


def _give_way(actor):
    while actor.shared.unloading.is_set():
        time.sleep(0.1)


@contextlib.contextmanager
def leased(actor, rule, longest):
    """The rule lasts for the block and up to this many seconds more, unless it is refused."""
    with contextlib.ExitStack() as stack:
        with places.namespace(), actor.trying():
            lease = stack.enter_context(open(DEBUGFS / 'lease', 'wb', buffering=0))
            lease.write(f'add {rule}'.encode())
        yield
        _linger(actor, longest)


def aim(actor):
    """Of a few rules, adds the one whose fault has been rarest. Chance alone would miss some."""
    faults = actor.shared.faults()
    rules = actor.chance.sample(sure_rules(actor.chance), 8)
    with actor.trying(failing=0):
        write(DEBUGFS / 'rules', f'add {min(rules, key=lambda rule: faults[fault_of(rule)])}')


def change_rules(actor):
    chance = actor.chance
    wait_until(lambda: machine.is_loaded() or actor.shared.over.is_set(), 'the module', 300)
    netdevs = chance.choice(((), (), (), places.PORTS))
    with places.namespace(), actor.trying():
        with open(DEBUGFS / chance.choice(('rules',) * 5 + ('lease',)), 'wb', buffering=0) as file:
            lines = [f'add {random_rule(chance, netdevs)}']
            if chance.random() < 0.1:
                lines.append(f'{chance.choice(("watch", "unwatch"))} {chance.choice(places.PORTS)}')
            file.write('\n'.join(lines).encode())
            actor.did('rules')
            if 'lease' in file.name:
                _linger(actor, 1)
    with actor.trying():
        if len(rules := actor.shared.record(machine.rules())) > RULES_KEPT:
            gone = chance.choice(rules)
            write(DEBUGFS / 'rules', chance.choice([f'del {gone["id"]}'] * 9 + ['flush']))
    actor.rest(0.6)


def set_profiles(actor):
    for link in () if actor.shared.plain else ('rxe0', 'rxe1', 'rxe2'):
        with actor.trying(failing=0.1):
            write(DEBUGFS / 'rules', f'link {link} profile {random_profile(actor.chance)}')


def read_and_reset(actor):
    with actor.trying():
        actor.did('QPs with a profile', (DEBUGFS / 'qps').read_bytes().count(b' profile '))
        actor.did('listings')
        if actor.chance.random() < 0.2:
            write(DEBUGFS / 'qps', 'reset')
    actor.rest(3)


def query(actor):
    """Makes one of the requests of netlink, and reads one of the small files."""
    _give_way(actor)
    with actor.trying(), genetlink.connect() as sock:
        family, _ = genetlink.resolve(sock)
        genetlink.send(sock, family, actor.chance.choice(NETLINK_REQUESTS),
                       actor.chance.choice((0, *[genetlink.DUMP] * 4)))
        with contextlib.suppress(BlockingIOError):
            while sock.recv(1 << 16, socket.MSG_DONTWAIT):
                actor.did('netlink replies')
        actor.chance.choice(FILES).read_bytes()
    actor.rest(3)


def count_sites(actor):
    """While the file is open, every verb of a ULP walks its stack, which is slow."""
    _give_way(actor)
    with actor.trying(), open(DEBUGFS / 'sites', 'rb', buffering=0) as sites:
        _linger(actor, 3)
        actor.did('call sites', sites.read().count(b'\n'))
    actor.rest(60)


def capture_and_stall(actor):
    _give_way(actor)
    if not actor.shared.plain:
        with actor.trying(), open(DEBUGFS / 'capture', 'r+b', buffering=0) as capture:
            capture.write(struct.pack('II', 1 << 16, 128))
            actor.did('captures')
            _linger(actor, 2)
            capture.read(4096)
    actor.rest(4)


def listen_and_stall(actor):
    """Subscribes to events and starts a dump, and reads next to nothing of either."""
    _give_way(actor)
    with actor.trying(), genetlink.connect() as listener:
        family, group = genetlink.resolve(listener)
        genetlink.subscribe(listener, group)
        genetlink.send(listener, family, genetlink.QP_GET, genetlink.DUMP)
        actor.did('stalled listeners')
        _linger(actor, 10)
    actor.rest(1)


def reload(actor, pause):
    """Each load has its own limits. Most are brief, so that some last until rules pile up."""
    run = actor.shared
    actor.rest(pause * actor.chance.choice((0.1, 0.1, 0.1, 0.1, 3.6)))
    with contextlib.suppress(OSError):
        actor.did('faults', sum(rule['fired'] for rule in run.record(machine.rules())))
    run.unloading.set()
    while True:
        try:
            syscalls.unload()
            break
        except BlockingIOError:
            time.sleep(0.05)
    actor.did('unloads')
    actor.did('plain loads', run.plain)
    actor.did('plain ms' if run.plain else 'other ms',
              round(1000 * (time.monotonic() - run.loaded_at)))
    # Each kind of load gets half of the time.
    run.plain, run.loaded_at = run.done['plain ms'] < run.done['other ms'], time.monotonic()
    run.unloading.clear()
    # No allocation fails here: see teardown.loading_survives_each_failed_allocation.
    syscalls.load(actor.chance.choice(PARAMETERS))
    set_profiles(actor)
