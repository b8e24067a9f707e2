# SPDX-License-Identifier: GPL-2.0
"""A scenario whose rules are on a switch's ports can measure the hosts' QPs, and PFC."""

import time

from lib import machine
from lib.ktap import defer, equal, test, wait_until, witness
from lib.playing import check, found_ms, outcome, switch
from lib.scenario import failures, scenario_file
from lib.shell import CONTROLLER, PROGRAMS, run, start
from lib.traffic import Traffic


def in_namespace(name, *arguments, **options):
    return run('ip', 'netns', 'exec', name, CONTROLLER, *arguments, **options)


def watch(namespace, *ports):
    for port in ports:
        in_namespace(namespace, 'link', 'add', 'netdev', port)
        defer(in_namespace, namespace, 'link', 'del', 'netdev', port)


def wait_for_ports(namespace):
    wait_until(lambda: run('bridge', '-n', namespace, 'link').stdout.count('forwarding') == 2,
               'the ports')


def add_second_switch():
    """The path becomes rxe0 - port0 [fabric] trunk0 - trunk1 [second] port1 - rxe1."""
    defer(wait_for_ports, 'fabric')
    run('ip', 'netns', 'add', 'second')
    defer(run, 'ip', 'netns', 'del', 'second')
    run('ip', '-n', 'fabric', '-batch', '-', input='''
        link add trunk0 up master br0 type veth peer name trunk1 netns second
        link set port1 netns second\n''')
    defer(run, 'ip', '-n', 'fabric', '-batch', '-',
          input='link del trunk0\nlink set port1 master br0 up\n')
    defer(run, 'ip', '-n', 'second', 'link', 'set', 'port1', 'netns', 'fabric')
    run('ip', '-n', 'second', '-batch', '-', input='''
        link add br0 up type bridge mcast_snooping 0
        link set trunk1 master br0 up
        link set port1 master br0 up\n''')
    for namespace, ports in ('fabric', ('port0', 'trunk0')), ('second', ('trunk1', 'port1')):
        wait_for_ports(namespace)
        watch(namespace, *ports)


def begin_in_switch(*lines, options=()):
    """The scenario lasts until end() is called, or for its duration."""
    controller = start('ip', 'netns', 'exec', 'fabric', CONTROLLER, '-j', 'scenario', 'run',
                       scenario_file(*lines), *switch(), *options, '--', 'sh', '-c', 'echo; cat')
    controller.stdout.readline()
    return controller


def end(controller, status=0):
    controller.stdin.close()
    return outcome(controller, status)


@test(fault=True, full=True)
def connection_counts_once_however_many_switches_see_it():
    machine.need_egress_hook()
    add_second_switch()
    traffic = Traffic(ops='write', size=4096, depth=8, timeout=20)
    places = ('', ' link rxe0', ' all', ' netdev port0,trunk1')
    controller = begin_in_switch(
        'duration 5m', 'add netdev trunk0 dir tx opcode write part middle round 1 drop nth 50',
        *(f'expect {measure} = 1{place}' for place in places
          for measure in ('naks_received.sequence', 'retransmits')),
        'expect injected = 1 all', 'expect tx_packets > 0 all', 'expect failed_qps = 0 all')
    traffic.send(100)
    with witness():
        equal(traffic.responder['out_of_seq_request'], 1)
    equal(check(end(controller), 'tx_packets')['found'],
          traffic.requester['sent_pkts'] + traffic.responder['sent_pkts'])


@test(fault=True, full=True)
def each_expectation_times_the_qps_that_it_selects():
    machine.need_egress_hook()
    victim = Traffic(ops='write', size=64, depth=1, timeout=22)
    other = Traffic(ops='write', size=64, depth=1, timeout=22, client='rxe1', server='rxe0')
    # At full speed, the two would leave the controller no CPU time for its samples.
    machine.write(machine.DEBUGFS / 'rules', 'add all opcode write delay 30ms')
    victim.begin()
    other.begin()
    controller = begin_in_switch(
        'duration 7s', 'at 3s add netdev port0 opcode write delay 3s',
        *(f'expect {text} {each.client}' for each, texts in (
            (victim, ('stall >= 3s', 'throughput < 10%', 'stall < 3s')),
            (other, ('stall < 2s', 'throughput >= 30%'))) for text in texts))
    time.sleep(7.5)
    report = end(controller, 3)
    longest, others = (each.finish()['longest_wait_ms'] for each in (victim, other))
    with witness():
        assert longest >= 2500 > others, (longest, others)
    equal(failures(report), [f'stall < 3s {victim.client}'], report['expectations'])
    assert longest - 500 < found_ms(report, 'stall >= 3s') <= longest


@test(full=True)
def own_connection_in_line_is_no_bystander():
    machine.need_egress_hook()
    done = in_namespace('fabric', 'run', '--rule', 'netdev port1 dir tx delay 1ms', '--', 'nsenter',
                        '-t', 1, '-n', '-m', PROGRAMS / 'traffic', input='3\n')
    assert '"status": 0' in done.stdout and 'also hits' not in done.stderr, done
