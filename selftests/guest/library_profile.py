# SPDX-License-Identifier: GPL-2.0
"""The library gives a QP the timers and the vendor_err values of its link's profile."""

import os
import re
from pathlib import Path

from guest.nic import PUBLISHED
from lib import machine
from lib.check import check, listed
from lib.consumer import ERR, FIRST_RECEIVE, SERVER, Program
from lib.ktap import contains, defer, equal, test, witness
from lib.library import User, installed, preloaded
from lib.machine import arm, disarmed
from lib.profiles import set_profile
from lib.traffic import Traffic, start_server
from lib.wc_status import FLUSHED, REM_ACCESS_ERR, REM_INV_REQ_ERR, RETRY_EXC_ERR, RNR_RETRY_EXC_ERR

# A ConnectX-6 was measured to give these.
VENDOR_ERRS = {FLUSHED: 0xf9, REM_INV_REQ_ERR: 0x8a, REM_ACCESS_ERR: 0x88, RETRY_EXC_ERR: 0x81,
               RNR_RETRY_EXC_ERR: 0x87}
APIS = {'ibv_poll_cq': 'rc', 'extended': 'rc extended'}
FAULTS = {RETRY_EXC_ERR: ('link rxe0 set retry_cnt 1', 'link rxe0 set timeout 14',
                          'link rxe1 dir rx opcode send drop'),
          RNR_RETRY_EXC_ERR: ('link rxe0 set rnr_retry 1', 'link rxe0 dir tx rnr timer 1'),
          REM_ACCESS_ERR: ('link rxe0 dir tx nak access',),
          REM_INV_REQ_ERR: ('link rxe0 dir tx nak invalid',)}


def consumer(kind='rc', **settings):
    """The program is an ordinary user's, and by default has the library but no rule."""
    user = User()
    return Program(lambda: user.start(installed() / 'consumer', env=preloaded(**settings)),
                   kind=kind)


def errors(program):
    """Returns the status and the vendor_err of two SENDs and a receive."""
    program.post('recv')
    program.post('send', 'send')
    statuses = dict(program.completions(3))
    return [(statuses[number], program.vendor_errors()[number]) for number in (1, 2, FIRST_RECEIVE)]


@test(fault=True, cases={'10, ibv_poll_cq': (REM_ACCESS_ERR, 'rc')})
@test(fault=True, full=True,
      cases={f'{status}, {api}': (status, kind) for status in FAULTS for api, kind in APIS.items()
             if (status, kind) != (REM_ACCESS_ERR, 'rc')})
def error_that_rxe_makes_has_the_vendor_err(status, kind):
    set_profile()
    arm(*FAULTS[status])
    program = consumer(kind)
    program.receive(2)
    with witness():
        if machine.faults_off:
            program.modify(ERR)
        equal(errors(program), [(each, VENDOR_ERRS[each]) for each in (status, FLUSHED, FLUSHED)])


@test(full=True, cases={api: (kind,) for api, kind in APIS.items()})
def only_a_link_with_a_profile_has_vendor_errs(kind):
    def flushes(program):
        found = []
        for side in 0, SERVER:
            program.post('recv', side=side)
            program.modify(ERR, side)
            equal(program.completions(1, side), [(FIRST_RECEIVE, FLUSHED)])
            found.append(program.vendor_errors(side)[FIRST_RECEIVE])
        threads = len(list(Path(f'/proc/{program.process.pid}/task').iterdir()))
        program.close()
        return found, threads > 1

    equal(flushes(consumer(kind)), ([0, 0], False))
    equal(flushes(consumer(kind, PROFILE='ConnectX6')), ([0xf9, 0xf9], True))
    set_profile('rxe1')
    equal(flushes(consumer(kind)), ([0, 0xf9], True))
    equal(flushes(consumer(kind, PROFILE='none')), ([0, 0], False))


@test(fault=True, full=True, cases={f'{value}, {api}': (value, kind) for value in (0, 7)
                                    for api, kind in APIS.items()})
def vendor_err_of_a_rule_wins(value, kind):
    set_profile()
    program = consumer(kind, RULES=disarmed(f'link rxe0 status RETRY_EXC_ERR vendor_err {value}'))
    with witness():
        if machine.faults_off:
            program.modify(ERR)
        equal(errors(program), [(RETRY_EXC_ERR, value), (FLUSHED, 0xf9), (FLUSHED, 0xf9)])


@test(fault=True, full=True,
      cases={f'{fault}, timeout {t}, retry_cnt {r}': (fault, t, r) for t, r in PUBLISHED
             for fault in ('drop', 'down') if fault == 'drop' or (t, r) == (14, 4)})
def fault_at_verbs_fails_at_the_published_time(fault, timeout, retry_cnt):
    set_profile()
    rule = disarmed(f'link rxe0 at verbs {fault}')
    # The emulator translates the code of a failure when it first runs, which takes tens of ms.
    warm_up = disarmed('link rxe0 at verbs status RETRY_EXC_ERR times 1')
    results = []
    for rules in warm_up, rule:
        environment = preloaded(RULES=rules)
        results.append(Traffic(wrapper=('env', *(f'{k}={v}' for k, v in environment.items())),
                               timeout=timeout, retry_cnt=retry_cnt).send(status=None))
    result = results[1]
    print(f'# {result["ms"]:.0f} ms; published: {PUBLISHED[timeout, retry_cnt]} ms')
    with witness():
        equal(result['qps'][0]['status'], RETRY_EXC_ERR)
        assert abs(result['ms'] / PUBLISHED[timeout, retry_cnt] - 1) < 0.05, result


def perftest(user, *wrapper, **settings):
    options = '-F', '-s', 64, '-n', 100, '-u', 14
    start_server('ib_write_bw', *options)
    return user.run(*wrapper, 'ib_write_bw', '-d', 'rxe0', *options, '192.0.2.2', status=None,
                    **settings)


@test(fault=True, full=True)
def perftest_prints_the_syndrome_of_a_lost_request():
    set_profile()
    arm('link rxe1 dir rx opcode write drop')
    done = perftest(User(), env=preloaded())
    with witness():
        contains(done.stderr, 'Failed status 12', 'syndrom 0x81')
    assert 'rdmafault' not in done.stdout + done.stderr, done.stderr


@test(fault=True, full=True, cases={'run': ('--rule',), 'attached': ('--attach', '--rule')})
def variable_gives_the_profile_without_the_module(*options):
    """Everything is preloaded, as in the lab, including the controller and a shell."""
    machine.unload()
    defer(machine.load)
    done = perftest(User(), installed() / 'rdmafault', '-j', 'run', *options,
                    disarmed('at verbs drop'), '--', 'sh', '-c', '"$@"', 'sh',
                    env=preloaded(PROFILE='connectx6'))
    with witness():
        contains(done.stderr, 'Failed status 12', 'syndrom 0x81')
    contains(done.stdout.splitlines()[-1], '"profile":"connectx6"')


@test(full=True)
def wrong_profile_ends_the_program():
    done = User().run('ibv_devinfo', env=preloaded(PROFILE='connectx7'), status=125)
    contains(done.stderr, "RDMAFAULT_PROFILE: 'connectx7'", 'connectx6')


@test(full=True)
def process_that_has_only_a_profile_is_no_job():
    """A listing would say that the library can inject there, but no rule reaches it."""
    set_profile()
    user = User()
    user.start(installed() / 'traffic', env=preloaded()).stdout.readline()
    contains(user.rdmafault('stat', 'show', status=2).stderr, 'only root')


@test(full=True, limit=900)
def check_works_on_a_link_with_a_profile():
    set_profile()
    results = check('rxe0', env={**os.environ, **preloaded()})
    results.expect(listed())
    assert 3.1 <= float(re.search(r'after ([\d.]+)s', results['library drop']['detail'])[1]) < 4
