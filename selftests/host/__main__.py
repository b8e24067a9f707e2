# SPDX-License-Identifier: GPL-2.0
"""These tests run on the machine itself, and none of them loads a module there."""

import sys

from lib import ktap

LINT = ('lint', 'layers')
FULL = tuple(name for name in ktap.modules_beside(__file__) if name.startswith('long'))
# These boot guests, so "make check" leaves them out.
BOOTING = ('decoders', 'kunit', 'lab', 'sweep')
NATIVE = ktap.modules_beside(__file__, but=(*LINT, *FULL, *BOOTING))
GROUPS = {'lint': LINT, 'full': FULL, 'native': NATIVE, 'booting': BOOTING,
          'tools': (*NATIVE, *BOOTING)}

sys.exit(ktap.run(ktap.load('host', GROUPS[sys.argv[1]], sys.argv[2:])))
