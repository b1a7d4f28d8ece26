#!/usr/bin/env python
"""The same as `augfpn test`."""

import sys

from mmdet_augfpn.cli import main

if __name__ == '__main__':
    main(['test', *sys.argv[1:]])
