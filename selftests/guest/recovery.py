# SPDX-License-Identifier: GPL-2.0
"""These tests compare a scenario's recovery, stall and throughput with the application's own."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

from lib import machine
from lib.ktap import contains, equal, test, wait_until, witness
from lib.lab import scratch
from lib.nvme import KILL, Fabric, fio_command, least_latency_ms, worst_latency_ms
from lib.playing import begin, check, found_ms, outcome, play, switch
from lib.scenario import failures, scenario_file
from lib.shell import CONTROLLER, PROGRAMS, start
from lib.traffic import Traffic, start_server

# This is a field of fio's terse output.
FIO_KIB_READ = 5


def close_to(found, own, what):
    """The application also waits for its own queues, and for the emulated CPU."""
    print(f'# {what}: {found:.0f}, and by the application {own:.0f}')
    assert own * 0.8 - 500 <= found <= own + 200, f'{what} is {found}, but {own} to the application'


def under_fio(*lines, reconnect_delay=1, status):
    """Returns the report, and fio's longest I/O in milliseconds."""
    fabric = Fabric(reconnect_delay=reconnect_delay).connect()
    fio = fabric.start_load()
    report = play(scenario_file(*lines), status=status)
    return report, fabric.stop_load(fio)


@test(fault=True, slow_on_debug=True)
def exit_in_mid_outage_is_no_recovery():
    machine.need_egress_hook()
    start('qperf', stderr=subprocess.STDOUT)
    machine.wait_for_listener(19765)
    responder = machine.RxeCounters('rxe1')
    report = play(scenario_file('duration 1m', 'add dir both drop after 20 for 20s',
                                'expect recovery within 1s', 'expect status = 0'),
                  '--', 'qperf', '-cm1', '-t', 3, '192.0.2.2', 'rc_lat', status=3)
    with witness():
        # Only 20 requests and the CM's messages get through.
        assert responder['rcvd_pkts'] < 40
    equal([failures(report), report['status']], [['recovery within 1s'], 0])
    contains(check(report, 'recovery')['detail'], 'a QP that was hit')
    contains(report['output'], 'latency')


@test(fault=True, slow_on_debug=True)
def exit_with_requests_in_flight_is_no_outage():
    machine.need_egress_hook()
    options = '-F', '-s', 64, '-t', 16, '-Q', 1, '-D', 2, '-f', 0, '-u', 22
    start_server('ib_write_bw', *options)
    report = play(scenario_file('duration 1m', 'add delay 100ms', 'expect recovery within 1m',
                                'expect stall < 1m', 'expect failed_qps = 0'),
                  '--', 'ib_write_bw', '-d', 'rxe0', *options, '192.0.2.2')
    mpps = float(re.search(r'^ *64 +\d+ +[\d.]+ +[\d.]+\s+([\d.]+)', report['output'], re.M)[1])
    with witness():
        # Each round trip of 100 ms carries 16 messages at most.
        assert mpps * 1e6 <= 200, report['output']
    assert min(found_ms(report, 'recovery'), found_ms(report, 'stall')) >= 10


@test(fault=True, slow_on_debug=True, cases={'wire': ('drop nth 8',),
                                             'library': ('at verbs delay 2s nth 8',)})
def ack_on_its_way_is_no_recovery(rule):
    """The last of eight requests is hit, and the seven before it are acknowledged after that."""
    report = play(scenario_file('duration 5m', f'add link rxe0 comm traffic {rule}',
                                'expect recovery within 1s', 'expect stall < 1s'),
                  '--', PROGRAMS / 'traffic', 'depth=8', 'timeout=19', input='8\n', status=3)
    took = json.loads(report['output'].splitlines()[1])['ms']
    with witness():
        assert took > 1900
    close_to(found_ms(report, 'recovery'), took, 'recovery')
    close_to(found_ms(report, 'stall'), took, 'stall')


@test(fault=True, slow_on_debug=True, cases={'requests': ('dir rx drop nth 3',),
                                             'responses': ('dir tx drop nth 3',)})
def responder_shows_the_stall_of_its_peer(rule):
    machine.need_egress_hook()
    traffic = Traffic(timeout=19)
    controller = begin(scenario_file('duration 5m', f'add {traffic.server} {rule}',
                                     'expect recovery within 1m', 'expect stall < 1m'),
                       '--', 'sh', '-c', 'echo; exec cat')
    controller.stdout.readline()
    took = traffic.send(5)['ms']
    controller.stdin.close()
    report = outcome(controller, 0)
    with witness():
        assert took > 1900
    close_to(found_ms(report, 'recovery'), took, 'recovery')
    close_to(found_ms(report, 'stall'), took, 'stall')


def failed_reconnects(duration, limit):
    report, worst = under_fio(f'duration {duration}s', f'at 1s {KILL}',
                              'add owner nvme_rdma fail create_qp every 2',
                              f'expect recovery within {limit}s', 'expect stall < 2m', status=3)
    with witness():
        contains(machine.kernel_log(), 'Failed reconnect attempt')
    equal(failures(report), [f'recovery within {limit}s'])
    assert worst > limit * 1000
    close_to(found_ms(report, 'recovery'), worst, 'recovery')
    close_to(found_ms(report, 'stall'), worst, 'stall')


@test(fault=True, slow_on_debug=True)
def admin_queue_of_a_failed_reconnect_is_no_recovery():
    failed_reconnects(7, 4)


@test(fault=True, full=True)
def reconnects_that_fail_for_25_seconds():
    failed_reconnects(25, 15)


@test(fault=True, full=True)
def other_rules_do_not_restart_the_clock():
    report, worst = under_fio('duration 20s', f'at 3s {KILL}', 'expect recovery within 2s',
                              'at 5s add owner nvme_rdma opcode atomic drop for 7s',
                              reconnect_delay=10, status=3)
    with witness():
        assert worst > 10000
    close_to(found_ms(report, 'recovery'), worst, 'recovery')


@test(fault=True, slow_on_debug=True)
def fault_on_every_request_is_survived():
    report = play(scenario_file('duration 5m', 'add owner nvme_rdma at verbs delay 50ms',
                                'expect recovery within 1s', 'expect status = 0'),
                  '--', *fio_command(Fabric().connect().disk))
    with witness():
        assert least_latency_ms(report['output']) >= 50
    assert 1 <= found_ms(report, 'recovery') <= worst_latency_ms(report['output'])


@test(fault=True, slow_on_debug=True)
def clock_starts_when_the_rule_that_hit_ends():
    """The ACK timeout is 4.3 s, so the one loss is made good 2.3 s after the rule's end."""
    machine.need_egress_hook()
    traffic = Traffic(timeout=20)
    traffic.begin()
    report = play(scenario_file('duration 3s', f'add {traffic.client} drop for 2s',
                                'expect recovery within 1m', 'expect stall < 1m'))
    traffic.finish()
    with witness():
        equal(traffic.requester['completer_retry_err'], 1)
    assert 1000 < found_ms(report, 'stall') - found_ms(report, 'recovery') <= 2200


@test(fault=True, slow_on_debug=True, cases={'same program': ('traffic', 0),
                                             'another': ('other', 3)})
def only_its_own_program_replaces_a_qp(second, status):
    (program := scratch() / second).symlink_to(PROGRAMS / 'traffic')
    machine.unload()
    report = play(scenario_file('duration 1m', 'add link rxe0 status RETRY_EXC_ERR nth 2',
                                'expect recovery within 100ms', 'expect recovery within 8s'),
                  '--', 'sh', '-c', 'echo 5 | "$1"; sleep 1; echo 5 | "$2"', '-',
                  PROGRAMS / 'traffic', program, status=3)
    with witness():
        contains(report['output'], '"status": 12')
    if status:
        contains(check(report, 'recovery within 8s')['detail'], 'no new QP')
    else:
        assert found_ms(report, 'recovery') >= 1000


def wait_for_a_sample(controller):
    """Between its samples, the controller sleeps. A hold-up in the middle of one is the worst."""
    stat = Path(f'/proc/{controller.pid}/stat')
    while controller.poll() is None and stat.read_text().split()[2] == 'S':
        time.sleep(0.001)


@test(fault=True, slow_on_debug=True)
def throughput_is_as_fio_logs_it():
    """
    fio is held to a rate, so that the emulated CPU does not set it. The controller is stopped over
    the start and the end of the rule, as on a busy machine. It must count neither the healthy
    traffic before the rule, nor fio's catching up after it.
    """
    fabric, log = Fabric().connect(), scratch() / 'fio'
    fio = start('fio', '--name=paced', f'--filename={fabric.disk}', '--direct=1', '--thread',
                '--rw=read', '--rate_iops=25', '--time_based', '--runtime=120', '--disk_util=0',
                '--clocksource=clock_gettime', f'--write_lat_log={log}', '--log_unix_epoch=1',
                '--minimal', '--status-interval=1')
    # Other traffic, such as a keep-alive, must not be all that the baseline has.
    while not int(fio.stdout.readline().split(';')[FIO_KIB_READ]):
        pass
    controller = begin(scenario_file('duration 9s', 'expect throughput >= 80%',
                                     'at 4s add owner nvme_rdma opcode send at verbs delay 500ms'))
    wait_until(lambda: controller.poll() is not None or
               any('start 4s' in rule['rule'] for rule in machine.rules()), 'the timeline')
    began = time.monotonic()
    for second, what in ((2.5, signal.SIGSTOP), (4.5, signal.SIGCONT), (8, signal.SIGSTOP),
                         (10, signal.SIGCONT)):
        time.sleep(max(0, began + second - time.monotonic()))
        if what == signal.SIGSTOP:
            wait_for_a_sample(controller)
        controller.send_signal(what)
    report = outcome(controller, 3)
    fio.terminate()
    fio.communicate()
    times = [int(line.split(',')[0]) / 1000 - report['time'] for line in
             log.with_name('fio_lat.1.log').read_text().splitlines()]
    before = sum(0 <= at < 4 for at in times) / 4
    own = 100 * sum(4 <= at < 8 for at in times) / 4 / before
    with witness():
        assert own < 70, own
    found = check(report, 'throughput')
    print(f'# throughput: {found["detail"]}, and by fio {own:.1f}%')
    assert abs(found['found'] - own) < 10, (found, own)


@test(fault=True, slow_on_debug=True, cases={'module': ('drop times 1',),
                                             'library': ('at verbs delay 500ms times 1',)})
def timeline_starts_on_traffic(rule):
    """
    The program connects at once, and sends only after the whole duration. rxe's ACK timer may
    run from the first request, so the loss stalls it for less than the timeout of 1.07 s.
    """
    controller = start(CONTROLLER, '-j', 'scenario', 'run', scenario_file(
        'Start On Traffic', 'duration 2s', 'add set timeout 18', f'at 100ms add {rule}',
        'expect stall >= 500ms'), *switch(), '--', 'sh', '-c',
        '(read line; sleep 3; echo 0; sleep 2.5; echo) | "$0"', PROGRAMS / 'traffic')
    controller.stdout.readline()
    controller.stdin.close()
    result = json.loads(controller.stdout.readline())
    with witness():
        assert result['longest_wait_ms'] >= 500, result
    report = outcome(controller, 0)
    equal([rule['fired'] for rule in report['rules']], [2, 1])
    assert report['elapsed_ns'] < 60e9 and found_ms(report, 'stall') < 2000


@test(slow_on_debug=True)
def traffic_that_never_comes_fails_the_run():
    machine.need_egress_hook()
    path = scenario_file('start on traffic', 'duration 1s', 'add comm nobody drop')
    for command in (), ('--', 'true'):
        report = play(path, *command, status=3)
        assert re.search('no request was seen', check(report, 'the timeline')['detail'])
        equal([report['disarmed'], machine.rules()], [True, []])


@test(fault=True, slow_on_debug=True)
def recovery_is_timed_in_line():
    """A failure cannot be seen from the bridge, so no run may pass for the lack of one."""
    traffic = Traffic(timeout=19)
    controller = start('ip', 'netns', 'exec', 'fabric', CONTROLLER, '-j', 'scenario', 'run',
                       scenario_file('duration 5m', 'add netdev port0 opcode write drop nth 5',
                                     'add netdev port1 opcode atomic drop',
                                     'expect recovery within 1m', 'expect stall < 1m',
                                     'expect failed_qps = 0'),
                       *switch(), '--', 'sh', '-c', 'sleep 0.2; echo; exec cat')
    controller.stdout.readline()
    took = traffic.send(8)['ms']
    with witness():
        assert took > 1900
    controller.stdin.close()
    report = outcome(controller, 3)
    equal(failures(report), ['failed_qps = 0'])
    close_to(found_ms(report, 'recovery'), took, 'recovery')
    close_to(found_ms(report, 'stall'), took, 'stall')
