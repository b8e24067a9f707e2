# SPDX-License-Identifier: GPL-2.0
"""
These tests cover the output files that need the module, root or a mount. host/outputs.py has the
rest.
"""

import json
import os
import shutil
import signal
import subprocess

from lib import machine
from lib.ktap import contains, defer, equal, test
from lib.lab import scratch
from lib.library import NOBODY, User
from lib.live import start_command
from lib.outputs import contents, refused
from lib.shell import PROGRAMS, ROOT, rdmafault, run, start
from lib.traffic import Traffic

SWEEP = ('sweep', '--rule', 'fail create_qp', '--allow-fail', '--max', 1)
TRAFFIC = ('--', PROGRAMS / 'traffic')
CAPTURE = ROOT / 'selftests/captures/rnr.pcap'


def mounted(target, *arguments):
    run('mount', *arguments, target)
    defer(run, 'umount', target)
    return target


@test(slow_on_debug=True)
def sweep_gives_each_output_a_file_of_its_own():
    folder = scratch()
    (folder / 'notes').write_text('TAP version 13\n1..1\nok 1 - somebody else\n')
    refused(folder, 'two outputs', *SWEEP, '--journal', 'j', '--report', 'j', *TRAFFIC)
    refused(folder, 'two outputs', *SWEEP, '--tap', 'j', '--report', './j', *TRAFFIC)
    for option in '--journal', '--tap', '--report':
        refused(folder, "notes is not a sweep's", *SWEEP, option, 'notes', *TRAFFIC)


@test(slow_on_debug=True)
def sweep_that_fails_early_leaves_no_pass():
    folder = scratch()
    files = ('--tap', 'tap', '--report', 'json')
    rdmafault(*SWEEP, *files, *TRAFFIC, cwd=folder)
    passing = contents(folder)
    for call, status in (((*SWEEP, *files, '--', 'false'), 2),
                         (('sweep', '--rule', 'fail', 'create_qp', *files, *TRAFFIC), 1),
                         ((*SWEEP, '--timout', '1s', *files, *TRAFFIC), 1)):
        for name, data in passing.items():
            (folder / name).write_bytes(data)
        rdmafault(*call, cwd=folder, status=status)
        equal(contents(folder), {'tap': b'', 'json': b''})


@test(slow_on_debug=True)
def tap_of_a_sweep_that_tried_nothing_does_not_pass():
    path = scratch() / 'tap'
    for _ in range(2):
        rdmafault(*SWEEP, '--tap', path, '--', 'true', status=3)
        equal(path.read_text(), 'TAP version 13\n1..1\nnot ok 1 - a position was reached\n')


@test(slow_on_debug=True)
def sweep_keeps_its_journal_until_the_report_is_out():
    folder = scratch()
    call = (*SWEEP, '--journal', 'j', '--setup', 'echo >> runs')
    contains(rdmafault(*call, '--report', '/dev/full', *TRAFFIC, cwd=folder, status=2).stderr,
             'No space left', 'the journal is kept')
    os.mkfifo(folder / 'fifo')
    reader = start('cat', folder / 'fifo')
    rdmafault(*call, '--report', 'fifo', *TRAFFIC, cwd=folder, timeout=120)
    equal([json.loads(reader.stdout.read())['passed'], contents(folder)], [1, {'runs': b'\n\n'}])


@test(slow_on_debug=True)
def capture_and_export_replace_only_their_own():
    folder = scratch()
    shutil.copy(CAPTURE, folder)
    (folder / 'node.prom').write_text('# HELP node_x Not ours.\n')
    refused(folder, 'is not a capture that rdmafault wrote', 'capture', 'rnr.pcap', '-d', '1ms')
    refused(folder, "is not a file of rdmafault's", 'export', 'node.prom')
    for _ in range(2):
        rdmafault('capture', 'ours', '-d', '1ms', cwd=folder)
        rdmafault('export', 'ours.prom', cwd=folder)
    contains(rdmafault('export', '/dev/stdout').stdout, 'rdmafault_module_loaded 1')


@test(slow_on_debug=True, cases={'': (False,), 'first-write': (True,)})
def full_disk_leaves_no_half_file(in_one_batch):
    machine.need_egress_hook()
    disk = mounted(scratch(), '-t', 'tmpfs', '-o', 'size=64k', 'none')
    traffic = Traffic(size=4096)
    capture = start_command('capture', disk / 'capture', stderr=subprocess.PIPE)
    if in_one_batch:
        capture.send_signal(signal.SIGSTOP)
    traffic.send(30)
    capture.send_signal(signal.SIGCONT)
    contains(capture.stderr.read(), 'No space left')
    equal(capture.wait(), 2)
    run('tcpdump', '-Z', 'root', '--count', '-r', disk / 'capture')

    (disk / 'capture').unlink()
    (disk / 'filler').write_bytes(bytes(60 << 10))
    refused(disk, 'No space left', 'diagnose', CAPTURE, '--html', 'page', status=2)


@test(slow_on_debug=True)
def owners_closed_folders_and_mounted_files():
    user = User()
    capture = shutil.copy(CAPTURE, user.folder)
    (user.folder / 'closed').mkdir(0o755)
    page, locked = user.folder / 'closed/page', user.folder / 'locked'
    for path, mode in (page, 0o640), (locked, 0o440):
        path.touch(mode)
        os.chown(path, NOBODY, NOBODY)
    rdmafault('diagnose', capture, '--html', page)
    equal([page.stat().st_uid, page.stat().st_mode & 0o777], [NOBODY, 0o640])
    whole = page.read_text()
    user.rdmafault('diagnose', capture, '--html', page)
    equal(page.read_text(), whole)
    contains(user.rdmafault('diagnose', capture, '--html', locked, status=2).stderr, 'denied')

    page.write_text('')
    rdmafault('diagnose', capture, '--html', mounted(locked, '--bind', page))
    equal(page.read_text(), whole)
