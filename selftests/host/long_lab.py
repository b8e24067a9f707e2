# SPDX-License-Identifier: GPL-2.0
"""This test of the lab needs three guests, so "make test" has no room for it."""

from lib.ktap import contains, equal, test
from lib.lab import lab, scratch

PINGPONG = 'ibv_rc_pingpong -d rxe0 -g 1 -e -s 64 -n 20'
SCRIPT = f'''
meet() {{ on $1 {PINGPONG} > /dev/null &
    until {PINGPONG} 192.0.2.$1 > /out/$RDMAFAULT_NODE-$1 2>&1; do sleep 1; done; wait; }}
case $RDMAFAULT_NODE in
1) meet 2; meet 3; touch /out/met; echo o > /proc/sysrq-trigger; sleep 100;;
2) until [ -e /out/met ]; do sleep 1; done
   while busybox ping -c 1 -W 3 192.0.2.1 > /dev/null; do sleep 1; done
   meet 3; on 3 hostname; touch /out/done;;
3) until [ -e /out/done ]; do sleep 1; done;;
esac'''


@test()
def three_nodes_reach_each_other_and_outlive_the_first():
    out = scratch()
    done = lab('--nodes', 3, '--memory', '1G', '--out', out, '--', 'sh', '-c', SCRIPT, status=125)
    equal(done.stdout, 'node3\n')
    contains(done.stderr, 'node1 stopped before the command ended')
    for client, server in (1, 2), (1, 3), (2, 3):
        contains((out / f'{client}-{server}').read_text(), '20 iters in',
                 f'GID ::ffff:192.0.2.{server}')
