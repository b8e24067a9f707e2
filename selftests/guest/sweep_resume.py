# SPDX-License-Identifier: GPL-2.0
"""A sweep that is interrupted cleans up, and goes on without a false finding."""

import json
import os
import signal
import subprocess
from pathlib import Path

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until
from lib.lab import scratch
from lib.needs import need_lab
from lib.shell import CONTROLLER, PROGRAMS, rdmafault, start

STEPS = ('setup', 'command', 'check', 'cleanup')
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL)
EVERY = {f'{number.name} in {step}': (number, step) for number in SIGNALS for step in STEPS}
SAMPLE = ('SIGTERM in setup', 'SIGINT in command', 'SIGQUIT in check', 'SIGHUP in cleanup',
          'SIGKILL in command')


class Sweep:
    """The setup step fails if the last cleanup did not run. One step of one run waits for "go"."""

    def __init__(self, step, run=2, before=':'):
        self.folder = scratch()
        wait = {each: '' for each in STEPS}
        wait[step] = (f'if [ $(wc -l < runs) = {run} ] && [ ! -e pid ]; then {before}; '
                      'echo $$ > pid; until [ -e go ]; do sleep 0.2; done; fi;')
        self._arguments = ('-j', 'sweep', '--rule', 'fail create_qp', '--allow-fail', '--max', 1,
                           '--journal', 'journal',
                           '--setup', f'echo >> runs; mkdir state || exit; {wait["setup"]} :',
                           '--check', f'{wait["check"]} :',
                           '--cleanup', f'{wait["cleanup"]} rmdir state',
                           '--', 'sh', '-c', f'{wait["command"]} exec {PROGRAMS}/traffic')
        # A shell's background job has SIGINT and SIGQUIT ignored, and so may we.
        self.process = start('env', '--default-signal', CONTROLLER, *self._arguments,
                             cwd=self.folder, stderr=subprocess.PIPE)
        pid = self.folder / 'pid'
        self._step = int(wait_until(lambda: pid.exists() and pid.read_text(), f'the {step}'))
        defer(lambda: self.step_has_ended() or os.killpg(self._step, signal.SIGKILL))

    def step_has_ended(self):
        try:
            return Path(f'/proc/{self._step}/stat').read_text().split()[2] == 'Z'
        except OSError:
            return True

    def go(self):
        (self.folder / 'go').touch()

    def is_clean(self):
        return not (self.folder / 'state').exists()

    def resume(self, status=0):
        report = json.loads(rdmafault(*self._arguments, cwd=self.folder, status=status).stdout)
        equal([self.is_clean(), (self.folder / 'journal').exists()], [True, False])
        return report['passed'], [problem['kind'] for finding in report['findings']
                                  for problem in finding['problems']]


def interrupt_and_resume(number, step, run=2):
    sweep = Sweep(step, run)
    sweep.process.send_signal(number)
    if step == 'cleanup' and number != signal.SIGKILL:
        sweep.go()
    equal(sweep.process.wait(), -number)
    equal([sweep.is_clean(), machine.rules()], [number != signal.SIGKILL, []])
    wait_until(sweep.step_has_ended, 'the step to die with the sweep', 30)
    equal(sweep.resume(), (1, []))


@test(slow_on_debug=True, cases={name: EVERY[name] for name in SAMPLE})
def signal_in_a_step(number, step):
    interrupt_and_resume(number, step)


@test(full=True, cases=EVERY)
def signal_in_the_counting_run(number, step):
    interrupt_and_resume(number, step, 1)


@test(full=True, cases={name: EVERY[name] for name in EVERY if name not in SAMPLE})
def signal_in_another_step(number, step):
    interrupt_and_resume(number, step)


@test(slow_on_debug=True)
def later_signal_ends_a_cleanup_that_hangs():
    sweep = Sweep('cleanup')
    wait_until(lambda: sweep.process.terminate() or sweep.process.poll(), 'its end')
    wait_until(sweep.step_has_ended, 'the cleanup to die with the sweep', 30)
    equal([sweep.is_clean(), sweep.resume()], [False, (1, [])])


@test(slow_on_debug=True)
def flush_of_its_rule_ends_it_cleanly():
    sweep = Sweep('command')
    rdmafault('rule', 'flush')
    sweep.go()
    contains(sweep.process.stderr.read(), "deleted the sweep's rule")
    equal([sweep.process.wait(), sweep.is_clean(), sweep.resume()], [2, True, (1, [])])


@test(full=True)
def warning_in_the_interrupted_run_is_not_lost():
    """At log level 7, the line does not reach the console."""
    need_lab('it writes a false warning to the kernel log')
    sweep = Sweep('command', before='echo "<7>WARNING: made up" > /dev/kmsg')
    sweep.process.terminate()
    sweep.process.wait()
    machine.forget_kernel_log()
    equal(sweep.resume(status=3), (0, ['warning']))
