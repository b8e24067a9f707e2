# SPDX-License-Identifier: GPL-2.0
"""Actors that use the module: its rules, its listeners, and loading it."""

import contextlib
import struct
import time

from lib import genetlink, machine, places, syscalls
from lib.ktap import wait_until
from lib.machine import DEBUGFS, write
from torture.rules import random_profile, random_rule

RULES_KEPT = 6
PARAMETERS = ('', '', 'count_verbs=0', 'max_qps=8 max_bindings=8',
              'max_held_requests=2 max_held_packet_bytes=8192')


def _linger(actor, longest):
    """An open file keeps the module loaded."""
    actor.shared.unloading.wait(actor.chance.uniform(0, longest))


def _give_way(actor):
    while actor.shared.unloading.is_set():
        time.sleep(0.1)


def change_rules(actor):
    chance = actor.chance
    wait_until(lambda: machine.is_loaded() or actor.shared.over.is_set(), 'the module', 300)
    netdevs = chance.choice(((), (), (), places.PORTS))
    with places.namespace(), actor.trying():
        with open(DEBUGFS / chance.choice(('rules',) * 5 + ('lease',)), 'wb', buffering=0) as file:
            file.write(f'add {random_rule(chance, netdevs)}'.encode())
            actor.did('rules')
            if 'lease' in file.name:
                _linger(actor, 1)
    with actor.trying():
        if len(rules := machine.rules()) > RULES_KEPT:
            gone = chance.choice(rules)
            write(DEBUGFS / 'rules', chance.choice([f'del {gone["id"]}'] * 9 + ['flush']))
    actor.rest(0.6)


def set_profiles(actor):
    for link in 'rxe0', 'rxe1', 'rxe2':
        with actor.trying(failing=0.1):
            write(DEBUGFS / 'rules', f'link {link} profile {random_profile(actor.chance)}')


def read_and_reset(actor):
    with actor.trying():
        actor.did('QPs with a profile', (DEBUGFS / 'qps').read_bytes().count(b' profile '))
        actor.did('listings')
        if actor.chance.random() < 0.2:
            write(DEBUGFS / 'qps', 'reset')
    actor.rest(3)


def capture_and_stall(actor):
    _give_way(actor)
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
    actor.rest(pause * actor.chance.choice((0.1, 0.1, 0.1, 0.1, 3.6)))
    with contextlib.suppress(OSError):
        actor.did('faults', machine.fired())
    actor.shared.unloading.set()
    while True:
        try:
            syscalls.unload()
            break
        except BlockingIOError:
            time.sleep(0.05)
    actor.shared.unloading.clear()
    actor.did('unloads')
    # No allocation fails here: see teardown.loading_survives_each_failed_allocation.
    syscalls.load(actor.chance.choice(PARAMETERS))
    set_profiles(actor)
