# SPDX-License-Identifier: GPL-2.0
"""These tests give the lab fabric files and options that it must judge before it boots a guest."""

import re

from lib.fabrics import fabric
from lib.ktap import contains, equal, test
from lib.lab import LAB, scratch
from lib.shell import ROOT

GOOD = '''fabric 1
nic connectx6
ports rate 10mbit buffer 64kb pfc 50%
switch s1 s2 s3
host h1 s1
host h2 s2
link s1 s2
link s2 s3
'''
# Each of these is added to GOOD, and its last line is the one at fault.
MISTAKES = {
    'swich s4': "'swich' is not a statement",
    '\x1b[2J': "'\\x1b[2j' is not a statement",
    'switch': "write 'switch NAME...'",
    'switch 4s': 'is not a name',
    'switch a;reboot': 'is not a name',
    'switch toolong': 'is not a name',
    'switch H1': 'already used on line 5',
    'host rxe0 s1': "the lab's own",
    'switch s4': 'no links lead from s4 to h1',
    'host h3 s9': "'s9' is not a switch",
    'host h3 h1': "'h1' is not a switch",
    'host h3 s1 rate 1mbit': "both 'rate RATE' and 'buffer BYTES'",
    'host h3 s1 rate 1mbit buffer 1x': "'1x' is not a size",
    'host h3 s1 rate 1mbit buffer 1kb prob 1%': "'prob' is not a setting",
    'host h3 s1 rate 1mbit buffer 1kb watchdog 1s': 'needs a port with PFC',
    'link s1 s1': 'to itself',
    'link s2 s1': 'already have a link',
    'route s1 s2 via s2': "'s2' is not a host",
    'route s1 h2 by s2': "'via' must follow",
    'route s1 h2 via s3': 'joins s1 and s3',
    'route s2 h1 via s1 s3': 'make a loop: s2, s3, s2',
    'route s1 h2 via s2\nroute s1 h2 via s2': 'line 9 already has',
    'nic connectx6': "already a 'nic' line",
    'nic connectx7': 'connectx6 or none',
    '\n'.join(f'host x{n} s1' for n in range(15)): 'at most 16 hosts',
    'switch ' + ' '.join(f'x{n}' for n in range(14)): 'at most 16 switches',
}


def check(content, *options, status=1):
    (path := scratch() / 'my.fabric').write_bytes(
        content if isinstance(content, bytes) else content.encode())
    return fabric('check', *options, path, status=status).stderr


@test()
def mistake_is_named_with_its_line():
    for lines, cause in MISTAKES.items():
        contains(check(GOOD + lines), f'my.fabric:{9 + lines.count(chr(10))}: ', cause)


@test()
def file_that_is_no_fabric_is_refused():
    for content, cause in (('', "must be 'fabric 1'"), ('\nfabric 2', ":2: the first statement"),
                           ('fabric 1', 'at least two hosts'), (GOOD.encode('utf-16'), 'UTF-8'),
                           (GOOD.replace('ports', '#'), ":5: this link needs 'rate"),
                           (GOOD + '#' * 65536, '64 KiB')):
        contains(check(content), cause)
    contains(fabric('check', '/dev/zero', status=1).stderr, '64 KiB')
    contains(fabric('check', 'rnig', status=1).stderr, 'cannot read rnig', 'leaf-spine, pair, ring')
    contains(check(GOOD + 'host h1b s1', '--rails', 2), ":9: the second rail needs the name 'h1b'")


@test()
def file_is_read_as_people_save_it():
    for content in (GOOD.replace('\n', '\r\n'), GOOD.replace('\n', '\r'), GOOD.upper(),
                    GOOD.replace(' ', '\t'), '\ufeff' + GOOD, GOOD.replace('\n', ' # é\n\n')):
        equal(check(content, status=0), '')


@test()
def pfc_needs_a_word_about_the_hosts():
    plain = GOOD.replace('nic connectx6', '')
    contains(check(plain), ':3: plain rxe ignores pause frames')
    for nic in 'connectx6', 'none':
        check(plain, '--nic', nic, status=0)
    check(plain.replace('pfc 50%', ''), status=0)


@test()
def shipped_fabrics_and_the_manuals_are_valid():
    manual = (ROOT / 'Documentation/lab.md').read_text()
    for path in (LAB / 'fabrics').iterdir():
        fabric('check', path.stem, '--rails', 2)
        equal(fabric('show', path.stem).stdout, path.read_text())
        contains(manual, f'| `{path.stem}` |')
    [example] = re.findall(r'^    fabric 1\n(?:(?:    .*)?\n)+', manual, re.M)
    check(example, status=0)


@test()
def fabric_is_never_built_on_the_host():
    contains(fabric('up', 'incast', status=1).stderr, "only in the single guest")
