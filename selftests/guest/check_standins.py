# SPDX-License-Identifier: GPL-2.0
"""These tests show that "rdmafault check" gives the right verdicts on drivers other than rxe."""

import os

from lib.check import NOT_TRIED, check, listed, only
from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.library import preloaded
from lib.standins import provider_file

AT_VERBS = '^(device|library|module) '
CONTROLS = 'device no fault', 'library no fault'
SRQ = 'library fail create_srq errno EBUSY', 'module fail create_srq errno EBUSY'
SET_TIMEOUT = 'library set timeout 17'
STATUS = 'library opcode write status REM_OP_ERR'


def check_on(driver, quirk, *arguments, **options):
    """The library must come before the stand-in, and does nothing until check gives it a rule."""
    preload = f'{preloaded()["LD_PRELOAD"]} {provider_file(driver)}'
    return check('rxe0', *arguments, **options,
                 env={**os.environ, 'LD_PRELOAD': preload, 'STANDIN_QUIRK': quirk})


@test(full=True, cases={driver: (driver,) for driver in ('bnxt_re', 'hns')})
def everything_works_on(driver):
    results = check_on(driver, '', '--only', AT_VERBS)
    results.expect(works=listed(AT_VERBS))
    contains(results.link['provider'], driver)


@test(full=True, cases={driver: (driver,) for driver in ('erdma', 'mana')})
def missing_verb_is_not_tried_on(driver):
    """Neither answers a query of the QP's timers, so "set" must be judged by its effect."""
    results = check_on(driver, 'no_srq', '--only', AT_VERBS)
    results.expect(works=listed(AT_VERBS) - set(SRQ))
    for name in SRQ:
        contains(results[name]['detail'], 'create_srq fails with EOPNOTSUPP', 'without a fault')


@test(full=True)
def set_timeout_fails_on_irdma():
    """The module changes the timeout below the stand-in, where rxe obeys it."""
    check_on('irdma', 'fixed_timeout', '--only', AT_VERBS, status=3).expect(
        works=listed(AT_VERBS) - {SET_TIMEOUT}, fails={SET_TIMEOUT: "may ignore a QP's timeout$"})


@test(full=True)
def long_time_to_status_12_is_measured_on_mlx5():
    """The module would change the timeout below the stand-in, so its trials are left out."""
    above = '^(device|library) '
    results = check_on('mlx5', 'timeout_floor', '--only', above)
    results.expect(works=listed(above))
    status_12 = results.link['status_12']
    equal([status_12['timeout'], status_12['retry_cnt'], status_12['nominal_ns']],
          [14, 6, 7 * 4096 << 14])
    assert status_12['measured_ns'] > 7.5 * status_12['nominal_ns'], status_12
    equal([c['vendor_err'] for c in results['library drop']['completions']],
          [0x81, 0xf9, 0xf9, 0xf9])


@test(full=True)
def efa_cannot_be_checked():
    results = check_on('efa', 'no_rc', status=2)
    equal(results.having(NOT_TRIED), dict.fromkeys(
        ('device no fault', 'device silent peer'), 'the device has no RC QPs, which check needs'))
    results.expect(works=())


@test(full=True)
def infiniband_is_connected_by_lid_and_full_pkey():
    trials = 'device silent peer', 'library fail modify_qp errno EBUSY'
    check_on('mlx5', 'infiniband', *only(*trials)).expect(works=(*CONTROLS, *trials))


@test(full=True, cases={quirk: (quirk, reason) for quirk, reason in {
    'corrupts_data': '^the SEND delivered wrong data$',
    'loses_data': '^the SEND succeeded, but its data never arrived$',
    'swaps_completions': '^the WRITE completed before the SEND',
}.items()})
def broken_traffic_ends_the_check(quirk, reason):
    results = check_on('mlx5', quirk, status=3)
    results.expect(works=(), fails={'device no fault': reason})
    equal(results.having(NOT_TRIED), {'device silent peer': 'the trial with no fault failed'})


# Each defect has the trials that it must fail, with their reasons.
DEFECTS = {
    'swallows_errors': {
        'device silent peer': r'^the SEND completed with status 0 .*expected status 12',
        'library opcode read corrupt rkey': r'^the READ completed with status 0 .*status 10'},
    'loses_flushes': {
        STATUS: r'^the (READ|receive) did not complete within 5.00s; expected status 5',
        'module qp_error': r'^the receive did not complete'},
    'loses_events': {'module event QP_FATAL': '^the event QP_FATAL did not come'},
    'signals_all': {'library fail post_send errno EBUSY': '^a completion came twice'},
    'hangs_at_error': {'device silent peer': '^the probe hung in ibv_poll_cq$'},
    'crashes_at_error': {
        'device silent peer': '^the probe crashed with signal 11 in ibv_poll_cq$',
        'module qp_error': '^the probe crashed with signal 11 in ibv_poll_cq$'},
}


@test(full=True, cases={quirk: (quirk,) for quirk in DEFECTS})
def defect_fails_its_trials(quirk):
    unharmed = 'module fail reg_mr errno EBUSY'
    controls = CONTROLS[:1 + any(name.startswith('library') for name in DEFECTS[quirk])]
    check_on('mlx5', quirk, '--timeout', '5s', *only(unharmed, *DEFECTS[quirk]), status=3).expect(
        works=(*controls, unharmed), fails=DEFECTS[quirk])


@test(full=True)
def counter_that_does_not_move_fails_its_trial():
    (counters := scratch() / 'map').write_text('retransmits.unknown hw_counters/link_downed\n')
    check('rxe0', *only('device silent peer'), status=3,
          env={**os.environ, 'RDMAFAULT_COUNTERS_MAP': str(counters)}).expect(
        works=CONTROLS[:1],
        fails={'device silent peer': "^the completions were right, .* retransmits did not rise"})
