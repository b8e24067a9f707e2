# SPDX-License-Identifier: GPL-2.0
"""These tests cover what "rdmafault check" does before it needs a device."""

import re
from pathlib import Path

from lib.ktap import Skip, contains, equal, test
from lib.shell import CONTROLLER, ROOT, rdmafault, rdmafault_json, run


@test()
def every_action_has_a_trial_or_a_reason_on_each_of_its_planes():
    table = (ROOT / 'module/core/rule/action_table.h').read_text()
    rows = re.findall(r'^RF_ACTION\(\w+, (\w+), (\w+), "([^"]+)"', table, re.M)
    equal(len(rows), table.count('\nRF_ACTION('))
    wanted = {(plane, action) for wire, verbs, action in rows
              for plane, function in (('wire', wire), ('library', verbs), ('module', verbs))
              if function != 'NULL'}
    listed = {(trial['plane'], trial['action']) for trial in rdmafault_json('check', '--list')
              if trial['action']}
    equal(wanted - listed, set(), 'these have no row in cmd/check/trials.c')
    equal(listed - wanted, set(), 'these rows are on a plane where their action does not act')


@test()
def only_chooses_by_plane_and_name():
    [chosen] = rdmafault_json('check', '--list', '--only', 'Y DROP$')
    equal([chosen['plane'], chosen['trial']], ['library', 'drop'])


@test()
def wrong_calls_are_named():
    for call, message in {
        'a b': 'one argument too many', '--only (': 'regular expression',
        '--only dorp': "no trial matches 'dorp'", '--listen --peer a': '--listen runs no trials',
        '--listen --report a': '--listen runs no trials', '--list a': '--list runs no trials',
        '--port 5': '--port needs', '--listen --port 65536': '--port',
        '--gid-index 1': 'needs a LINK', '--timeout 5': 'unit', '--timeout 1ms': '--timeout must',
        '--timeout 25h': '--timeout',
    }.items():
        contains(rdmafault('check', *call.split(), status=1).stderr, message)


@test()
def machine_without_a_device_is_told_so():
    if any(Path('/sys/class/infiniband').glob('*')):
        raise Skip('this machine has an RDMA device')
    contains(rdmafault('check', status=2).stderr, 'no RDMA device', 'rdma link add')


@test()
def controller_starts_without_libibverbs():
    needed = run('readelf', '--dynamic', CONTROLLER).stdout
    contains(needed, 'libjson-c')
    assert not re.search('libibverbs|librdmacm', needed), needed
