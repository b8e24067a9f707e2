# SPDX-License-Identifier: GPL-2.0
"""These sweeps leak resources in their guest or crash it, so each needs a guest of its own."""

import json
import re

from lib.ktap import contains, equal, test
from lib.lab import build_module, lab, scratch
from lib.planted import sweep_planted
from lib.shell import PROGRAMS, ROOT, rdmafault


@test()
def tutorial_finds_the_planted_bug_and_nothing_else():
    """The command is taken from the manual."""
    script = re.search(r'^    (rdmafault sweep .*?example_consumer/parameters/ping\')$',
                       (ROOT / 'Documentation/tutorial-driver.md').read_text(), re.M | re.S)[1]
    folder, _ = build_module('6.12', ROOT / 'examples/consumer')
    done = lab('--module', folder / 'example_consumer.ko', '--', 'bash', '-c', script, status=3)
    equal(re.findall('^FINDING.*\n.*', done.stdout, re.M),
          ['FINDING  owner example_consumer fail create_qp nth 1\n'
           '    leak: 1 cq of example_consumer'])
    contains(done.stdout, '9 of 9 positions: 8 runs passed, 1 with findings, 0 not reached')


@test()
def lab_boots_again_and_the_sweep_names_the_crash():
    """The same sweep runs twice. The first finishes before the crash, and must not run again."""
    out = scratch()
    workload = (f'{PROGRAMS}/traffic qps=2 && exit; echo >> /out/failed\n'
                'case $(wc -l < /out/failed) in\n'
                '5) echo "WARNING: made up" > /dev/kmsg ;; 6) echo c > /proc/sysrq-trigger ;; esac')
    script = 'for n in 1 2; do rdmafault -j sweep -r "fail create_qp" sh -c "$0" > /out/$n; done'
    done = rdmafault('lab', '--timeout', '5m', '--cpus', 1, '--out', out, '--', 'sh', '-c', script,
                     workload, status=3)
    first, report = (json.loads((out / name).read_text()) for name in '12')
    equal([first['passed'], first['findings']], [4, []])
    equal([(finding['rule'], finding['problems'][0]['kind']) for finding in report['findings']],
          [('fail create_qp nth 1', 'warning'), ('fail create_qp nth 2', 'crash')])
    equal([report['passed'], len((out / 'failed').read_text())], [2, 8])
    contains(report['findings'][1]['problems'][0]['detail'], 'Kernel panic', 'sysrq')
    contains(done.stderr, 'crashed under the rule: fail create_qp nth 2')
    contains((out / 'console.log').read_text(), 'Kernel panic')


@test()
def search_finds_a_panic_by_itself_and_confirms_it():
    report, printed, out = sweep_planted('handles_it panics', '--max', 2)
    finding, = report['findings']
    equal([finding['title'], finding['rule'], finding['confirmed'], report['passed']],
          ['BUG: kernel NULL pointer dereference in bad_cleanup',
           'owner planted caller panics fail alloc_pd nth 1', True, 1])
    contains(finding['site'], 'panics+0x')
    contains('\n'.join(finding['evidence']), 'RIP: 0010:bad_cleanup+0x', 'Kernel panic')
    contains(printed, f'FINDING  {finding["title"]}', f'replay: {finding["replay"]}\n')
    # The console is the witness that the finding was replayed.
    equal((out / 'console.log').read_text().count('Kernel panic - not syncing'), 2)
