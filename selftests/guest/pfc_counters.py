# SPDX-License-Identifier: GPL-2.0
"""The commands that show PFC agree with the frames that tcpdump sees."""

import json
import re
import time
from pathlib import Path

from guest.top import Top
from lib import machine, places
from lib.ktap import contains, equal, test, wait_until, witness
from lib.live import Watch, metrics, only
from lib.playing import begin, check, outcome
from lib.profiles import set_profile
from lib.scenario import failures, scenario_file
from lib.shell import rdmafault, rdmafault_json, run
from lib.sniffer import Sniffer
from lib.traffic import Traffic

PRIORITY = 3
STUCK = 'netdev port1 dir tx rate 1kbit buffer 32kb pfc 25%'
PFC_HEADER = bytes.fromhex('8808 0101')
ONCE = ('--once', '--interval', '1h')


class Storm:
    """rxe0 sends more than a port's buffer holds, so a port that stops draining pauses it."""

    def __init__(self):
        set_profile()
        places.watch(*places.PORTS)
        self.traffic = Traffic(size=32768, depth=4, timeout=0, traffic_class=PRIORITY << 5)
        self.sniffer = Sniffer('veth0')

    def begin(self, rule=STUCK):
        if rule:
            places.arm_in_line(rule)
        self.traffic.begin(4)
        wait_until(lambda: machine.faults_off or PFC_HEADER in self.sniffer.path.read_bytes(),
                   'the first pause')
        # A pause is renewed well within its 335 ms.
        time.sleep(1)

    def end(self):
        """Returns the number of PFC frames that rxe0 got."""
        machine.flush()
        self.traffic.finish()
        said = run('tcpdump', '-Z', 'root', '--count', '-r', self.sniffer.stop(),
                   'ether proto 0x8808').stdout
        with witness():
            assert int(said.split()[0]) >= 3, said
        return int(said.split()[0])


def priorities(*selectors):
    return {record['link']: record for record in rdmafault_json('stat', 'show', '--pfc', *selectors)
            if record['priority'] == PRIORITY}


def exported(samples, name, link):
    return only(samples, f'pfc_{name}', link=link, priority=PRIORITY)


@test(fault=True)
def stat_counts_the_frames_on_the_wire():
    storm = Storm()
    storm.begin()
    during = priorities()
    frames = storm.end()
    after = priorities()
    equal([during['rxe0/1']['paused'], after['rxe0/1']['paused'], after['rxe0/1']['netdev']],
          [True, False, 'veth0'])
    equal([after['port0']['pauses_sent'], after['rxe0/1']['pauses_received']], [frames] * 2)
    assert after['rxe0/1']['paused_ns'] > 0.5e9, after
    tables = rdmafault('stat', 'show', 'link', 'rxe0').stdout.split('\n\n')
    assert re.fullmatch(rf'LINK .*\nrxe0/1 +\d+ +{PRIORITY} +open +0 +{frames} +\S+s +0 +0\n',
                        tables[1]), tables


@test(fault=True, full=True)
def selectors_intervals_and_resets():
    storm = Storm()
    storm.begin()
    lines = rdmafault('-j', 'stat', 'show', '--pfc', 'link', 'rxe0', '-i', '500ms', '-c', 2).stdout
    frames = storm.end()
    first, second = (record for record in map(json.loads, lines.splitlines())
                     if record['priority'] == PRIORITY)
    equal(second['delta']['paused_ns'], second['paused_ns'] - first['paused_ns'])
    assert second['delta']['paused_ns'] > 0.25e9, second
    equal([list(priorities(*words.split())) for words in
           ('netdev port0', 'netdev veth0', 'not link rxe0', 'link rxe1', 'comm nobody')],
          [['port0'], ['rxe0/1'], ['port0'], [], ['port0', 'rxe0/1']])
    assert all('lqpn' in qp for qp in machine.qps())

    before = metrics()
    assert exported(before, 'pauses_received_total', 'rxe0/1') >= frames
    rdmafault('stat', 'reset')
    equal(rdmafault_json('stat', 'show', '--pfc'), [])
    after = metrics()
    equal({key: after.get(key) for key in before if key[0].startswith('pfc_')},
          {key: before[key] for key in before if key[0].startswith('pfc_')})


@test(fault=True, full=True)
def metrics_count_the_frames_and_pass_promtool():
    machine.unload()
    machine.load()
    storm = Storm()
    storm.begin()
    during = metrics()
    frames = storm.end()
    after = metrics()
    equal([exported(during, 'paused', 'rxe0/1'), exported(after, 'paused', 'rxe0/1'),
           exported(after, 'pauses_sent_total', 'port0'),
           exported(after, 'pauses_received_total', 'rxe0/1')], [1, 0, frames, frames])
    assert 0.5 < exported(after, 'paused_seconds_total', 'rxe0/1') < 100
    run('promtool', 'check', 'metrics', input=rdmafault('export').stdout)


@test(fault=True, full=True)
def watch_reports_pauses_with_their_netdev():
    storm = Storm()
    watch = Watch('--paused', '50%', '--pause-rate', 1, '--pfc-drops', '-i', '400ms', '--settle',
                  '1ms', 'link', 'rxe0')
    text = Watch('--paused', '50%', '-i', '400ms', flags=())
    calm = Watch('--pause-rate', 1000, '--pfc-drops', *ONCE)
    storm.begin()
    time.sleep(1)
    storm.end()
    time.sleep(1)
    lines = watch.stop()
    equal({(line['event'], line['threshold'], line['link'], line['netdev'], line['priority'])
           for line in lines},
          {(event, threshold, 'rxe0/1', 'veth0', PRIORITY) for event in ('breach', 'recovered')
           for threshold in ('paused', 'pause_rate')})
    paused = next(line for line in lines if line['threshold'] == 'paused')
    [saved] = (record for record in json.loads(Path(paused['snapshot']).read_text())['pfc']
               if record['priority'] == PRIORITY)
    assert saved['delta']['paused_ns'] > 0.2e9 and paused['value'] > 50, (saved, paused)
    contains(text.stop_for_text(), f'breach rxe0/1 priority {PRIORITY}: paused for ')
    equal(calm.stop(), [])


@test(fault=True, full=True)
def watch_reports_the_drops_of_a_port():
    traffic = Traffic(size=32768, depth=2, timeout=0)
    watch = Watch('--pfc-drops', *ONCE, flags=())
    # A sender with no profile ignores the pauses.
    places.arm_in_line(STUCK)
    traffic.begin(2)
    wait_until(lambda: traffic.requester['sent_pkts'] == 64, 'the requests')
    time.sleep(0.5)
    # The responder's NAK is dropped, so that nothing is sent again.
    machine.write(machine.DEBUGFS / 'rules', 'flush\nadd link rxe1 opcode nak drop')
    time.sleep(0.5)
    dropped = traffic.missing()
    with witness():
        assert dropped > 16, dropped
    contains(watch.stop_for_text(3), f'port1 priority 0: {dropped} packets dropped for lack')


@test(fault=True, full=True)
def top_lists_the_paused_priority_first():
    storm = Storm()
    top = Top('', columns=120)
    storm.begin()
    if not machine.faults_off:
        top.shows(rf'^PFC +PRIO .*\nrxe0/1 +{PRIORITY} paused +(100|9\d)% (?s:.*)pfc 25%')
    storm.end()
    top.shows(rf'^rxe0/1 +{PRIORITY} open +0% +0 +0 ')


@test(fault=True, full=True)
def scenario_measures_a_pause_that_lasts_to_its_end():
    storm = Storm()
    controller = begin(scenario_file(
        'duration 6s', f'add {STUCK}', 'expect pfc.paused = 1', 'expect pfc.paused = 0 link rxe1',
        'expect pfc.pauses_sent > 0', 'expect pfc.pauses_received > 0 netdev veth0',
        'expect pfc.paused_ns > 1s', 'expect pfc.headroom_drops = 0',
        'expect pfc.watchdog_drops = 0', 'expect stall > 1s link rxe0',
        'expect pfc.pauses_sent = 0 netdev prot0'))
    storm.begin(None)
    rdmafault('stat', 'reset')
    wait_until(lambda: controller.poll() is not None, 'the end of the scenario')
    frames = storm.end()
    report = outcome(controller, 3)
    equal(failures(report), ['pfc.pauses_sent = 0 netdev prot0'])
    equal([check(report, f'pfc.pauses_{way} > 0')['found'] for way in ('sent', 'received')],
          [frames] * 2)


@test(full=True)
def link_set_gives_the_profile_to_new_qps():
    set_profile('rxe0', settings='none')
    older = Traffic()
    said = rdmafault('link', 'set', 'rxe0/1', 'PROFILE', 'ConnectX6', 'rate', '25mbit').stderr
    contains(said, 'note:')
    equal(Path('/sys/module/rdmafault/parameters/profiles').read_text(), 'rxe0 connectx6\n')
    equal([qp['profile'] for each in (older, Traffic()) for qp in each.stats()[0]],
          [None, None, 'connectx6', None])
    first, second = rdmafault_json('link', 'show')[:2]
    equal([first['profile'], first['profile_parameters']['rate'],
           first['profile_parameters']['rp_gd'], second['profile'], second['profile_parameters']],
          ['connectx6', 25000000, 11, None, None])
    contains(rdmafault('link', 'show').stdout, 'connectx6\n', 'rate 25mbit, scale 100')
    for wrong in 'rxe0/2', 'rxe':
        contains(rdmafault('link', 'set', wrong, 'profile', 'none', status=1).stderr,
                 'no such link', 'rxe0/1 rxe1/1')
    rdmafault('link', 'set', 'rxe0', 'profile', 'none')
    equal(rdmafault_json('link', 'show')[0]['profile'], None)
