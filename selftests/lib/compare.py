# SPDX-License-Identifier: GPL-2.0
"""
These helpers give one fault to an application on either plane, and return a view of the run: a
dictionary from each aspect, such as "exit status", to what the application saw. The witnesses are
the application's own output and programs/observer.c.
"""

import contextlib
import itertools
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from lib import machine
from lib.ktap import defer, require, wait_until
from lib.machine import arm, disarmed
from lib.shell import CONTROLLER, PROGRAMS, rdmafault, start
from lib.wc_status import FLUSHED

# rxe retries for ever with a count of 7. Three ACK timeouts of 0.54 s outlast a stalled guest.
LIMITS = 'set timeout 17 retry_cnt 2 rnr_retry 1'
# The script's arguments are a directory for the results, what to preload, and the command. It
# keeps the command's output and exit status apart from the controller's.
OBSERVED = '''
cd "$1"; preload=$2; shift 2
OBSERVER_LOG=$PWD/log LD_PRELOAD="$preload $LD_PRELOAD" "$@" > output 2>&1 &
wait $!
echo $? > status
'''
# These change from run to run: times, addresses, and the numbers of QPs, processes and devices.
NOISE = {r'\[\d+\.\d+\] *': '', r'\[[\w.-]+:\d+( *:\d+(:\d+)?)?\] *': '', r'0x[0-9a-f]+': '0x_',
         r'\b(PID |scnt=|nvme|tid: *)\d+': r'\1_'}


@dataclass(frozen=True)
class Fault:
    """
    A fault is the status that it causes, and its rules for each plane. In a rule, {nth} stands for
    the selectors and the trigger of the request that is to fail, and {any} for the selectors alone.
    A fault that names a dead link needs no rules. There, {link} is the link of that request.
    """
    status: int
    wire: tuple = ()
    verbs: tuple = ()
    dead_link: str = ''

    def rules(self, plane, link, requests, nth):
        if self.dead_link:
            return [f'link {self.dead_link.format(link=link)} at {plane} down']
        # At the wire, each packet of a request would be a match.
        selectors = f'link {link} {requests} at {plane} dir tx' + ' part first' * (plane == 'wire')
        return [rule.format(nth=f'{selectors} nth {nth}', any=selectors)
                for rule in getattr(self, plane)]


DROP = ('{nth} round 1 drop', '{any} round 2-9 drop')
FAULTS = {
    'retry': Fault(12, DROP, DROP),
    'rnr': Fault(13, ('{nth} round 1 rnr timer 20', '{any} round 2-9 rnr timer 20'),
                 ('{nth} status RNR_RETRY_EXC_ERR',)),
    'access': Fault(10, ('{nth} nak access',), ('{nth} status REM_ACCESS_ERR',)),
    'down': Fault(12, dead_link='{link}'),
}


def without_noise(text):
    for pattern, replacement in NOISE.items():
        text = re.sub(pattern, replacement, text)
    return text


def lines(pattern):
    """Returns a read_output() whose only aspect is the text that the pattern finds."""
    return lambda output: {'message': re.findall(pattern, without_noise(output), re.M)}


@dataclass(frozen=True)
class Application:
    """A fault hits the Nth of the selected requests that the command sends on the link."""
    command: tuple
    nth: int
    link: str = 'rxe0'
    requests: str = 'opcode send,write,read'
    # This turns the command's output into aspects of the view.
    read_output: Callable = lines('.+')
    # This starts and returns the other end, which gets no rule and is not observed.
    start_peer: Callable = None
    # Unless this is None, the module is loaded at verbs too, and has these rules on both planes.
    module_rules: tuple = None
    # These libraries of programs/ come before rdmafault's.
    preload: tuple = ('observer.so',)


def start_group(*command, **options):
    """Starts a process that is killed, with its children, when the test ends."""
    process = start(*command, start_new_session=True, stdin=subprocess.DEVNULL,
                    stderr=subprocess.STDOUT, **options)
    defer(_end_group, process)
    return process


def _end_group(process):
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _summary(completions):
    """
    Describes the completions of one QP on one CQ, in order. Flushes are not counted. Their number
    depends on how much the program had posted by then, which varies from run to run on one plane.
    """
    words = []
    for (status, rest), run in itertools.groupby((status, status and rest)
                                                 for status, rest in completions):
        count = len(list(run))
        if not status:
            words.append(f'{count} good')
        elif status == FLUSHED:
            words.append(f'flushes ({rest})')
        else:
            words += [f'status {status} ({rest})'] * count
    return ', '.join(words)


def _view_of_log(log):
    """Leaves out the QPs that had no error, because they stop wherever the job's end finds them."""
    view, queues = defaultdict(list), defaultdict(list)
    for device, kind, rest in re.findall(r'(\w+) (\w+) (.*)', log):
        if kind == 'completion':
            qp, cq, status, rest = re.match(r'qp (\d+) cq (\d+) status (\d+) (.*)', rest).groups()
            queues[device, int(qp), int(cq)].append((int(status), rest))
        # rxe repeats "last WQE reached" each time that it looks at a failed QP.
        elif view[f'{device} {kind}'][-1:] != [rest]:
            view[f'{device} {kind}'].append(rest)
    for (device, _, _), completions in sorted(queues.items()):
        if any(status for status, _ in completions):
            view[f'{device} completions'].append(_summary(completions))
    return dict(view)


def _read(path):
    return path.read_text(errors='replace') if path.exists() else ''


def observe(application, fault, plane):
    """At verbs the library does everything, by default with no module loaded."""
    needs_module = plane == 'wire' or application.module_rules is not None
    if machine.is_loaded() != needs_module:
        (machine.load if needs_module else machine.unload)()
    if application.module_rules:
        arm(*application.module_rules)
    folder = Path(tempfile.mkdtemp(dir='/run'))
    defer(shutil.rmtree, folder)
    # LD_PRELOAD cannot quote a path, and the checkout's may have a space.
    preload = ' '.join(shutil.copy(PROGRAMS / name, folder) for name in application.preload)

    rules = [disarmed(rule) for rule in fault.rules(
        plane, application.link, f'type rc {application.requests}', application.nth)]
    options, env = [f'--rule=type rc {LIMITS}'], dict(os.environ)
    if fault.dead_link:
        # "down" counts no requests, so it is added while the observer pauses the application.
        env['OBSERVER_PAUSE'] = f'{application.link} {application.nth}'
        options += ['--attach'] * (plane == 'verbs')
    else:
        options += [f'--rule={rule}' for rule in rules]

    peer = application.start_peer and application.start_peer()
    job = start_group(CONTROLLER, 'run', *options, '--', 'sh', '-c', OBSERVED, '-', folder,
                      preload, *application.command, env=env)
    if fault.dead_link:
        wait_until(lambda: 'paused' in _read(folder / 'log') or job.poll() is not None, 'the pause')
        require(job.poll() is None, f'the application ended early: {_read(folder / "output")}')
        rdmafault('rule', 'add', *rules)
        (folder / 'log.go').touch()
    wait_until(lambda: job.poll() is not None, f'the application to end ({plane})')
    require(job.returncode == 0, f'rdmafault run failed: {job.stdout.read()}')
    if peer:
        _end_group(peer)
    if needs_module:
        machine.flush()
    return {**_view_of_log(_read(folder / 'log')), 'exit status': int(_read(folder / 'status')),
            **application.read_output(_read(folder / 'output'))}
