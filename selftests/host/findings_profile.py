# SPDX-License-Identifier: GPL-2.0
"""With --profile, diagnose judges a capture by that NIC's timers. The times are published ones."""

from host.findings import findings, lose_request, said, saved
from lib.ktap import contains, equal, test
from lib.packets import CNP, MS, RNR_NAK, SEND, SEQUENCE_NAK, US, Story
from lib.shell import rdmafault, rdmafault_json

PROFILE = '--profile', 'connectx6'
CE = 3


def healthy():
    story = Story()
    story.exchange(range(50))
    return story


def connection(story, *options):
    return rdmafault_json('diagnose', saved(story), *options)['connections'][0]


@test()
def adaptive_retransmission_says_nothing_of_the_timeout():
    story = healthy()
    for psn in range(50, 60):
        lose_request(story, psn, 20700 * US)
    for options, sentence in {(): 'timeout of 16 or less, the QP fails with status 12 after 3.66s',
                              ('--timeout', 20): '7, the QP fails with status 12 after 59.',
                              ('--timeout', 10): 'treats as 16'}.items():
        early, finding = findings(story, *PROFILE, *options)
        equal([early['cause'], finding['cause'], finding['count'], finding['caused_by']],
              ['adaptive', 'timeout', 10, 0])
        contains(said(finding), sentence, "whatever the QP's timeout is")
        assert 'lower' not in said(finding) and 'estimated' not in said(finding), said(finding)
    unknown = connection(story, *PROFILE)
    equal([unknown[key] for key in ('profile', 'timeout', 'time_to_failure_ns')],
          ['connectx6', None, None])
    for timeout, published_ms in (14, 3662), (17, 7152), (18, 14668), (19, 29701), (20, 59766):
        found = connection(story, *PROFILE, '--timeout', timeout)['time_to_failure_ns']
        assert abs(found / MS / published_ms - 1) < 0.05, (timeout, found)


@test()
def adaptive_retransmission_is_a_timeout_in_a_capture_with_gaps():
    story = healthy()
    story.exchange(range(55, 60))
    lose_request(story, 60, 12 * MS)
    equal([[each['cause'] for each in findings(story, '--timeout', 20, *options)]
           for options in ((), PROFILE)], [['unknown'], ['adaptive', 'timeout']])


@test()
def higher_timeout_is_not_advised_against_adaptive_retransmissions():
    story = healthy()
    for psn in range(50, 55):
        story.request(psn)
        story.wait(38 * MS)
        story.request(psn)
        story.wait(10 * MS)
        story.respond(psn)
        story.wait(10 * MS)
        story.respond(psn)
    for options in (), (*PROFILE, '--timeout', 14):
        text = ' '.join(map(said, findings(story, *options)))
        assert 'Raise' not in text and 'a higher timeout does not prevent' in text, text


@test()
def slow_round_trips_do_not_prove_that_nothing_was_lost():
    story = Story()
    for psn in range(50):
        story.request(psn)
        story.wait(25 * MS)
        story.respond(psn)
    lose_request(story, 50, 38 * MS)
    _, timeouts = findings(story, *PROFILE)
    contains(timeouts['verdict'], 'cannot tell')
    contains(said(timeouts), 'Link errors')


def losses_with_cnps():
    story = healthy()
    for psn in range(50, 90, 2):
        story.request(psn)
        story.request(psn + 1)
        story.respond(psn, syndrome=SEQUENCE_NAK)
        story.respond(0, CNP)
        story.request(psn)
        story.exchange([psn + 1])
    return story


@test()
def cnp_with_a_nak_is_not_congestion():
    story = losses_with_cnps()
    for options in (), PROFILE:
        [finding] = findings(story, *options)
        assert 'congested' not in said(finding) and '20 CNPs, but no CE' in said(finding), finding
    for psn in range(90, 105):
        story.request(psn, tos=CE)
        story.respond(0, CNP)
        story.respond(psn)
    lost, congested = findings(story, *PROFILE)
    contains(said(lost), 'The path is congested')
    equal([congested['cause'], congested['count']], ['ecn', 30])


@test()
def rnr_wait_is_the_nics():
    story = healthy()
    story.request(50, SEND)
    story.respond(50, syndrome=RNR_NAK)
    story.wait(2230 * MS)
    story.request(50, SEND)
    story.respond(50)
    contains(said(findings(story, *PROFILE)[0]), 'stops the QP for 2.23s')


@test()
def wrong_profile_is_named():
    path = saved(healthy())
    contains(rdmafault('diagnose', path, '--profile', 'cx7', status=1).stderr, 'connectx6, none')
    equal(rdmafault('diagnose', path, '--profile', 'NONE').stdout,
          rdmafault('diagnose', path).stdout)
