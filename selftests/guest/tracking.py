# SPDX-License-Identifier: GPL-2.0
"""These tests cover the table of QPs, and devices that come and go."""

import json
import shutil

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.machine import arm, causes
from lib.shell import PROGRAMS, rdmafault, rdmafault_json, run
from lib.traffic import Traffic


@test()
def table_agrees_with_the_rdma_tool():
    machine.need_egress_hook()
    traffic = [Traffic(qps=2), Traffic(type='uc'), Traffic(type='ud')]
    theirs = {(f'{qp["ifname"]}/1', qp['lqpn'], qp.get('rqpn') or None, qp['type'], qp['state'],
               qp.get('pid'), qp['comm'])
              for qp in json.loads(run('rdma', '-j', 'resource', 'show', 'qp').stdout)}
    ours = {(qp['link'], qp['lqpn'], qp['rqpn'], qp['type'], qp['state'], qp['pid'],
             qp['comm'] or qp['owner']) for qp in machine.qps()}
    equal(ours, theirs)
    client = traffic[0].stats()[0][0]
    equal([client[key] for key in ('local', 'peer', 'closed', 'owner', 'source', 'scope')],
          ['192.0.2.1', '192.0.2.2', False, None, 'wire', 'qp'])


@test(fault=True)
def qps_made_before_the_module_are_adopted():
    """There are more QPs than the module looks up in one batch."""
    machine.unload()
    traffic = Traffic(ops='send', size=4096, psn=0xfffff0, idle_qps=300)
    traffic.send(3)
    machine.load()
    equal(len(machine.qps('pid', traffic.process.pid)), 302)
    arm('comm traffic peer 192.0.2.2 psn +5 round 1 drop', 'comm traffic link rxe1 rnr nth 1')
    traffic.send(3)
    with witness():
        equal([traffic.responder['out_of_seq_request'], traffic.requester['rcvd_rnr_err']], [1, 1])
    equal(traffic.stats()[0][0]['retransmits'], causes(sequence=1, rnr=1))


@test()
def closed_qps_stay_until_reset():
    machine.need_egress_hook()
    traffic, survivor = Traffic(), Traffic()
    traffic.send(3)
    survivor.send(3)
    traffic.close()
    equal([(qp['closed'], qp['tx_packets'], qp['comm']) for qp in traffic.stats()[0]],
          [(True, 3, 'traffic')] * 2)
    highest = max(qp['id'] for qp in machine.qps())

    rdmafault('stat', 'reset')
    equal(machine.qps('pid', traffic.process.pid), [])
    equal(survivor.stats()[0][0]['tx_packets'], 0)
    assert Traffic().stats()[0][0]['id'] > highest


@test()
def looped_back_qps_are_not_counted_from_packets():
    machine.need_egress_hook()
    traffic = Traffic(server='rxe0')
    traffic.send(3)
    machine.unload()
    machine.load()
    client, fresh = traffic.stats()[0][0], Traffic(server='rxe0').stats()[0][0]
    equal(fresh['source'], 'driver')
    equal([client['source'], client['tx_bytes'], client['retransmits']['timeout']],
          ['driver', None, None])
    contains(client['reason'], 'loops')
    contains(rdmafault('rule', 'add', 'link rxe0 drop').stderr, 'cannot reach rxe0/1 lqpn',
             'only kernel ULPs')
    contains(rdmafault('rule', 'add', f'{traffic.client} at wire drop', status=1).stderr,
             'cannot fire on QP', 'loops')


@test()
def devices_come_are_renamed_and_go():
    machine.need_egress_hook()

    def links():
        return {link['link']: link for link in rdmafault_json('link', 'show')}
    run('ip', 'link', 'add', 'spare0', 'up', 'type', 'veth', 'peer', 'name', 'spare1')
    defer(run, 'ip', 'link', 'del', 'spare0', status=None)
    run('rdma', 'link', 'add', 'rxe2', 'type', 'rxe', 'netdev', 'spare0')
    equal([links()['rxe2/1'][key] for key in ('netdev', 'transport', 'source')],
          ['spare0', 'roce', 'wire'])
    arm('link rxe2 type gsi drop')
    equal(machine.limit('bindings')['used'], 1)

    run('rdma', 'dev', 'set', 'rxe2', 'name', 'renamed')
    equal(machine.limit('bindings')['used'], 0)
    run('ip', 'link', 'del', 'spare0')
    wait_until(lambda: set(links()) == {'rxe0/1', 'rxe1/1'}, 'the link to go')
    equal([(qp['type'], qp['closed']) for qp in machine.qps('link', 'renamed')], [('GSI', True)])


@test()
def link_whose_packets_are_unseen_says_why():
    machine.need_egress_hook()
    run('rdma', 'link', 'add', 'looped', 'type', 'rxe', 'netdev', 'lo')
    defer(run, 'rdma', 'link', 'del', 'looped')
    [link] = [link for link in rdmafault_json('link', 'show') if link['link'] == 'looped/1']
    equal([link['source'], link['actions']['wire']], ['driver', []])
    contains(rdmafault('link', 'show').stdout, link['reason'])

    for rule, reason in {'psn +3 drop': 'loopback', 'drop prob 1%': "add 'at verbs'",
                         'comm x delay 1ms': 'only kernel ULPs'}.items():
        contains(rdmafault('rule', 'add', 'link rxe0,looped', rule, status=1).stderr,
                 'cannot fire on looped/1', reason)
    equal(machine.rules(), [])
    equal(rdmafault_json('rule', 'add', 'link looped drop')['plane'], 'verbs')
    contains(rdmafault('rule', 'add', 'all drop prob 1%').stderr, 'cannot fire on looped/1')


@test()
def names_stay_text():
    name = b'/run/"\\\n\x1b[1m<\xc3\xa9\xff'
    shutil.copy(PROGRAMS / 'traffic', name)
    traffic = Traffic(program=name.decode(errors='surrogateescape'))
    equal(traffic.stats()[0][0]['comm'], '"\\\n\x1b[1m<é\ufffd')
    escaped = r'\x22\x5c\x0a\x1b[1m<\xc3\xa9\xff'
    contains(rdmafault('stat', 'show').stdout, f' {escaped}:')
    contains((machine.DEBUGFS / 'qps').read_text(), f' comm {escaped} ')
    equal(len(machine.qps('comm', escaped)), 2)
