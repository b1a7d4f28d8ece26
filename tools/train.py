#!/usr/bin/env python
"""The same as `augfpn train`."""

import sys

from mmdet_augfpn.cli import main

if __name__ == '__main__':
    main(['train', *sys.argv[1:]])
