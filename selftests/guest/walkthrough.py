# SPDX-License-Identifier: GPL-2.0
"""This test follows the manual from a symptom to a scenario, with the manual's own commands."""

import os
import re
import subprocess
from xml.etree import ElementTree

from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.shell import PROGRAMS, ROOT, run, start
from lib.sniffer import wait_for_tcpdump


@test(full=True)
def from_a_symptom_to_a_scenario():
    manual = (ROOT / 'Documentation/scenarios.md').read_text().split('## From a symptom')[1]
    where = {'cwd': scratch(), 'env': {**os.environ, 'PATH': f'{PROGRAMS}:{os.environ["PATH"]}'}}

    def command(start_of_it):
        return 'sh', '-c', re.search(f'^    ({re.escape(start_of_it)}.*?)( &)?$', manual, re.M)[1]

    capture = start(*command('ip netns exec'), stderr=subprocess.STDOUT, **where)
    wait_for_tcpdump(capture.stdout)
    # The receiver is later than in the manual, because the machine may stall before the first SEND.
    *shell, traffic = command('echo 200 | traffic')
    run(*shell, f'{traffic} recv_delay_ms=5000', **where)
    equal(capture.wait(), 0)
    contains(run(*command('rdmafault diagnose'), **where).stdout, 'RNR NAK', 'min_rnr_timer is 0')

    (where['cwd'] / 'late-receiver.scenario').write_text(
        re.search(r'^    scenario 1\n(?:(?:    .*)?\n)+', manual, re.M)[0])
    run(*command('echo 200 | rdmafault scenario'), status=3, **where)
    equal([case.get('name') for case in
           ElementTree.parse(where['cwd'] / 'late.xml').iterfind('*/testcase[failure]')],
          ['recovery_ns < 500ms'])
