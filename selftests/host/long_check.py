# SPDX-License-Identifier: GPL-2.0
"""This runs "rdmafault check" between two guests."""

from lib.check import Results, listed
from lib.ktap import equal, test
from lib.lab import lab, scratch

# The listener may not be up yet. Exit status 2 says that nothing was tried.
SCRIPT = '''
if [ $RDMAFAULT_NODE = 2 ]; then rmmod rdmafault && exec rdmafault check --listen > /out/served; fi
while rdmafault -j check --peer 192.0.2.2 > /out/results; [ $? = 2 ]; do sleep 1; done
'''


@test(limit=900)
def works_between_two_hosts():
    out = scratch()
    lab('--nodes', 2, '--timeout', '14m', '--out', out, '--', 'sh', '-c', SCRIPT)
    Results((out / 'results').read_text()).expect(works=listed())
    equal((out / 'served').read_text().split()[:2], ['Served', str(len(listed()))])
