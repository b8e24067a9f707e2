# SPDX-License-Identifier: GPL-2.0
"""A scenario uses the part that suits the link, says so, and is refused if none can act."""

import json
import time
from xml.etree import ElementTree

from lib import machine
from lib.catalogue import INCIDENTS, HiddenLink, Host, NoModule, add_hidden_link
from lib.consumer import SERVER, Consumer, addresses
from lib.ktap import contains, equal, test, wait_until, witness
from lib.lab import scratch
from lib.library import User
from lib.nvme import Fabric, fio_command, worst_latency_ms
from lib.playing import begin, outcome
from lib.scenario import failures, scenario_file
from lib.shell import rdmafault, rdmafault_json


def entries_for_any_link():
    """An incident names the links and ports of its own fabric."""
    return [entry for entry in rdmafault_json('scenario', 'list')
            if entry['scenario'] not in INCIDENTS]


def plan(*arguments, controller=rdmafault):
    done = controller('-j', 'scenario', 'run', 'pfc-storm', '--dry-run', *arguments, '--', 'true')
    found = json.loads(done.stdout)
    equal(found['without_wire'], 'at verbs delay' in found['rules'][0]['rule'])
    equal(found['without_wire'], found['plane'] == 'verbs')
    return f'{found["plane"]}: {found["plane_reason"]}\n{done.stderr}'


@test(slow_on_debug=True)
def plane_follows_the_link_and_the_user():
    if not machine.has_egress_hook():
        contains(plan(), 'verbs: on rxe', 'egress hook')
        return
    equal(plan(), 'wire: None\n')
    contains(plan('--plane', 'verbs'), 'verbs: --plane verbs was given')
    contains(plan(controller=User().rdmafault), 'verbs: only root')
    add_hidden_link()
    contains(plan('link', 'hidden'), 'verbs: on hidden/1, rxe loops')
    contains(plan(), 'wire: None', 'but on hidden/1', '--plane verbs')
    equal(plan('link', 'rxe0'), 'wire: None\n')


@test(full=True, cases={'no module': (NoModule, 2, 'the rdmafault module is not loaded'),
                        'hidden link': (HiddenLink, 1, 'on hidden/1, rxe loops')})
def entry_is_refused_if_it_needs_the_wire(host, status, reason):
    host = host()
    entries = [(entry['scenario'],) for entry in entries_for_any_link() if 'wire' in entry['needs']]
    equal(len(entries), 7)
    for call in *entries, ('pfc-storm', '--plane', 'wire'), ('incast', '--dry-run'):
        done = host.rdmafault('scenario', 'run', *call, 'link', host.client, '--', 'echo', 'ran',
                              status=status)
        contains(done.stderr, f'the wire plane, but {reason}', 'Soft-RoCE')
        equal(done.stdout, '')


@test(full=True, cases={'siw': (machine.reset, 1), 'siw, no module': (machine.unload, 2)})
def iwarp_takes_the_entries_that_need_no_ack_timeout(prepare, status):
    addresses('siw')
    prepare()
    for entry in entries_for_any_link():
        if 'module' in entry['needs']:
            continue
        refused = 'ib/roce' in entry['needs']
        done = rdmafault('scenario', 'run', entry['scenario'], 'link', 'siw0', '--', 'echo', 'ran',
                         status=status if refused else 3)
        equal(done.stdout, '' if refused else 'ran\n')
        assert not refused or 'it has no PSNs, ACK timeouts' in done.stderr, done.stderr


@test(fault=True, full=True)
def kernel_ulp_on_a_hidden_connection_gets_the_section():
    """The link has the wire plane, but rxe loops this connection back."""
    fabric, host = Fabric(target='192.0.2.1').connect(), Host()
    output = host.play('pfc-deadlock', *fio_command(fabric.disk), aim=('owner', 'nvme_rdma'),
                       effect='stall', after=40, watchdog='3s', stall='2500ms')
    with witness():
        assert worst_latency_ms(output) >= 3000, output
    contains(host.report['plane_reason'], 'its peer is on the same device')


@test(fault=True, full=True)
def held_unsignalled_send_of_a_kernel_ulp_is_a_stall():
    consumer = Consumer('looped')
    controller = begin(scenario_file('duration 5m', f'add {consumer.client} delay 3s',
                                     'expect stall < 2900ms', 'expect stall < 5s'), '--', 'cat')
    began = time.monotonic()
    consumer.post('write-unsignalled')
    wait_until(lambda: consumer.query(SERVER).written, 'the WRITE')
    with witness():
        assert time.monotonic() - began >= 3
    # The stall must end with the hold, although no completion follows.
    time.sleep(3)
    controller.stdin.close()
    equal(failures(outcome(controller, 3)), ['stall < 2900ms'])


@test(full=True)
def runs_on_different_planes_merge():
    folder = scratch()
    for plane in 'wire', 'verbs':
        Host().perftest('rnr-first-send', 'ib_send_bw', '-s', 64, '-n', 100, effect='failed_qps',
                        plane=plane, aim=('--plane', plane, '--host', f'on-{plane}', '--report',
                                          folder / plane))
    merged = rdmafault('scenario', 'report', folder / 'wire', folder / 'verbs', '--junit',
                       folder / 'xml').stdout
    contains(' '.join(merged.split()), 'on-wire rnr-first-send wire',
             'on-verbs rnr-first-send verbs', '2 of 2 runs passed')
    equal([found.get('value') for found in
           ElementTree.parse(folder / 'xml').iterfind('.//property[@name="plane"]')],
          ['wire', 'verbs'])
