# SPDX-License-Identifier: GPL-2.0
"""No output may destroy another file or be left stale. guest/outputs.py has more such tests."""

import gzip
import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.outputs import contents, refused
from lib.shell import CONTROLLER, ROOT, rdmafault, run, start

# It needs neither the module nor a device.
RUN = ('scenario', 'run', 'my.scenario', '--no-faults')
TRUE = ('--', 'true')
BOTH = ('--report', 'db1.json', '--junit', 'db1.xml')


def workplace():
    """Returns a directory with a scenario, a capture, and the passing reports of two hosts."""
    folder = scratch()
    (folder / 'my.scenario').write_text('scenario 1\nduration 1m\nadd at verbs delay 1ms\n'
                                        'expect status = 0\n')
    shutil.copy(ROOT / 'selftests/captures/rnr.pcap', folder)
    for host in 'db1', 'db2':
        rdmafault(*RUN, '--host', host, '--report', f'{host}.json', '--junit', f'{host}.xml', *TRUE,
                  cwd=folder)
    return folder


def verdict(path):
    return json.loads(path.read_text())['verdict']


@test(cases={option: (f'--{option}',) for option in ('junit', 'report')})
def a_glob_does_not_cost_the_first_hosts_report(option):
    refused(workplace(), 'db1.json is not a', 'scenario', 'report', option, 'db1.json', 'db2.json')


@test()
def a_scenario_is_not_taken_for_a_report():
    folder = workplace()
    for option in '--junit', '--report':
        refused(folder, 'my.scenario is not', 'scenario', 'run', option, 'my.scenario', 'comm', 'x')


@test()
def a_capture_is_not_taken_for_a_page():
    folder = workplace()
    for name in 'client.pcap.gz', 'server.pcap.gz':
        (folder / name).write_bytes(gzip.compress((folder / 'rnr.pcap').read_bytes()))
    refused(folder, 'is not a page', 'diagnose', '--html', 'client.pcap.gz', 'server.pcap.gz')


@test()
def files_that_only_look_like_ours_are_kept():
    folder = workplace()
    (folder / 'pytest.xml').write_text('<?xml version="1.0" encoding="UTF-8"?>\n<testsuites>\n')
    (folder / 'index.html').write_text('<!DOCTYPE html>\n<title>Home</title>\n')
    (folder / 'history').write_text((folder / 'db1.json').read_text() * 2)
    rdmafault('scenario', 'report', '--report', 'all.json', 'db1.json', cwd=folder)
    refused(folder, 'is not a JUnit', *RUN, '--junit', 'pytest.xml', *TRUE)
    refused(folder, 'is not a page', 'diagnose', 'rnr.pcap', '--html', 'index.html')
    for name in 'history', 'all.json', 'db1.xml':
        refused(folder, f'{name} is not the report', *RUN, '--report', name, *TRUE)


@test()
def an_input_or_another_output_is_known_by_any_name():
    folder = workplace()
    os.link(folder / 'db1.json', folder / 'hard')
    for link, target in ('soft', 'db1.json'), ('dangling', 'new'), ('here', '.'):
        (folder / link).symlink_to(target)
    for name in 'db1.json', 'hard', 'soft', 'here/db1.json':
        refused(folder, 'overwrite the input', 'scenario', 'report', '--report', name, 'db1.json')
        refused(folder, 'two outputs', *RUN, '--report', 'db1.json', '--junit', name, *TRUE)
    for name in 'new', 'dangling', 'here/new':
        refused(folder, 'two outputs', *RUN, '--report', 'new', '--junit', name, *TRUE)
    contains(run('sh', '-c', '"$0" diagnose rnr.pcap --html page > page', CONTROLLER, cwd=folder,
                 status=1).stderr, 'two outputs')


@test()
def what_the_command_wrote_meanwhile_is_kept():
    folder = workplace()
    done = rdmafault(*RUN, *BOTH, '--', 'sh', '-c', 'echo mine > db1.json', cwd=folder, status=2)
    contains(done.stderr, 'db1.json is not the report', 'my: passed')
    equal((folder / 'db1.json').read_text(), 'mine\n')


@test()
def no_pass_outlives_an_early_failure():
    folder = workplace()
    passing = contents(folder)
    for call in (('--seed', 'x', *RUN[2:]), ('--sed', '1', *RUN[2:]), ('--hosts', 'a', *RUN[2:]),
                 ('--set', 'x', *RUN[2:]), ('none.scenario',), ('rnr.pcap',), ()):
        for name, data in passing.items():
            (folder / name).write_bytes(data)
        rdmafault('scenario', 'run', *call, *BOTH, *TRUE, cwd=folder, status=1)
        equal(contents(folder), {**passing, 'db1.json': b'', 'db1.xml': b''}, str(call))
    for other, status in ('none/report', 2), ('my.scenario', 1):
        (folder / 'db1.xml').write_bytes(passing['db1.xml'])
        rdmafault(*RUN, '--report', other, '--junit', 'db1.xml', *TRUE, cwd=folder, status=status)
        equal((folder / 'db1.xml').read_text(), '')

    merge = ('scenario', 'report', '--report', 'all.json', '--junit', 'all.xml', 'db2.json')
    rdmafault(*merge, cwd=folder)
    contains(rdmafault(*merge, 'db1.json', cwd=folder, status=1).stderr, 'db1.json is empty')
    rdmafault('diagnose', 'rnr.pcap', '--html', 'page', cwd=folder)
    rdmafault('diagnose', 'none.pcap', '--html', 'page', cwd=folder, status=1)
    equal([(folder / name).read_text() for name in ('all.json', 'all.xml', 'page')], [''] * 3)


@test()
def help_and_a_dry_run_leave_the_reports():
    folder = workplace()
    before = contents(folder)
    for option in '--help', '--dry-run':
        rdmafault(*RUN, *BOTH, option, *TRUE, cwd=folder, status=None)
        equal(contents(folder), before)


@test()
def a_write_that_fails_leaves_no_half_file():
    folder = workplace()
    before = contents(folder)
    for call in (('diagnose', 'rnr.pcap', '--html', 'out'), (*RUN, '--junit', 'out', *TRUE),
                 ('scenario', 'report', 'db1.json', '--report', 'out')):
        done = run('prlimit', '--fsize=200', CONTROLLER, *call, cwd=folder, status=2)
        contains(done.stderr, 'cannot write out: File too large')
        equal(contents(folder), before)


@test()
def links_and_modes_are_kept():
    folder = workplace()
    (folder / 'db1.json').chmod(0o604)
    (folder / 'links').mkdir()
    (folder / 'links/json').symlink_to('../db1.json')
    (folder / 'links/xml').symlink_to('../new.xml')
    rdmafault(*RUN, '--report', 'links/json', '--junit', 'links/xml', '--', 'false', cwd=folder,
              umask=0o027, status=3)
    equal([verdict(folder / 'db1.json'),
           ElementTree.parse(folder / 'new.xml').getroot()[0].get('failures')], ['failed', '1'])
    equal([(folder / name).stat().st_mode & 0o777 for name in ('db1.json', 'new.xml')],
          [0o604, 0o640])
    equal([path.is_symlink() for path in (folder / 'links').iterdir()], [True, True])


@test()
def pipes_and_descriptors_get_one_report():
    folder = workplace()
    piped = rdmafault(*RUN, '--report', '/dev/stdout', *TRUE, cwd=folder).stdout
    equal(json.loads(piped)['status'], 0)
    rdmafault(*RUN, '--report', '/dev/null', '--junit', '/dev/null', *TRUE, cwd=folder)

    os.mkfifo(folder / 'fifo')
    reader = start('cat', folder / 'fifo')
    rdmafault(*RUN, '--report', 'fifo', *TRUE, cwd=folder)
    equal(json.loads(reader.stdout.read())['verdict'], 'passed')

    for mode in 'w', 'a':
        (folder / 'log').unlink(missing_ok=True)
        with open(folder / 'log', mode) as log:
            print('before', file=log, flush=True)
            subprocess.run([CONTROLLER, *RUN, '--report', '/dev/stdout', '--', 'echo', 'during'],
                           cwd=folder, stdout=log, stderr=subprocess.DEVNULL, check=True)
            print('after', file=log)
        before, during, report, after = (folder / 'log').read_text().splitlines()
        equal([before, during, json.loads(report)['verdict'], after],
              ['before', 'during', 'passed', 'after'])
