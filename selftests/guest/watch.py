# SPDX-License-Identifier: GPL-2.0
"""These tests cover round-trip times, thresholds, snapshots and the command that a breach runs."""

import json
from pathlib import Path

from lib import machine
from lib.ktap import contains, equal, test, witness
from lib.lab import scratch
from lib.live import HOSTILE_TEXT, Watch, hostile_traffic
from lib.machine import arm
from lib.shell import rdmafault
from lib.traffic import Traffic
from lib.wc_status import RNR_RETRY_EXC_ERR

ONCE = ('--once', '--interval', '1h')


@test(fault=True)
def round_trips_and_attributes_are_known():
    traffic = Traffic(timeout=22, retry_cnt=5, rnr_retry=6, min_rnr_timer=13)
    arm(f'{traffic.client} delay 50ms')
    elapsed_ns = traffic.send(4)['ms'] * 1e6
    with witness():
        assert elapsed_ns >= 200e6
    client, server = traffic.stats()[0]
    rtt = client['rtt']
    equal([rtt['samples'], server['rtt']], [4, None])
    assert 50e6 <= rtt['mean_ns'] <= elapsed_ns / 4 + 1e6
    assert 50e6 / 1.25 <= rtt['p50_ns'] <= rtt['p99_ns'] <= rtt['max_ns'] <= elapsed_ns * 1.25

    attributes = {'timeout': 22, 'retry_cnt': 5, 'rnr_retry': 6, 'min_rnr_timer': 13,
                  'path_mtu': 1024}
    equal([client['attributes'], client['rules'], server['rules']],
          [attributes, [machine.rules()[0]['id']], []])
    machine.unload()
    machine.load()
    equal(traffic.stats()[0][0]['attributes'], attributes, 'of an adopted QP')


@test(fault=True, slow_on_debug=True)
def breach_is_saved_and_runs_the_command():
    traffic = Traffic(program=hostile_traffic(), ops='send', qps=2)
    seen = scratch() / 'seen'
    watch = Watch('--rnr-rate', 0, *ONCE, '--exec',
                  f'printf %s "$BREACH_LQPN $BREACH_COMM" > "{seen}"; '
                  'test -s "$BREACH_SNAPSHOT" && echo to stderr; exit 7')
    text = Watch('--rnr-rate', 0, *ONCE, flags=())
    quiet = Watch('--rnr-rate', 1000, *ONCE)
    arm(f'{traffic.server} rnr times 3')
    traffic.send(2)
    with witness():
        equal(traffic.requester['rcvd_rnr_err'], 3)

    breach, = watch.stop(status=3)
    client = traffic.stats()[0][0]
    equal([breach[key] for key in ('event', 'threshold', 'id', 'comm')],
          ['breach', 'rnr_rate', client['id'], HOSTILE_TEXT])
    equal(seen.read_text(), f'{client["lqpn"]} {HOSTILE_TEXT}')
    contains(watch.warnings, 'to stderr', 'status 7')
    snapshot = json.loads(Path(breach['snapshot']).read_text())
    equal([snapshot['qp'], snapshot['delta']['retransmits']], [client, machine.causes(rnr=3)])
    equal([event['cause'] for event in snapshot['events']], ['rnr'] * 3)
    equal(snapshot['port_delta']['retransmits']['rnr'], 3)

    line, = text.stop_for_text(status=3).splitlines()
    contains(line, f'breach rxe0/1 lqpn {client["lqpn"]}', r'\x1b[2J', 'RNR retransmits per second')
    equal([quiet.stop(), list(quiet.folder.iterdir())], [[], []])


@test(slow_on_debug=True)
def receiver_that_runs_out_is_found():
    traffic = Traffic(ops='send', recv_delay_ms=10**6, rnr_retry=2)
    watch = Watch('--rnr-sent-rate', 0, *ONCE, '--max-snapshots', 0)
    traffic.send(1, status=RNR_RETRY_EXC_ERR)
    equal(traffic.responder['send_rnr_err'], 3)
    equal([(breach['link'], breach['snapshot']) for breach in watch.stop(status=3)],
          [('rxe1/1', None)])


@test(fault=True, slow_on_debug=True)
def breach_is_told_once_and_ends():
    traffic = Traffic(ops='send')
    watch = Watch('--retransmit-rate', 0, '--interval', '50ms', '--settle', '100ms')
    lasting = Watch('--retransmit-rate', 0, '--interval', '50ms', '--settle', '1h')
    for round in 1, 2:
        arm(f'{traffic.server} rnr times 1')
        traffic.send(1)
        with witness():
            equal(traffic.requester['rcvd_rnr_err'], round)
        equal([watch.next()['event'], watch.next()['event']], ['breach', 'recovered'])
    equal([watch.stop(), len(list(watch.folder.iterdir()))], [[], 2])
    equal([report['event'] for report in lasting.stop()], ['breach'])


@test(fault=True, slow_on_debug=True)
def rtt_over_its_baseline():
    machine.need_egress_hook()
    traffic = Traffic()
    # There are so many samples that a few stalls of the machine do not reach the percentile.
    traffic.send(1000)
    baseline = traffic.stats()[0][0]['rtt']['p99_ns']
    learned = Watch('--rtt-rise', '100%', *ONCE)
    fixed = Watch('--rtt-rise', 100, '--rtt-baseline', '1ms', *ONCE)
    lenient = Watch('--rtt-rise', '100%', '--rtt-baseline', '1m', *ONCE)
    delay_ms = min(4 * baseline // 10**6 + 20, 1000)
    arm(f'{traffic.client} delay {delay_ms}ms')
    with witness():
        assert traffic.send(5)['ms'] >= 5 * delay_ms

    breach, = learned.stop(status=3)
    equal([breach['threshold'], breach['baseline_ns']], ['rtt_rise', baseline])
    assert breach['p99_ns'] >= delay_ms * 1e6 / 1.25 and breach['value'] > 100
    equal([fixed.stop(status=3)[0]['baseline_ns'], lenient.stop()], [10**6, []])


@test(fault=True, slow_on_debug=True)
def rtt_beyond_the_last_bucket():
    traffic = Traffic()
    watch = Watch('--rtt-rise', 10, '--rtt-baseline', '1s', *ONCE)
    arm(f'{traffic.client} delay 1200ms')
    with witness():
        assert traffic.send(3)['ms'] >= 3600
    assert watch.stop(status=3)[0]['p99_ns'] >= 1.2e9


@test(slow_on_debug=True)
def health_check_says_what_it_could_not_judge():
    done = rdmafault('watch', '--once', '-i', '10ms', '--rtt-rise', 50, cwd=scratch())
    contains(done.stdout + done.stderr, 'no threshold was breached', 'enough round trips')
    contains(rdmafault('watch', '--snapshots', '/etc/passwd', status=2).stderr, 'Not a directory')
    contains(rdmafault('watch', 'link', 'rxe9', status=1).stderr, 'no such link')
