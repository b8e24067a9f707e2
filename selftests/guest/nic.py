# SPDX-License-Identifier: GPL-2.0
"""
A link with the profile connectx6 retransmits and gives up as that NIC was measured to. rxe counts
none of those retransmissions as its own, so the witnesses are the program, tcpdump and the peer.
"""

import contextlib
import random
import re
import time
from pathlib import Path

from guest import integrity
from lib import machine
from lib.consumer import Consumer
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.machine import arm, causes
from lib.needs import need
from lib.profiles import set_profile, takes_timers_back
from lib.shell import rdmafault, run
from lib.sniffer import Sniffer
from lib.traffic import NEAR_WRAP, Traffic
from lib.wc_status import FLUSHED, RETRY_EXC_ERR, RNR_RETRY_EXC_ERR

# These are the published milliseconds to status 12, by timeout and retry_cnt.
PUBLISHED = {**{(timeout, 7): 3662 for timeout in range(10, 17)},
             (17, 7): 7152, (18, 7): 14668, (19, 7): 29701, (20, 7): 59766,
             (14, 1): 441, (14, 2): 978, (14, 3): 1514, (14, 4): 2051, (14, 5): 2588, (14, 6): 3125}


def times_ms(sniffer, source='192.0.2.1'):
    """Returns when each RoCE packet of the source passed, counted from the first."""
    lines = run('tcpdump', '-Z', 'root', '-n', '-tt', '-r', sniffer.stop(),
                f'src {source} and port 4791').stdout.splitlines()
    times = [float(line.split()[0]) for line in lines]
    return [1000 * (each - times[0]) for each in times]


@test(fault=True)
def retry_cnt_7_is_finite_and_the_timeout_has_a_floor():
    set_profile()
    traffic = Traffic(timeout=10, retry_cnt=7)
    equal([traffic.ends[0]['client'][name] for name in ('timeout', 'retry_cnt', 'rnr_retry')],
          [10, 7, 7], 'what a query reports')
    sniffer = Sniffer('veth0')
    arm('link rxe1 dir rx drop')
    result = traffic.send(status=None)
    with witness():
        equal(result['qps'][0]['status'], RETRY_EXC_ERR)
        assert result['ms'] > 0.95 * 3662, result
        # Five adaptive and five regular retransmissions follow the request, if no guest stalls.
        sent = len(times_ms(sniffer))
        assert 9 <= sent <= 11, sent
        headers = run('tcpdump', '-Z', 'root', '-nv', '-r', sniffer.path, 'port 4791').stdout
        equal(len(set(re.findall(r' id (\d+)', headers))), sent, 'IPv4 IDs')
    [(client, _)] = traffic.stats()
    equal([client['retransmits'], client['profile']], [causes(timeout=sent - 1), 'connectx6'])


@test(fault=True, full=True)
def retransmissions_have_rising_ipv4_ids():
    """Otherwise a sniffer would take one for an original that comes late."""
    set_profile()
    traffic = Traffic(size=4096, timeout=14, retry_cnt=1)
    sniffer = Sniffer('veth0')
    arm('link rxe1 dir rx drop')
    with witness():
        traffic.send(status=RETRY_EXC_ERR)
    headers = run('tcpdump', '-Z', 'root', '-nv', '-r', sniffer.stop(), 'port 4791').stdout
    resent = [int(each) for each in re.findall(r' id (\d+)', headers)][4:]
    assert len(resent) >= 8 and resent == sorted(resent), resent


@test(fault=True, full=True, cases={f'timeout {t}, retry_cnt {r}': (t, r) for t, r in PUBLISHED})
def status_12_comes_at_the_published_time(timeout, retry_cnt):
    set_profile()
    traffic = Traffic(timeout=timeout, retry_cnt=retry_cnt)
    # The emulator translates the code of a failure when it first runs, which takes tens of ms.
    warm_up = Traffic(timeout=14, retry_cnt=1)
    arm('link rxe1 dir rx drop')
    warm_up.send(status=None)
    warm_up.close()
    result = traffic.send(status=None)
    print(f'# {result["ms"]:.0f} ms; published: {PUBLISHED[timeout, retry_cnt]} ms')
    with witness():
        equal(result['qps'][0]['status'], RETRY_EXC_ERR)
        assert abs(result['ms'] / PUBLISHED[timeout, retry_cnt] - 1) < 0.05, result


@test(fault=True, full=True)
def lost_packet_is_resent_early_at_timeout_20():
    set_profile()
    traffic = Traffic(timeout=20)
    traffic.send(5)
    sniffer = Sniffer('veth0')
    arm('link rxe1 dir rx drop nth 1')
    traffic.send()
    with witness():
        sent = times_ms(sniffer)
        print(f'# sent at {sent} ms')
        assert len(sent) == 2 and 4 <= sent[1] <= 92, sent


@test(fault=True, full=True, cases={name: (name,) for name in ('read', 'atomic', 'send')})
def every_request_fails_with_status_12(operation):
    """The READ has had its first two packets, and so fails in the middle."""
    set_profile()
    traffic = Traffic(ops=operation, size=8192, timeout=14, retry_cnt=1)
    arm(f'link rxe1 {"not psn +0-1" if operation == "read" else ""} drop')
    with witness():
        traffic.send(status=RETRY_EXC_ERR)
        equal(traffic.requester['retry_exceeded_err'], 1)


@test(fault=True)
def nak_brings_a_cnp_and_a_retransmission():
    set_profile()
    traffic = Traffic(size=6000, psn=NEAR_WRAP, timeout=0)
    sniffer = Sniffer('veth0')
    arm('link rxe1 dir rx psn +2 round 1 drop')
    traffic.send()
    with witness():
        equal(traffic.responder['out_of_seq_request'], 1)
        equal(traffic.requester['completer_retry_err'], 0, "rxe's own retransmissions")
        cnps = run('tcpdump', '-Z', 'root', '--count', '-r', sniffer.stop(),
                   'udp[8] = 0x81 and ip[1] >> 2 = 48').stdout
        equal(cnps.split()[0], '1')
    [(client, server)] = traffic.stats()
    equal([client['retransmits'], client['cnps_received'], server['cnps_sent']],
          [causes(sequence=1), 1, 1])


@test(fault=True)
def read_resumes_near_its_lost_packet():
    set_profile()
    traffic = Traffic(ops='read', size=32768, psn=NEAR_WRAP, timeout=0)
    arm('link rxe0 dir rx psn +20 round 1 drop')
    traffic.send()
    with witness():
        wait_until(lambda: traffic.responder['sent_pkts'] >= 32, 'the responses')
        equal(traffic.responder['duplicate_request'], 1)
        assert traffic.responder['sent_pkts'] <= 32 + 13
    equal(traffic.stats()[0][0]['retransmits'], causes(implied=1))


@test(fault=True, full=True)
def rnr_waits_are_longer_and_end_in_status_13():
    set_profile()
    traffic = Traffic(ops='send', rnr_retry=3, min_rnr_timer=26)
    traffic.send()
    arm('link rxe1 rnr')
    result = traffic.send(status=None)
    with witness():
        equal(result['qps'][0]['status'], RNR_RETRY_EXC_ERR)
        assert 3.3 < result['ms'] / (3 * 81.92) < 3.6, result
    equal(traffic.stats()[0][0]['retransmits'], causes(rnr=3))


@test(full=True)
def real_rnr_naks_are_retried_for_ever_at_rnr_retry_7():
    set_profile()
    traffic = Traffic(ops='send', depth=4, retry_cnt=1, min_rnr_timer=12, recv_delay_ms=700)
    traffic.send(8)
    assert traffic.responder['send_rnr_err'] > 7


@test(full=True, cases={action: (action,) for action in integrity.WIRE_ACTIONS})
def data_survives(action):
    """rxe gets only the responses that it can take in order, so its guard is off."""
    set_profile()
    chance, fired = random.Random(action), 0
    statuses = (0, integrity.FATAL_NAKS.get(action, 0))
    for place in (integrity.at_requester, integrity.at_responder, integrity.in_line) * 2:
        traffic = Traffic(ops=','.join(chance.choices(integrity.OPERATIONS, k=6)), qps=5,
                          size=chance.choice((64, 3000, 9000)), depth=chance.choice((2, 8)),
                          psn=chance.choice((1000, NEAR_WRAP)), timeout=14)
        # Each pause loses many packets, and the NIC's retries are finite.
        percent = 1 if 'discard' in action else 8
        rules = [f'{action} prob {percent}% seed {chance.randrange(1 << 32)}'
                 for _ in traffic.ends]
        fired += integrity.play(traffic, place, rules, 24, statuses)
    assert fired


@test(fault=True, full=True, cases={plane: (plane,) for plane in ('wire', 'verbs')})
def kernel_ulp_gets_the_same_failure_on_each_plane(plane):
    set_profile()
    arm('owner consumer set timeout 14 retry_cnt 2')
    ulp = Consumer()
    arm(f'owner consumer link rxe0 at {plane} drop')
    began = time.monotonic()
    ulp.post('write')
    with witness():
        equal(ulp.completions(1), [(1, RETRY_EXC_ERR)])
        assert 0.93 < time.monotonic() - began < 1.5
        equal(ulp.vendor_errors()[1], 0x81)


@test(fault=True, full=True)
def retransmission_passes_a_memory_registration():
    """rxe's own retransmission would execute the registration again, and fail the QP."""
    set_profile()
    ulp = Consumer()
    sniffer = Sniffer('veth0')
    arm('link rxe1 dir rx drop nth 1')
    ulp.post('write', 'reg_mr', 'write')
    equal(ulp.completions(3), [(1, 0), (2, 0), (3, 0)])
    with witness():
        assert len(times_ms(sniffer)) > 2


@test(fault=True, cases={'profile none': ('none',), 'unload': ('unload',)})
def qp_outlives_its_profile(how):
    """
    The requests are lost while the NIC has them, so rxe's own timer must send them again. An older
    rxe cannot take its timers back, so there the NIC goes on.
    """
    need('nf_tables')
    set_profile()
    traffic = Traffic(ops='read,write', size=4096, depth=2, timeout=16)
    nft = 'ip', 'netns', 'exec', 'fabric', 'nft'
    defer(run, *nft, 'flush ruleset')
    if not machine.faults_off:
        run(*nft, 'table netdev lost { chain in { '
            'type filter hook ingress device port0 priority 0; udp dport 4791 drop; }; }')
    traffic.begin(4)
    wait_until(lambda: traffic.requester['sent_pkts'], 'a request')
    if how == 'none':
        set_profile('rxe0', settings='none')
    elif takes_timers_back():
        machine.unload()
    else:
        contains(run('rmmod', 'rdmafault', status=1).stderr, 'in use')
    run(*nft, 'flush ruleset')
    result = traffic.finish()
    with witness():
        assert result['ms'] > 30
        equal(bool(traffic.requester['completer_retry_err']), takes_timers_back())


@test(full=True)
def busy_machine_causes_no_retransmission():
    """These windows take an emulated responder far longer than the first adaptive gap."""
    set_profile()
    traffic = Traffic(qps=16, size=65536, depth=2, timeout=20)
    traffic.send(6)
    equal(traffic.responder['duplicate_request'], 0)


@test(full=True)
def firewall_does_not_make_a_failure_hang():
    need('nf_tables')
    set_profile()
    traffic = Traffic(timeout=14, retry_cnt=1)
    run('nft', 'table netdev rdmafault_selftests { chain in { '
        'type filter hook ingress device veth0 priority 0; udp dport 4791 drop; }; }')
    defer(run, 'nft', 'delete table netdev rdmafault_selftests')
    traffic.send(status=FLUSHED)


@test(full=True)
def failed_qp_retransmits_nothing():
    set_profile()
    traffic = Traffic(timeout=14)
    sniffer = Sniffer('veth0')
    arm('link rxe1 dir rx drop')
    traffic.begin(1)
    wait_until(lambda: traffic.requester['sent_pkts'], 'the request')
    arm(f'{traffic.client} qp_error')
    failed_ms = traffic.finish(status=FLUSHED)['ms']
    time.sleep(1.2)
    assert times_ms(sniffer)[-1] < failed_ms + 50


@test()
def bad_setting_changes_nothing():
    profiles = Path('/sys/module/rdmafault/parameters/profiles')
    for line, cause in {'link rxe9 profile connectx6': 'there are: rxe',
                        'link rxe1 connectx6': "'profile' must follow",
                        'link rxe1 profile connectx7': 'connectx6, none',
                        'link rxe1 profile connectx6 rp_gd 12': '10 to 11'}.items():
        with contextlib.suppress(OSError):
            machine.write(machine.DEBUGFS / 'rules', f'link rxe0 profile connectx6\n{line}\n')
        contains(machine.kernel_log(), cause)
        equal(profiles.read_text(), '')
    traffic = Traffic()
    defer(rdmafault, 'link', 'set', 'rxe0', 'profile', 'none')
    contains(rdmafault('link', 'set', 'rxe0', 'profile', 'connectx6').stderr, 'keep their timers')
    equal(profiles.read_text(), 'rxe0 connectx6\n')
    traffic.send()
