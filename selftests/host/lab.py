# SPDX-License-Identifier: GPL-2.0
"""These tests use the lab and the demo as a user does. kunit.py boots a developer's tree."""

import functools
import os
import pty
import re

from lib.ktap import contains, defer, equal, test
from lib.lab import kernel_folder, lab, scratch
from lib.shell import CONTROLLER, ROOT, rdmafault, run, start


@test()
def runs_a_program_from_the_current_folder():
    folder = scratch()
    (folder / 'mine').write_text('#!/bin/sh\ncat; printf "%s|" "$@" "$MINE"\n'
                                 'ls /sys/class/infiniband\n'
                                 'echo kept > results/file; echo gone > other; rdmafault rule >&2\n'
                                 'echo complaint > /dev/stderr; sleep 1000 & exit 42\n')
    (folder / 'mine').chmod(0o755)
    done = lab('--out', 'results', '--', './mine', 'a b', '$(x)\'"', '', cwd=folder, status=42,
               input='typed\n', env={**os.environ, 'MINE': 'set'})
    equal([done.stdout, done.stderr], ['typed\na b|$(x)\'"||set|rxe0\nrxe1\n', 'complaint\n'])
    equal((folder / 'results/file').read_text(), 'kept\n')
    assert not (folder / 'other').exists()
    contains((folder / 'results/console.log').read_text(), 'rdmafault: loading')


@functools.cache
def boot_and_lock_down():
    """Returns the boot's log, and the output and errors of the controller under lockdown."""
    done = lab('--cpus', 3, '--', 'sh', '-c', 'dmesg; echo CPUs: $(nproc); echo ==lockdown\n'
               'mount -t securityfs none /sys/kernel/security\n'
               'echo integrity > /sys/kernel/security/lockdown\n'
               'rdmafault stat show && rdmafault rule add all drop', status=2)
    return *done.stdout.split('==lockdown\n'), done.stderr


@test()
def starts_the_other_cpus_after_the_kernel_has_patched_itself():
    steps = ['sched_clock: Marking stable', 'rxe1: added veth1', 'Booting Node 0 Processor 1',
             'CPUs: 3']
    said, _, _ = boot_and_lock_down()
    equal(re.findall('|'.join(steps), said), steps)


@test()
def gives_a_shell():
    ours, theirs = pty.openpty()
    defer(os.close, ours)
    shell = start(CONTROLLER, 'lab', '--timeout', '5m', '--kernel', '6.1', stdin=theirs,
                  stdout=theirs, stderr=theirs)
    os.close(theirs)

    def read_until(pattern):
        seen = b''
        while not re.search(pattern, seen):
            seen += os.read(ours, 4096)
    read_until(rb'lab:.*# ')
    os.write(ours, b'uname -r; rdmafault link show\n')
    read_until(rb'(?s)6\.1\.0.*rxe1/1: roce')
    os.write(ours, b'exit 5\n')
    equal(shell.wait(), 5)


@test()
def reports_a_crash_and_a_time_limit():
    done = lab('--', 'sh', '-c', 'echo c > /proc/sysrq-trigger', status=125)
    contains(done.stderr, 'Kernel panic', 'stopped before the command ended', 'console.log')
    contains(lab('--timeout', '1s', '--', 'sleep', 1000, status=124).stderr, 'time limit of 1s')


@test()
def keeps_a_console_log_that_is_not_its_own():
    (log := scratch() / 'console.log').write_text('mine\n')
    contains(lab('--out', log.parent, '--', 'true', status=125).stderr, 'not overwritten')
    equal(log.read_text(), 'mine\n')


@test()
def names_what_a_kernel_tree_lacks():
    tree = scratch()
    config = (kernel_folder('debug') / 'build/.config').read_text()
    (tree / '.config').write_text(re.sub('CONFIG_(RDMA_RXE|NETFILTER_INGRESS)=.', '', config))
    equal(rdmafault('lab', '--kernel', tree, status=125).stderr.split(': ')[-1],
          'CONFIG_NETFILTER_INGRESS=y CONFIG_RDMA_RXE=m\n')
    (tree / '.config').write_text(config)
    contains(rdmafault('lab', '--kernel', tree, status=125).stderr, 'make bzImage modules')


@test()
def lockdown_is_explained():
    """This is not among the guest's tests, because a lockdown cannot be undone."""
    _, output, errors = boot_and_lock_down()
    contains(errors, 'locked down', 'Secure Boot')
    contains(output, 'GSI')


@test()
def demo():
    table = run('make', '-s', '-C', ROOT, 'demo').stdout
    contains(table, 'fails with status 12', '20 pings, data verified', 'lose 1 READ response')
    assert float(re.search(r'delay 20 ms .*typical ([\d.]+)', table)[1]) >= 20
    assert float(re.search(r'drop 1 request .*worst (\d+)', table)[1]) >= 250
