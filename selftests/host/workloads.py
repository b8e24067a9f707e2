# SPDX-License-Identifier: GPL-2.0
"""Workload files, and the program that verifies their data. long_workloads.py runs them."""

import os

from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.shell import ROOT, run

WORKLOADS = ROOT / 'userspace/workloads'
FUNCTIONS = ''.join(f'{name}() {{\n\t:\n}}\n' for name in
                    'setup connect io reconnect disconnect teardown recovered'.split())
GOOD = f"summary='$(a) b'\nmodules=(one two-b)\ntimeout=7\nMINE=1\n{FUNCTIONS}"
DESCRIPTION = 'summary $(a) b\nmodules one two_b\ntimeout 7\n'
PLAIN = f'summary=a\n{FUNCTIONS}'


def phase(text, name='describe', **options):
    path = scratch() / 'my.workload'
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return run(WORKLOADS / 'run.sh', path, name, **options)


@test()
def eight_are_shipped_and_in_the_manual():
    paths = sorted(WORKLOADS.glob('*.workload'))
    equal([path.stem for path in paths], 'iser mpi nfs nvme rds rtrs smc srp'.split())
    manual = (ROOT / 'Documentation/workloads.md').read_text()
    for path in paths:
        _, modules, _ = run(WORKLOADS / 'run.sh', path, 'describe').stdout.splitlines()
        row = manual.partition(f'\n| `{path.stem}` |')[2].partition('|')[0]
        equal(sorted(row.split('`')[1::2]), sorted(modules.split()[1:]), path.stem)


@test()
def file_is_read_as_people_save_it():
    for text in (GOOD, GOOD.replace('\n', '\r\n'), GOOD.replace('\n', '\r'), '\ufeff' + GOOD,
                 GOOD.rstrip(), GOOD.replace('\n', ' \t\n\n'),
                 GOOD.replace('(one two-b)', "' one\ttwo-b '")):
        equal(phase(text).stdout, DESCRIPTION, repr(text))
    (folder := scratch() / 'mine').mkdir()
    (folder / 'part').write_text(GOOD)
    (folder / 'workload').write_text('. "$directory/part"\n')
    equal(run(WORKLOADS / 'run.sh', 'mine/', 'describe', cwd=folder.parent).stdout, DESCRIPTION)


@test()
def bad_file_is_refused_with_its_cause():
    for text, cause in (
            ('', "'setup' is missing"), (FUNCTIONS, "'summary' must be"),
            (GOOD.replace('teardown', 'tear_down'), "'teardown' is missing"),
            (GOOD + 'module=(a)\n', "unknown setting 'module'"),
            (GOOD + 'Timeout=5\n', "unknown setting 'Timeout'"),
            (GOOD + 'io() {\n', 'syntax error'), ('if then\n' + GOOD, 'line 1: syntax error'),
            ('timeout = 5\n' + GOOD, "line 1: 'timeout' failed"),
            (GOOD + 'A=$nothing\n', 'nothing: unbound variable'),
            (GOOD + 'client=a\n', 'client: readonly'), ('exit 0\n' + GOOD, 'cannot be read'),
            (GOOD + 'timeout=5s\n', "'timeout' must be"), (GOOD + 'timeout=0\n', "'timeout' must"),
            (GOOD + 'unset summary\n', "'summary' must be"),
            (GOOD + 'summary="a\nb"\n', 'one line'), (GOOD + 'needs=fio\n', 'PROGRAM:PACKAGE'),
            (GOOD + 'load=../a\n', 'not the name of a module'),
            (GOOD + 'parameters=three.a=1\n', 'MODULE.NAME=VALUE'),
            (GOOD.encode('utf-16'), 'UTF-8'), (GOOD + '#' * 65536, '64 KiB')):
        done = phase(text, status=2)
        equal(done.stdout, '')
        contains(done.stderr, 'my.workload', cause)
    contains(run(WORKLOADS / 'run.sh', scratch(), 'describe', status=2).stderr, 'no such workload')
    contains(phase(GOOD, 'start', status=2).stderr, 'usage')
    contains(phase(GOOD, 'exercise', status=2).stderr, "'prepare' must come first")


@test()
def prepare_names_what_is_missing():
    contains(phase(PLAIN + 'needs=(sh:dash no-such:its-package)', 'prepare', status=1).stderr,
             'no-such is missing', 'its-package')
    for address, cause in ('rxe0', 'not an IPv4 address'), ('192.0.2.77', 'no RoCE device has'):
        contains(phase(PLAIN, 'prepare', env={**os.environ, 'RDMAFAULT_CLIENT': address},
                       status=1).stderr, cause)
