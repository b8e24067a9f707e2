# SPDX-License-Identifier: GPL-2.0
"""A merged report passes only if its runs belong together."""

import json
from xml.etree import ElementTree

from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.scenario import failures, scenario_file
from lib.shell import rdmafault, rdmafault_json

LINES = ('param time 1ms', 'duration 1m', 'add at verbs delay $time', 'expect status = 0')
WITH_AND_WITHOUT = {'checksum': ((),), 'no checksum': (('checksum',),)}
# Reports that users have stored contain these checksums.
RELEASED = {
    'ack-timeout-spikes': 2316387067, 'acks-lost': 3234495347, 'cm-reply-lost': 312700138,
    'dead-after-connect': 1638965988, 'dead-mid-run': 4194455322, 'dirty-link': 3932803121,
    'ecn-lost-cnps': 3996006644, 'flapping-link': 1093200812, 'ghost-packets': 3976955197,
    'implied-naks': 2779077022, 'incast': 1018824438, 'nvme-reconnect': 4067815847,
    'one-direction-dead': 1090583990, 'one-path-dead': 2155988911, 'pfc-deadlock': 2470160829,
    'pfc-storm': 3110449379, 'rnr-bursts': 3007456953, 'rnr-first-send': 2530647171,
    'rnr-stall': 1989183899, 'sequence-errors': 3506165920,
}


def report(host, *options, lines=LINES, name='test', without=(), **changes):
    """Returns a real report. The run uses --no-faults to need no device, which is then hidden."""
    path = scratch() / f'{host}.json'
    rdmafault('scenario', 'run', scenario_file(*lines, name=name), '--no-faults', '--host', host,
              '--report', path, *options, '--', 'true', host)
    data = {**json.loads(path.read_text()), 'faults': True, **changes}
    path.write_text(json.dumps({key: data[key] for key in data if key not in without}))
    return path


def failed(*paths):
    """Returns the checks that the last run fails, after comparing them with the JUnit file."""
    junit = scratch() / 'junit.xml'
    merged = rdmafault_json('scenario', 'report', '--junit', junit, *paths, status=3)
    found = failures(merged['runs'][-1])
    equal([merged['verdict'], merged['passed']], ['failed', len(paths) - 1])
    equal([case.get('name') for case in ElementTree.parse(junit).findall('*/*[failure]')], found)
    return found


@test(cases=WITH_AND_WITHOUT)
def different_scenarios_do_not_pass(without):
    first = report('a', without=without)
    for other in ({'name': 'other'}, {'lines': (*LINES, 'add at verbs delay 2ms')},
                  {'lines': (*LINES[:2], 'add at verbs delay 2ms', LINES[3])},
                  {'lines': (*LINES[:3], 'expect status < 9')},
                  {'lines': (LINES[0], 'duration 2m', *LINES[2:])}):
        equal(failed(first, report('b', without=without, **other)), ['the same scenario ran'])


@test(cases=WITH_AND_WITHOUT)
def hosts_may_differ_in_parameters_selectors_command_and_comments(without):
    merged = rdmafault_json('scenario', 'report', report('a'),
                            report('b', '--set', 'time=2ms', without=without),
                            report('c', 'type', 'rc', without=without),
                            report('a', without=without,
                                   lines=('# Mine', *(f'{line}  # too\r' for line in LINES))))
    equal([merged['verdict'], merged['passed'], merged['faults']], ['passed', 4, True])


@test()
def the_part_without_wire_is_compared_if_both_reports_know_it():
    """A report from before the part was added has only the first checksum."""
    first, second = ({'lines': (*LINES, 'without wire', f'add delay {time}', LINES[3])}
                     for time in ('1ms', '2ms'))
    equal(failed(report('a', **first), report('b', **second)), ['the same scenario ran'])
    older = report('b', without=('without_wire_checksum', 'plane', 'plane_reason', 'without_wire'))
    equal(rdmafault_json('scenario', 'report', report('a', '--plane', 'verbs', **first),
                         older)['passed'], 2)


@test()
def a_cure_merges_only_with_the_same_cure():
    first, second = ({'lines': (*LINES, 'with cure', f'add at verbs delay {time}', LINES[3],
                                'without wire', 'add delay 1ms', LINES[3])}
                     for time in ('1ms', '2ms'))
    cured = report('a', '--cure', **first)
    for other in report('b', **first), report('b', '--cure', **second):
        equal(failed(cured, other), ['the same scenario ran'])
    merged = rdmafault_json('scenario', 'report', cured, report('b', '--cure', **first))
    equal([merged['passed'], merged['cure']], [2, True])
    # A cure changes neither of the other checksums, so a report from before it still merges.
    older = report('b', lines=LINES + first['lines'][-3:], without=('cure', 'cure_checksum'))
    equal(rdmafault_json('scenario', 'report', report('a', **first), older)['cure'], False)


@test()
def a_control_does_not_pass_for_a_run_with_faults():
    controls = report('a', faults=False), report('b', faults=False)
    equal(failed(report('c'), controls[0]), ['the faults were on'])
    junit = scratch() / 'junit.xml'
    contains(rdmafault('scenario', 'report', '--junit', junit, *controls).stdout,
             '2 of 2 runs passed (control run with --no-faults)')
    equal(ElementTree.parse(junit).getroot()[0].get('name'), 'test.a.no-faults')
    equal(rdmafault_json('scenario', 'report', *controls)['faults'], False)


@test()
def a_run_counts_once():
    path = report('a')
    equal(failed(path, path), ['the run is counted once'])


@test()
def a_verdict_must_follow_from_its_checks():
    for results in ['passed', 'failed'], ['passed', 'error'], ['skipped'], []:
        checks = [{'expect': 'x', 'result': result, 'detail': ''} for result in results]
        merged = rdmafault_json('scenario', 'report', report('a', expectations=checks), status=3)
        contains(failures(merged['runs'][0]), 'the verdict follows from the checks')


@test()
def a_failure_is_not_hidden_behind_a_pass_in_one_file():
    joined = report('a').read_text() + '\n' + report('b', verdict='failed').read_text()
    contains(rdmafault('scenario', 'report', '/dev/stdin', input=joined, status=1).stderr,
             'more than one report')


@test()
def catalogue_keeps_the_checksums_of_stored_reports():
    """No such link exists, so each run is refused after writing its unfinished report."""
    path = scratch() / 'report.json'
    for name, checksum in RELEASED.items():
        rdmafault('scenario', 'run', name, '--report', path, 'link', 'nowhere', status=None)
        equal(json.loads(path.read_text())['checksum'], checksum, name)
