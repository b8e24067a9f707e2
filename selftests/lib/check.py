# SPDX-License-Identifier: GPL-2.0
"""These helpers run "rdmafault check", and read its results."""

import json
import re

from lib.ktap import equal
from lib.shell import rdmafault, rdmafault_json

WORKS, FAILS, NOT_TRIED = 'works', 'fails', 'not_tried'


def name_of(trial):
    return f'{trial["plane"]} {trial["trial"]}'


def listed(pattern=''):
    """Returns the trials that match and that check ever tries."""
    return {name_of(trial) for trial in rdmafault_json('check', '--list')
            if not trial['why_not'] and re.search(pattern, name_of(trial))}


def only(*names):
    return '--only', f'^({"|".join(names)})$'


class Results:
    """These are the results of one link. results['library drop'] is that trial's object."""

    def __init__(self, output, link=0):
        self.report = json.loads(output)
        self.link = self.report['links'][link]
        self.trials = {name_of(trial): trial for trial in self.link['trials']}

    def __getitem__(self, name):
        return self.trials[name]

    def having(self, verdict):
        """Returns the detail of each trial with this verdict."""
        return {name: trial['detail'] for name, trial in self.trials.items()
                if trial['verdict'] == verdict}

    def expect(self, works, fails=None):
        """fails maps each trial that must fail to a regular expression for its reason."""
        failed, fails = self.having(FAILS), fails or {}
        assert set(failed) == set(fails), \
            f'these failed: {[self[name] for name in failed]}, wanted {set(fails)}'
        for name, pattern in fails.items():
            assert re.search(pattern, failed[name]), f'{name}: {failed[name]!r} lacks {pattern!r}'
        equal(set(self.having(WORKS)) ^ set(works), set(),
              f'with {self.having(NOT_TRIED)} not tried, these are on the wrong side')


def check(*arguments, status=0, run=rdmafault, **options):
    """Any status is accepted at first, because the results say more about a failure."""
    done = run('-j', 'check', *arguments, status=None, **options)
    assert done.stdout, done.stderr
    results = Results(done.stdout)
    assert status in (None, done.returncode), \
        f'status {done.returncode}, not {status}: {results.having(FAILS)} {done.stderr}'
    return results
