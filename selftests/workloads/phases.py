# SPDX-License-Identifier: GPL-2.0
"""Each phase calls the functions that the manual names, and has the exit status that it gives."""

from lib.ktap import contains, equal, test
from workloads.common import own, phase

LOGGING = 'summary=a\n' + ''.join(
    f'{name}() {{ echo {name}; }}\n'
    for name in 'prepare setup connect io reconnect disconnect teardown recovered'.split())


def steps(path, name, status=0):
    return ' '.join(phase(path, name, status=status).stdout.split())


@test()
def steps_run_in_order_until_one_fails():
    path = own(LOGGING)
    equal(steps(path, 'prepare'), '')
    equal(steps(path, 'exercise'), 'setup connect io reconnect io disconnect teardown')
    path = own(LOGGING + 'reconnect() { false; echo too far; }\ndisconnect() { false; echo no; }')
    equal(steps(path, 'exercise', 1), 'setup connect io')
    equal(steps(path, 'check'), 'recovered')
    equal(steps(path, 'cleanup', 1), 'teardown')


@test()
def check_restarts_a_server_that_was_only_partly_up():
    path = own(LOGGING + 'setup() { echo setup; [ -e "$state/a" ] || ! : > "$state/a"; }')
    equal(steps(path, 'exercise', 1), 'setup')
    equal(steps(path, 'check'), 'disconnect teardown setup recovered')


@test()
def only_wrong_data_gives_status_3():
    for body, status, said in (
            ('sh -c "exit 3"', 1, "io: 'sh' failed with status 3"),
            ('verify sh -c "echo bad; exit 3"', 3, 'io: wrong data: bad'),
            ('verify sh -c "echo bad; exit 4"', 1, 'io: bad'),
            ('(wrong_data inside) || true', 3, 'io: wrong data: inside'),
            ('put /dev/full 1', 1, "io: cannot write '1' to /dev/full: No space left on device"),
            ('wait_until 1 false', 1, "io: 'false' is still false after 1 s")):
        path = own(LOGGING + f'io() {{ {body}; }}')
        contains(phase(path, 'exercise', status=status).stderr.splitlines()[-1], said)
        phase(path, 'check')


@test()
def failed_write_is_not_verified_but_earlier_ones_are():
    path = own(LOGGING + '''
        setup() { truncate -s 1M /tmp/disk; losetup --find --show /tmp/disk > "$state/loop"; }
        io() { verify_file "$(< "$state/loop")"; }
        reconnect() { blockdev --setro "$(< "$state/loop")"; }
        recovered() { blockdev --setrw "$(< "$state/loop")"; io; }''')
    contains(phase(path, 'exercise', status=1).stderr, 'write of 512 bytes')
    phase(path, 'check')
    with open('/tmp/disk', 'r+b') as disk:
        disk.write(bytes(512))
    contains(phase(path, 'check', status=3).stderr, 'wrong data: read at offset 0')
