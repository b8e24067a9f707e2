# SPDX-License-Identifier: GPL-2.0
"""
Each entry that has a "without wire" section must show its symptom in perftest, with no module, and
with the module on a link whose packets it cannot see. The faults last about a second, which a
stall of the emulated CPU does not reach.
"""

import re

from lib.catalogue import HiddenLink, NoModule
from lib.ktap import contains, equal, test, witness
from lib.shell import rdmafault_json
from lib.traffic import ACK_TIMEOUT, ACK_TIMEOUT_MS

ENTRIES = {}
STALL = {'effect': 'stall', 'stall': '900ms'}


def entry(function):
    ENTRIES[function.__name__.replace('_', '-')] = function
    return function


def round_trips(host, name, count, *options, **arguments):
    """Returns the time of each in ms. ib_send_lat prints half of it, in microseconds."""
    output = host.perftest(name, 'ib_send_lat', '-U', '-s', 64, '-n', count, '-u',
                           ACK_TIMEOUT, *options, **arguments)
    times = [float(half) / 500 for half in re.findall(r'^\d+, ([\d.e+]+)$', output, re.M)]
    equal(len(times), count - 1, output)
    return times


def slow(times, ms):
    """Returns the numbers of the round trips that took at least nearly this long."""
    return [number for number, time in enumerate(times, 1) if time >= ms * 0.9]


def write(host, name, *options, effect='completions.RETRY_EXC_ERR', **arguments):
    return host.perftest(name, 'ib_write_bw', '-s', 64, '-t', 8, '-Q', 1, *options, effect=effect,
                         **arguments)


@entry
def ack_timeout_spikes(host, name):
    times = round_trips(host, name, 50, every=20, **STALL)
    with witness():
        equal(slow(times, ACK_TIMEOUT_MS), [20, 40])


@entry
def sequence_errors(host, name):
    client = host.serve('ib_write_bw', '-s', 1024, '-t', 8, '--run_infinitely', '-D', 1)
    # Each report takes at least a second, and the client ends when nobody reads them.
    output = host.play(name, 'sh', '-c', 'stdbuf -oL "$@" | grep -m 14 "^ *1024"', '-', *client,
                       effect='throughput', first='6s', second='7s', third='8s', left='40%')
    rates = [float(rate) for rate in re.findall(r'^ +1024 +\d+ +[\d.]+ +([\d.]+)', output, re.M)]
    with witness():
        assert max(rates[-3:]) < max(rates) / 5, rates


@entry
def rnr_bursts(host, name):
    times = round_trips(host, name, 50, every=20, wait='1s', **STALL)
    with witness():
        equal(slow(times, 1000), [20, 40])


@entry
def dirty_link(host, name):
    times = round_trips(host, name, 40, errors='10%', aim=('--seed', 1, '--host', 'a'), **STALL)
    with witness():
        assert 0 < len(slow(times, ACK_TIMEOUT_MS)) < 20, times


@entry
def pfc_storm(host, name):
    times = round_trips(host, name, 12, pause='1s', period='10m', **STALL)
    with witness():
        equal(len(slow(times, 1000)), 11)


@entry
def pfc_deadlock(host, name):
    times = round_trips(host, name, 30, after=10, watchdog='1s', **STALL)
    with witness():
        equal(slow(times, 1000), [11])


@entry
def flapping_link(host, name):
    """The first outage lasts until the client has started, and later ones do not come in time."""
    times = round_trips(host, name, 10, period='1m', down='10%', **STALL)
    with witness():
        equal(slow(times, ACK_TIMEOUT_MS), [1])


@entry
def dead_after_connect(host, name):
    output = write(host, name, '-n', 100)
    with witness():
        contains(output, 'Failed status 12', 'ccnt=0')


@entry
def dead_mid_run(host, name):
    output = write(host, name, '-n', 200, after=50)
    with witness():
        contains(output, 'Failed status 12', 'ccnt=50')


@entry
def one_path_dead(host, name):
    """perftest stops at its first error, so the other QPs' work shows in its total."""
    output = write(host, name, '-n', 100, '-q', 4, '-u', 17, after=20)
    with witness():
        contains(output, 'Failed status 12', 'ccnt=320')


@entry
def rnr_stall(host, name):
    times = round_trips(host, name, 20, effect='fired')
    with witness():
        contains(slow(times, 655), 11)


@entry
def rnr_first_send(host, name):
    output = host.perftest(name, 'ib_send_bw', '-s', 64, '-n', 100, effect='completions')
    with witness():
        contains(output, 'Failed status 13', 'ccnt=0')


@test(fault=True, slow_on_debug=True)
def entry_needs_neither_module_nor_root():
    dead_after_connect(NoModule(), 'dead-after-connect')


@test(fault=True, full=True, cases={
    f'{name},{where}': (name, host) for name in ENTRIES
    for where, host in (('no module', NoModule), ('hidden link', HiddenLink))})
def entry_shows_its_symptom(name, host):
    ENTRIES[name](host(), name)


@test(full=True)
def every_section_is_tested():
    equal([listed['scenario'] for listed in rdmafault_json('scenario', 'list')
           if listed['has_without_wire']], list(ENTRIES))
