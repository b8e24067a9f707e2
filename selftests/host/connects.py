# SPDX-License-Identifier: GPL-2.0
"""These tests check what diagnose concludes from the CM's messages and from ICMP errors."""

import struct

from lib.connects import (ANSWERS_REP, CLIENT, CM_TIMEOUT, ROUTER, SECOND, SERVER, Connect, icmp,
                          timed)
from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.packets import EPOCH, MS, read_pcap, write_pcap
from lib.shell import ROOT, rdmafault, rdmafault_json

CAPTURES = ROOT / 'selftests/captures'
ONE, TWO, THREE = Connect(1), Connect(2), Connect(3)
BACK = Connect(4, SERVER, CLIENT)
OTHER_HOST = '192.0.2.3'
SIX = Connect(5, '2001:db8::1', '2001:db8::2')
LINK_LOCAL = Connect(6, 'fe80::1', '2001:db8::2')
V1 = ONE._replace(headers={'v1': True})
NVME = ONE._replace(port=4420)
# This traffic between two other hosts shows that the capture went on.
LATER = [20 * SECOND, Connect(99, '198.51.100.8', '198.51.100.9').works()]


def saved(captures):
    return [write_pcap(scratch() / f'{name}.pcap', frames)
            for name, frames in zip(('near', 'far'), captures)]


def diagnose(*captures):
    return rdmafault_json('diagnose', *saved(captures))


def roots(report):
    return [finding for finding in report['findings'] if finding['caused_by'] is None]


def expect(report, cause, words, fields=None):
    """The report must have this one cause, and nothing else that is not its effect."""
    equal([finding['cause'] for finding in roots(report)], [cause] if cause else [],
          report['verdict'])
    contains(' '.join([report['verdict'], *report['notes']]), words)
    assert report['verdict'].count('. ') < 2, report['verdict']
    for name, value in (fields or {}).items():
        finding = report['findings'][0]
        equal((finding['culprit'] or {}).get('address') if name == 'culprit' else finding[name],
              value, name)


RECORDED = {
    'causes/nobody-listens': ('rejected', 'port 4420 (NVMe-oF), with reason 8 (invalid service ID)',
                              {'reason': 8, 'culprit': SERVER, 'reproduce': ['reject reason 8']}),
    'causes/connect-unanswered': ('unreachable', 'sent 4 times', {'culprit': None}),
    'causes/firewall': ('filtered', 'administratively prohibited', {'culprit': SERVER}),
    'causes/hop-limit-ud': ('hop_limit', 'hop limit of 1,', {'culprit': ROUTER}),
    'connect/sidr-nobody-listens': ('rejected', 'SIDR status 1: nothing listens', {'reason': None}),
    'connect/other-family': ('rejected', 'at another address only', {'reason': 28}),
    'connect/nvme-queue-too-long': ('rejected', 'NVMe-oF status 4, invalid host SQ size'),
    'connect/server-starts-late': (None, 'Each of 2 connects was rejected in the normal course'),
    'connect/server-stopped': ('unreachable', 'neither accepted nor rejected', {'culprit': SERVER}),
    'connect/rep-lost-near': ('unreachable', 'never answered'),
    'connect/rep-lost-far': ('unreachable', 'the reply never reached 192.0.2.1'),
    'connect/rtu-lost': ('unreachable', "never got the client's RTU"),
    'connect/firewall-ipv6': ('filtered', 'A firewall at 2001:db8::2'),
    'connect/port-unreachable': ('filtered', 'or no RoCEv2 device serves that address'),
    'connect/no-route-ipv6': ('unreachable', 'no route', {'culprit': '2001:db8::fe'}),
    'connect/hop-limit-rc': ('hop_limit', 'too low for this path', {'culprit': ROUTER}),
    'connect/routing-loop': ('hop_limit', 'so the routes form a loop'),
    'connect/too-big': ('blackhole', 'an MTU of 900', {'differs_by': 'size', 'culprit': ROUTER}),
    'connect/link-local-routed': ('gid_mismatch', 'link-local GID'),
    'connect/link-local-works': (None, 'Found nothing wrong'),
    'connect/mtus-differ': ('mtu_mismatch', 'path MTU of 4096, but 192.0.2.2 itself uses 1024'),
}


@test(cases={name: (name, *answer) for name, answer in RECORDED.items()})
def recorded(name, *answer):
    """The answer is the same if a mirror port delivers each frame twice."""
    frames = read_pcap(CAPTURES / f'{name}.pcap')
    report = diagnose(frames)
    expect(report, *answer)
    mirrored = diagnose([(time + delay, frame) for time, frame in frames for delay in (0, 900)])
    equal(*([(finding['cause'], finding['count']) for finding in roots(each)]
            for each in (mirrored, report)))


def sent_by(connect, **headers):
    return connect._replace(headers=headers)


def refused(connect, *error, sender=ROUTER, **options):
    return [connect.req(), icmp(sender, connect.req(), *error, **options), CM_TIMEOUT] * 2


def in_parallel(failing, working):
    return [[each.req() for each in failing], [each.works() for each in working],
            [CM_TIMEOUT, [each.req() for each in failing]] * 2]


STORIES = {
    # Rejections
    'many-clients': ([[each.req(), each.rej(8)] for each in (
        Connect(n, f'192.0.2.{n}') for n in range(10, 60))],
        'rejected', '50 connects from 192.0.2.10, 192.0.2.11 and 48 others',
        {'count': 50, 'culprit': SERVER}),
    'wrong-port': ([TWO.works(), NVME.req(), NVME.rej(8)], 'rejected',
                   'fail go to port 4420 (NVMe-oF), and those that work go to port 7174'),
    'service-restarted': ([ONE.works(), TWO.req(), TWO.rej(8), SECOND, THREE.works()], 'rejected',
                          'A later connect succeeded'),
    'refused-then-accepted': ([ONE.req(), ONE.rej(28), SECOND, TWO.works()], 'rejected',
                              'A later connect succeeded'),
    'unknown-reason': ([ONE.req(), ONE.rej(999)], 'rejected', 'reason 999', {'reason': 999}),
    'nvme-status': ([NVME.req(), NVME.rej(28, b'\0\0\6\0')], 'rejected', 'NVMe-oF status 6'),
    'not-nvme': ([ONE.req(), ONE.rej(28, b'\0\0\6\0')], 'rejected', 'starts with 00000600'),
    'srp-status': ([ONE.req(), ONE.rej(28, struct.pack('>B3xI', 0xc2, 0x10006))], 'rejected',
                   'the limit on channels'),
    'rtrs-errno': ([ONE.req(), ONE.rej(28, struct.pack('<HHh', 0x1bbd, 2, -16))], 'rejected',
                   'errno 16'),
    'reply-refused': ([ONE.req(), ONE.rep(), ONE.client_rej(28, ANSWERS_REP)], 'rejected',
                      'rejected the reply', {'culprit': CLIENT}),
    'server-ended': ([ONE.req(), ONE.rep(), ONE.rej(28)], 'rejected', 'ended during the connect'),
    'invalid-gid': ([ONE.req('203.0.113.7'), ONE.rej(12)], 'gid_mismatch', 'behind a NAT',
                    {'reason': 12}),
    'invalid-mtu': ([ONE.req(), ONE.rej(26)], 'mtu_mismatch', 'path MTU', {'reason': 26}),
    'simultaneous': ([ONE.req(), BACK.req(), ONE.rej(28), BACK.rep(), BACK.rtu()], None,
                     'normal course'),
    'both-back-off': ([ONE.req(), BACK.req(), ONE.rej(28), BACK.rej(28), 2 * SECOND, TWO.works()],
                      None, 'Each of 2 connects'),
    'not-simultaneous': ([BACK.works(), 5 * SECOND, ONE.req(), ONE.rej(28)], 'rejected', '28'),
    'stale': ([ONE.req(), ONE.rej(10), TWO.works()], None, 'stale connection'),
    'id-reused': ([ONE.works(), SECOND, NVME.req(), NVME.rej(8)], 'rejected', 'port 4420'),

    # Lost messages
    'capture-ends': ([ONE.req()], None, 'no connect that succeeded'),
    'answer-not-captured': ([ONE.req(), LATER], None, 'neither answered nor retransmitted'),
    'rtu-not-captured': ([ONE.req(), ONE.rep(), LATER], None, 'Found nothing wrong'),
    'cancelled': ([ONE.req(), 5 * MS, ONE.client_rej(), TWO.works()], None, 'Found nothing wrong'),
    'gave-up-early': ([ONE.req(), 3 * SECOND, ONE.client_rej()], 'unreachable', 'sent once in 3'),
    'sidr': ([ONE.sidr_req(), CM_TIMEOUT, ONE.sidr_req()], 'unreachable', 'UD port 7174'),
    'req-lost-once': ([ONE.req(), CM_TIMEOUT, ONE.works()], 'timeout', 'then succeeded after 4.',
                      {'reproduce': ['opcode cm_req drop times 1']}),
    'rep-lost-once': ([ONE.req(), ONE.rep(), CM_TIMEOUT, ONE.works()], 'timeout', 'succeeded',
                      {'reproduce': ['dir rx opcode cm_rep drop times 1']}),
    'rep-repeated-first': ([ONE.req(), ONE.rep(), CM_TIMEOUT, ONE.works()[1:]], 'timeout',
                           'succeeded', {'reproduce': ['dir rx opcode cm_rep drop times 1']}),
    'rtu-lost-twice': ([ONE.req(), [ONE.rep(), ONE.rtu(), CM_TIMEOUT] * 3, LATER], 'timeout',
                       'succeeded', {'reproduce': ['opcode cm_rtu drop times 2']}),
    'accepted-late': ([ONE.req(), CM_TIMEOUT, ONE.req(), ONE.mra(), SECOND, ONE.works()[1:]],
                      'slow', 'to accept', {'culprit': SERVER}),
    'accepted-too-late': ([ONE.req(), 3 * SECOND, ONE.client_rej(), ONE.rep()], 'unreachable',
                          'neither accepted nor rejected'),
    'mra-at-once': ([ONE.req(), ONE.mra(), ONE.works()[1:]], None, 'Found nothing wrong'),
    'server-came-back': ([ONE.unanswered(), SECOND, TWO.works()], 'unreachable',
                         'A later connect succeeded'),
    'server-went-away': ([TWO.works(), ONE.unanswered()], 'unreachable', 'has failed since'),
    'reconnect-into-a-black-hole': ([ONE.works(), ONE.stuck(1), TWO.unanswered()], 'blackhole', '',
                                    {'differs_by': None}),
    'connect-during-an-outage': ([ONE.works(), TWO.req(), ONE.stuck(1), ONE.request(1), ONE.ack(1),
                                  CM_TIMEOUT, TWO.works()], 'outage', ''),

    # One direction
    'client-side-works': ([ONE.req(), ONE.rtu(), LATER], None, 'Found nothing wrong'),
    'server-side-works': ([ONE.rep(), LATER], None, 'Found nothing wrong'),
    'server-side-rejects': ([ONE.rej(8)], 'rejected', 'an unknown port', {'culprit': SERVER}),
    'server-side-starts-late': ([ONE.rej(8), SECOND, TWO.rep()], None, 'normal course'),
    'server-side-no-rtu': ([[ONE.rep(), CM_TIMEOUT] * 3], 'unreachable', 'The reply or the RTU'),

    # What differs
    'by-dscp': ([TWO.works(), sent_by(ONE, dscp=26).unanswered()], 'unreachable',
                'fail use DSCP 26, and those that work use DSCP 0', {'differs_by': 'dscp'}),
    'rtu-lost-by-dscp': ([TWO.works(), sent_by(ONE, dscp=26).req(), [ONE.rep(), CM_TIMEOUT] * 3],
                         'unreachable', 'is stuck; the connects that fail use DSCP 26'),
    'by-vlan': ([sent_by(ONE, vlan=7).unanswered(), TWO.works()], 'unreachable', 'VLAN 7',
                {'differs_by': 'vlan'}),
    'by-family': ([ONE.works(), SIX.unanswered()], 'unreachable', 'IPv6', {'differs_by': 'family'}),
    'by-peer': ([Connect(2, server=OTHER_HOST).works(), ONE.unanswered()], 'unreachable',
                'those that work go to 192.0.2.3', {'differs_by': 'peer', 'culprit': SERVER}),
    'by-client': ([Connect(2, OTHER_HOST).works(), ONE.unanswered()], 'unreachable',
                  'those that work come from 192.0.2.3', {'culprit': CLIENT}),
    'by-sport': (in_parallel([sent_by(Connect(n), sport=50000 + n) for n in (1, 2)],
                             [sent_by(Connect(n), sport=50000 + n) for n in (3, 4)]),
                 'unreachable', 'source port 50001 and 50002', {'differs_by': 'sport', 'count': 2}),
    'by-time-only': ([[sent_by(Connect(n), sport=50000 + n).works() for n in (3, 4)],
                      [sent_by(Connect(n), sport=50000 + n).unanswered() for n in (1, 2)]],
                     'unreachable', 'never answered', {'differs_by': None}),

    # ICMP
    'router-rejects': (refused(ONE, 3, 3), 'filtered', 'A firewall at 192.0.2.254',
                       {'culprit': ROUTER, 'count': 2}),
    'short-quote': (refused(ONE, 3, 13, quoted=28), 'filtered', 'prohibited'),
    'only-errors': ([icmp(ROUTER, ONE.request(0), 11, 0)], 'hop_limit', 'too low, or the routes'),
    'answers-refused': ([[ONE.req(), ONE.rep(), icmp(CLIENT, ONE.rep(), 3, 10), CM_TIMEOUT] * 3],
                        'filtered', 'from 192.0.2.2 to 192.0.2.1', {'culprit': CLIENT}),
    'acks-refused': ([[ONE.request(0), ONE.ack(0), icmp(CLIENT, ONE.ack(0), 3, 10), 70 * MS] * 8],
                     'filtered', 'from 192.0.2.2 to 192.0.2.1'),
    'host-down': (refused(ONE, 3, 1), 'unreachable', 'does not answer on its link'),
    'route-lost': ([ONE.works(), icmp(ROUTER, ONE.request(1), 3, 0), ONE.stuck(1)], 'blackhole',
                   'no route', {'culprit': ROUTER}),
    'route-came-back': ([ONE.works(), icmp(ROUTER, ONE.request(1), 3, 0), ONE.stuck(1),
                         ONE.request(1), ONE.ack(1)], 'outage', 'no route'),
    'too-big-ipv6': ([SIX.works(), icmp('2001:db8::fe', SIX.request(1, 4096), 2, 0, 1500),
                      SIX.stuck(1, payload=4096)], 'blackhole', 'an MTU of 1500',
                     {'differs_by': 'size'}),
    'traceroute': ([ONE.works(), icmp(ROUTER, Connect(2, server=OTHER_HOST).req(), 11, 0,
                                      quoted=28)], None, 'Found nothing wrong'),

    # GIDs
    'versions': ([[V1.request(0), BACK.request(500), 70 * MS] * 8], 'gid_mismatch',
                 '192.0.2.1 sends RoCEv1, but 192.0.2.2 sends RoCEv2', {'count': 1}),
    'versions-cm': ([[V1.req(), ONE.rep(), CM_TIMEOUT] * 3], 'gid_mismatch', 'RoCE versions'),
    'v1-works': ([V1.works(), BACK.works()], None, 'Found nothing wrong'),
    'scopes': (LINK_LOCAL.stuck(), 'gid_mismatch', 'link-local GID', {'culprit': 'fe80::1'}),
    'scopes-cm': (LINK_LOCAL.unanswered(), 'gid_mismatch', 'link-local GID fe80::1'),
    'families': ([[ONE.request(0), Connect(2, SIX.server, SIX.client).request(500), 70 * MS] * 8],
                 'gid_mismatch', 'different address families'),
    'answers-from-elsewhere': (
        [[ONE.request(9), ONE._replace(server=OTHER_HOST).ack(9), 70 * MS] * 8], 'gid_mismatch',
        'the answers go from 192.0.2.3 to 192.0.2.1'),
    'replies-to-elsewhere': ([[ONE.req(), ONE._replace(client=OTHER_HOST).rep(), CM_TIMEOUT] * 3],
                             'gid_mismatch', 'the answers go from 192.0.2.2 to 192.0.2.3'),
    'mtus-differ-harmlessly': ([BACK.works(), ONE._replace(mtu=4096).works()], None,
                               'Found nothing wrong'),
}


@test(cases=STORIES)
def story(steps, *answer):
    expect(diagnose(timed(steps)), *answer)


@test()
def different_causes_stay_apart():
    report = diagnose(timed(ONE.req(), ONE.rej(8), TWO.req(), TWO.rej(3), SIX.unanswered()))
    equal({(finding['cause'], finding['reason']) for finding in roots(report)},
          {('rejected', 8), ('rejected', 3), ('unreachable', None)})


@test()
def an_error_explains_no_loss_at_another_time():
    report = diagnose(timed(ONE.works(), ONE.request(1), 70 * MS, ONE.request(1), ONE.ack(1),
                            30 * SECOND, icmp(ROUTER, TWO.request(0), 11, 0)))
    equal([finding['cause'] for finding in roots(report)], ['hop_limit', 'timeout'])


@test()
def a_short_snap_length_leaves_the_reason_and_the_port():
    path = write_pcap(scratch() / 'cut.pcap', [])
    with path.open('ab') as file:
        for frame in SIX.req(), SIX.rej(8):
            file.write(struct.pack('<4I', 1, 0, 128, len(frame)) + frame[:128])
    expect(rdmafault_json('diagnose', path), 'rejected', 'port 7174, with reason 8')


LOST_REP = [ONE.req(), ONE.rep(), CM_TIMEOUT] * 3
BOTH_ENDS = {
    'req-lost': (ONE.unanswered(), [], 'never answered', 'near.pcap has the REQ'),
    'req-ignored': (ONE.unanswered(), ONE.unanswered(), 'never answered', 'Both captures have'),
    'rep-lost': (ONE.unanswered(), LOST_REP, 'never reached', 'far.pcap has the REP'),
}


@test(cases=BOTH_ENDS)
def two_captures(near, far, verdict, evidence):
    """The far clock is an hour behind."""
    captures = timed(TWO.works(), near), timed(TWO.works(), far, start=EPOCH - 3600 * SECOND)
    paths = saved(captures)
    for files in paths, paths[::-1]:
        report = rdmafault_json('diagnose', *files)
        expect(report, 'unreachable', verdict, {'count': 1})
        contains(' '.join(report['findings'][0]['evidence']), evidence)


@test()
def two_captures_count_an_error_once():
    steps = refused(ONE, 3, 13, sender=SERVER)
    expect(diagnose(timed(steps), timed(steps, start=EPOCH + MS)), 'filtered', 'firewall',
           {'count': 2})


@test()
def each_rule_makes_a_scenario():
    """Writing a scenario parses the rules of the first finding."""
    seen = set()
    for steps, cause, *_ in STORIES.values():
        path = write_pcap(scratch() / 'story.pcap', timed(steps))
        rules = cause and tuple(rdmafault_json('diagnose', path)['findings'][0]['reproduce'])
        if cause and rules not in seen:
            seen.add(rules)
            contains(rdmafault('diagnose', path, '--scenario', '/dev/stdout').stdout, 'scenario 1')
