"""Checks on import that the OpenMMLab stack is there, and names the command that mends it."""

from importlib import import_module
from importlib.util import find_spec

import mmdet_augfpn_boot  # noqa: F401  (for when the .pth file did not run, as under PYTHONPATH)

WHEELS = {'mmengine': 'mmengine==0.10.7', 'mmcv': 'mmcv-lite==2.1.0', 'mmdet': 'mmdet==3.3.0'}

if missing := [name for name in WHEELS if find_spec(name) is None]:
    raise ModuleNotFoundError(
        f'mmdet-augfpn needs {", ".join(missing)}. Run: pip install {" ".join(map(WHEELS.__getitem__, missing))}'
    )
try:
    import_module('cv2')
except ImportError as error:
    raise ImportError(
        f'OpenCV does not load ({error}). On a server without libGL, run: '
        'pip install --force-reinstall --no-deps opencv-python-headless'
    ) from error
