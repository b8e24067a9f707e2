# SPDX-License-Identifier: GPL-2.0
"""These tests check the findings of diagnose, and its output, on synthetic captures."""

import os
import pty
import re
import subprocess
from html.parser import HTMLParser

from lib import packets
from lib.ktap import contains, defer, equal, test
from lib.lab import scratch
from lib.packets import (ACCESS_NAK, CNP, MS, MTU, READ, READ_FIRST, READ_LAST, READ_MIDDLE,
                         READ_ONLY, RNR_NAK, SEND, SEQUENCE_NAK, US, Story, write_pcap)
from lib.shell import CONTROLLER, rdmafault, rdmafault_json, run, start

TIMEOUT_14 = 4096 << 14


def saved(story, name='story.pcap'):
    return write_pcap(scratch() / name, story.frames)


def findings(story, *options):
    return rdmafault_json('diagnose', saved(story), *options)['findings']


def said(finding):
    return ' '.join(finding['evidence'] + finding['advice'])


def lose_request(story, psn, timeout=TIMEOUT_14, qp=0):
    story.request(psn, qp=qp)
    story.wait(timeout)
    story.exchange([psn], qp)


def lose_middle(story, psn, qp=0):
    """This uses three PSNs, and the responder NAKs the second."""
    for each in range(psn, psn + 3):
        story.request(each, qp=qp)
    story.respond(psn + 1, syndrome=SEQUENCE_NAK, qp=qp)
    story.request(psn + 1, qp=qp)
    story.exchange([psn + 2], qp)


def refuse(story, psn, qp=0):
    story.request(psn, SEND, qp)
    story.respond(psn, syndrome=RNR_NAK, qp=qp)
    story.wait(656 * MS)
    story.request(psn, SEND, qp)
    story.respond(psn, qp=qp)


def read(story, psn, parts=(0, 1, 2), qp=0):
    """This READ uses three PSNs. Only the responses in parts are captured."""
    story.request(psn, READ, qp, length=3 * MTU)
    for part in parts:
        story.respond(psn + part, (READ_FIRST, READ_MIDDLE, READ_LAST)[part], qp, payload=MTU)


def every_cause():
    story = Story()
    for qp in range(4):
        story.exchange(range(1000 * qp, 1000 * qp + 10), qp)
    for psn in range(10, 40, 3):
        lose_middle(story, psn)
    lose_request(story, 1010, qp=1)
    refuse(story, 2010, qp=2)
    read(story, 3010, (1,), qp=3)
    read(story, 3010, qp=3)
    return story


@test()
def findings_are_ranked_by_time_lost():
    report = rdmafault_json('diagnose', saved(story := every_cause()))
    equal([(finding['cause'], finding['count'],
            report['connections'][finding['connection']]['lqpn'])
           for finding in report['findings']],
          [('rnr', 1, 0x102), ('timeout', 1, 0x101), ('sequence', 10, 0x100),
           ('implied', 1, 0x103)])
    rnr, timeout, sequence, implied = report['findings']
    equal(timeout['time_lost_ns'], TIMEOUT_14 + 10 * US)
    equal(sum(finding['time_lost_ns'] for finding in report['findings']),
          report['totals']['recovery_ns'])
    [episode] = timeout['episodes']
    equal([episode['psn'], story.frames[episode['frame'] - 1][1]],
          [1010, story.frames[episode['frame'] - 2][1]])

    contains(said(rnr), 'min_rnr_timer is 0 (655.4ms)', 'longest wait', 'too shallow')
    contains(said(timeout), 'is 14 (67.1ms)')
    contains(said(implied), 'share this QP')
    equal([line.split(':')[0] for line in sequence['advice']],
          ['Link errors', 'Buffers', 'PFC', 'ECN'])


@test()
def the_verdict_has_the_cost_of_timeouts_that_come_with_naks():
    story = Story()
    for psn in range(0, 30, 3):
        lose_middle(story, psn)
    lose_request(story, 30)
    contains(rdmafault_json('diagnose', saved(story))['verdict'], '10 sequence NAKs cost',
             'which cost 67.1ms')


@test()
def late_answers_mean_that_the_timeout_is_too_short():
    story = Story()
    for psn in range(5):
        for _ in range(3):
            story.request(psn)
            story.wait(4096 << 10)
        for _ in range(3):
            story.respond(psn)
    [finding] = findings(story)
    equal(finding['count'], 10)
    contains(said(finding), 'In 10 timeouts', 'too short', 'from 10 (4.2ms) to 15 (134.2ms)')
    assert 'Link errors' not in said(finding)


@test(cases={'below-the-floor': (17, None), 'to-the-floor': (18, 'from 18 to 16 (268.4ms)'),
             'survives-the-stall': (22, 'from 22 to 20 (4.29s)')})
def a_lower_timeout_is_one_that_works_and_is_safe(timeout, advice):
    """A ConnectX treats a code below 16 as 16, and seven retries must outlast the stall."""
    story = Story()
    story.exchange(range(20))
    lose_request(story, 20, 4096 << timeout)
    equal(re.findall(r"lower the QP's timeout (.*?\))", said(*findings(story))),
          [advice] if advice else [])


@test()
def a_fitting_timeout_gets_no_advice():
    story = Story()
    story.exchange(range(20), rtt=5 * MS)
    lose_request(story, 20)
    assert not re.search('too short|longer than needed', said(*findings(story)))


@test()
def a_nak_that_the_requester_ignores_makes_a_timeout():
    story = Story()
    story.request(0)
    story.request(1)
    story.respond(0, syndrome=SEQUENCE_NAK)
    story.wait(TIMEOUT_14)
    story.exchange([0, 1])
    [finding] = findings(story)
    contains(said(finding), 'still waited for the ACK timeout')
    equal([finding['cause'], findings(story, '--timeout', 18)[0]['cause']], ['timeout', 'sequence'])


@test()
def a_missed_read_response_taints_nothing_later():
    story = Story()
    read(story, 0, (0, 2))
    for psn in range(3, 400, 4):
        read(story, psn)
        story.exchange([psn + 3], rtt=MS)
    read(story, 403, (1, 2))
    read(story, 403)
    read(story, 406, (0, 2))
    story.wait(1000 * MS)
    lose_request(story, 409)
    report = rdmafault_json('diagnose', saved(story))
    equal([(finding['cause'], finding['count'], finding['time_lost_ns'])
           for finding in report['findings']],
          [('timeout', 1, TIMEOUT_14 + 10 * US), ('implied', 1, 20 * US)])
    equal(report['connections'][0]['missed_packets'], 2)


@test()
def reordered_requests_are_not_retransmissions():
    story = Story()
    for psn in 0, 2, 1, 3:
        story.request(psn)
    story.respond(3)
    report = rdmafault_json('diagnose', saved(story))
    equal([report['findings'], report['connections'][0]['reordered_packets']], [[], 1])


@test()
def one_immediate_retransmission_is_not_a_copy():
    story = Story()
    story.exchange(range(10))
    lose_request(story, 10, timeout=0)
    report = rdmafault_json('diagnose', saved(story))
    equal([report['captures'][0]['copies'], report['totals']['retransmitted_packets']], [0, 1])


@test()
def qps_in_step_are_told_apart():
    """The QPs have the same PSNs and UDP ports, and are answered in reverse order."""
    story = Story()
    for psn in range(4):
        for qp in range(4):
            story.request(psn, qp=qp)
        for qp in reversed(range(4)):
            story.respond(psn, qp=qp)
    lose_middle(story, 4, qp=2)
    story.exchange(range(4, 6), qp=0)
    refuse(story, 4, qp=3)
    report = rdmafault_json('diagnose', saved(story))
    equal([(each['lqpn'], each['rqpn']) for each in report['connections']],
          [(0x100 + qp, 0x200 + qp) for qp in range(4)])
    equal([(finding['cause'], finding['connection']) for finding in report['findings']],
          [('rnr', 3), ('sequence', 2)])


@test(cases={'apart': (251,), 'in-step': (0,)})
def thousands_of_qps_are_paired(spacing):
    story = Story()
    for step in Story.request, Story.respond:
        for qp in range(5000):
            step(story, qp * spacing, qp=qp)
    equal([(each['lqpn'], each['rqpn'])
           for each in rdmafault_json('diagnose', saved(story))['connections']],
          [(0x100 + qp, 0x200 + qp) for qp in range(5000)])


@test()
def a_qp_number_used_again_is_a_new_connection():
    story = Story()
    for first in 0x700000, 0x100000, 0x100000:
        story.exchange(range(first, first + 5))
        story.wait(60_000 * MS)
    report = rdmafault_json('diagnose', saved(story))
    equal([[each['responses'] for each in report['connections']], report['findings']],
          [[5] * 3, []])


@test()
def signs_of_the_fabric_and_fatal_naks():
    story = Story()
    for psn in range(20):
        story.request(psn, tos=3)
        story.respond(0, CNP)
        story.respond(psn)
    story.request(20)
    time, frame = story.frames.pop()
    story.add(frame[:-1] + bytes([frame[-1] ^ 1]))
    story.respond(20, syndrome=ACCESS_NAK)
    story.add(packets.pfc(3, 0xffff))
    story.add(packets.pfc(3, 0))
    report = rdmafault_json('diagnose', saved(story))
    equal([report['totals'][key] for key in ('bad_icrcs', 'ce_marks', 'cnps', 'pfc_frames')],
          [1, 20, 20, 2])
    equal([finding['cause'] for finding in report['findings']],
          ['access', 'icrc', 'pfc', 'ecn', 'error'])
    for finding, words in zip(report['findings'], ('status 10', 'frame 61', 'priority 3', 'CNP')):
        contains(said(finding), words)


def causes_in(report):
    return [(finding['cause'], finding['count']) for finding in report['findings']]


@test(cases={'invalid': ('invalid', 0x61, 'status 9', 'max_rd_atomic'),
             'access': ('access', ACCESS_NAK, 'status 10', 'rkey'),
             'operation': ('operation', 0x63, 'status 11', 'lkey')})
def a_failed_qp_ranks_above_earlier_congestion(cause, syndrome, status, advice):
    """Neither finding has a time lost, so their severities decide."""
    story = Story()
    for psn in range(20):
        story.request(psn, tos=3)
        story.respond(psn)
    story.request(5000, qp=1)
    story.respond(5000, syndrome=syndrome, qp=1)
    failure, congestion, error = findings(story)
    equal([error['cause'], error['caused_by'], f'status {error["status"]}'], ['error', 0, status])
    equal([failure['cause'], congestion['cause']], [cause, 'ecn'])
    contains(said(failure), status, advice)


@test()
def a_clock_that_steps_back_hides_no_later_stall():
    story = Story()
    story.exchange(range(10))
    story.wait(-1000 * MS)
    story.exchange(range(10, 20))
    lose_request(story, 20)
    report = rdmafault_json('diagnose', saved(story))
    equal([causes_in(report), report['totals']['recovery_ns']],
          [[('timeout', 1)], TIMEOUT_14 + 10 * US])
    contains(' '.join(report['notes']), '1 step back')


@test(cases={'qpn': (48, 0x10), 'psn-ahead': (52, 0x10), 'psn-far': (51, 0x10),
             'psn-behind': (53, 0x08)})
def a_damaged_header_is_not_believed(offset, bit):
    story = Story()
    story.exchange(range(10))
    story.request(10)
    frame = bytearray(story.frames.pop()[1])
    frame[offset] ^= bit
    story.add(bytes(frame))
    story.request(11)
    story.respond(10, syndrome=SEQUENCE_NAK)
    story.exchange(range(10, 100))
    report = rdmafault_json('diagnose', saved(story))
    [connection] = report['connections']
    equal([sorted(causes_in(report)), connection['retransmitted_packets'],
           connection['missed_packets'], report['notes']],
          [[('icrc', 1), ('sequence', 1)], 2, 0, []])
    # A damaged QPN does not show which connection lost the packet.
    equal([each['caused_by'] for each in report['findings']], [None, None if offset == 48 else 0])


@test(cases={'answered': (True,), 'unanswered': (False,)})
def marks_on_read_responses(answered):
    story = Story()
    for psn in range(30):
        story.request(psn, READ, length=64)
        story.add(packets.roce_v2('192.0.2.2', '192.0.2.1',
                                  packets.transport(READ_ONLY, 0x100, psn, payload=64), 3))
        if answered:
            story.request(0, CNP)
    report = rdmafault_json('diagnose', saved(story))
    [connection], [finding] = report['connections'], report['findings']
    equal([connection['cnps'], 'No CNP' in said(finding)], [30 * answered, not answered])


@test(cases={'spike': (0, [('slow', 10)]), 'long-path': (200 * MS, [])})
def slow_round_trips(usual, wanted):
    story = Story()
    story.exchange(range(10), rtt=usual)
    story.exchange(range(10, 20), rtt=900 * MS)
    report = rdmafault_json('diagnose', saved(story))
    equal(causes_in(report), wanted)
    equal([each['time_lost_ns'] for each in report['findings']], [9000 * MS] * len(wanted))


@test(cases={'for-long': (30_000 * MS, [('unanswered', 1)]), 'at-the-end': (MS, [])})
def a_request_is_never_answered(wait, wanted):
    story = Story()
    story.exchange(range(11), qp=0)
    story.frames.pop()
    story.wait(wait)
    story.exchange(range(5000, 5010), qp=1)
    equal(causes_in(rdmafault_json('diagnose', saved(story))), wanted)


@test()
def a_brief_pause_is_only_counted():
    story = Story()
    story.exchange(range(10))
    story.add(packets.pfc(0, 0xfffe))
    report = rdmafault_json('diagnose', saved(story))
    equal([report['findings'], report['totals']['pfc_frames']], [[], 1])


@test(cases={'requests': (True,), 'responses': (False,)})
def both_ends_show_the_direction(requests):
    """The clocks are an hour apart, and the far capture starts late and misses a packet."""
    near = Story()
    near.exchange(range(50))
    lose_request(near, 50)
    near.exchange(range(51, 60))
    far = Story()
    far.frames = near.frames[20:40] + near.frames[41:100] + near.frames[100 + requests:]
    if not requests:
        far.frames.insert(80, (near.frames[100][0] + US, near.frames[102][1]))
    far.frames = [(time + 3_600_000 * MS, frame) for time, frame in far.frames]
    paths = [saved(near, 'near'), saved(far, 'far')]
    for _ in range(2):
        report = rdmafault_json('diagnose', *paths)
        [connection], [finding] = report['connections'], report['findings']
        equal([connection['requests_lost'], connection['responses_lost']], [requests, not requests])
        equal(paths[connection['capture']].name, 'near')
        contains(said(finding), '192.0.2.1 -> 192.0.2.2 lost 1 request' if requests else
                 '192.0.2.2 -> 192.0.2.1 lost 1 response')
        paths.reverse()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ''
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@test()
def the_page_stands_alone_and_names_stay_text():
    path = saved(every_cause(), '<img src=x>"&amp;\x1b[2J\udcff')
    done = rdmafault('diagnose', path, '--html', path.parent / 'page')
    contains(done.stdout, r'\x1b[2J\xff')
    contains(rdmafault_json('diagnose', path)['captures'][0]['file'], '"&amp;\x1b[2J\ufffd')
    page = Page(path.parent / 'page')
    contains(page.text, 'src=x>', '&amp;', '10 sequence NAKs')
    tags = [tag for tag, _ in page.tags]
    assert tags.count('svg') == 4 and not {'img', 'script', 'link'} & set(tags)
    assert all(attributes.get('href', '#')[0] == '#' for _, attributes in page.tags)
    equal([attributes['class'] for tag, attributes in page.tags if tag == 'rect'],
          ['rnr', 'timeout', *['sequence'] * 10, 'implied'])


def long_story(repeats):
    story = Story()
    for psn in range(0, 3 * repeats, 3):
        lose_middle(story, psn)
    return saved(story)


@test()
def memory_and_page_do_not_grow_with_the_file():
    def sizes(repeats):
        page = scratch() / 'page'
        done = run('/usr/bin/time', '-f', '%M', CONTROLLER, 'diagnose', long_story(repeats),
                   '--html', page)
        contains(done.stdout, f'{repeats} sequence NAKs')
        return int(done.stderr), page.stat().st_size
    (short_kib, short_page), (long_kib, long_page) = sizes(4000), sizes(32000)
    assert long_kib < short_kib + 1024 and long_page < 1.2 * short_page, (short_kib, long_kib)


@test()
def a_terminal_gets_a_progress_bar():
    path = long_story(4000)
    equal(rdmafault('diagnose', path).stderr, '')
    ours, theirs = pty.openpty()
    defer(os.close, ours)
    defer(os.close, theirs)
    equal(start(CONTROLLER, 'diagnose', path, stdout=subprocess.DEVNULL, stderr=theirs).wait(), 0)
    shown = b''
    while not shown.endswith(b'frames\r\x1b[K'):
        shown += os.read(ours, 4096)
    assert re.search(rb'\[#+ +\] +\d+% +16384 frames', shown), shown
