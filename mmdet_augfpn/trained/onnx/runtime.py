"""Runs an exported file, and knows its metadata.

Each value there is JSON:
    classes    the name of each label
    min_score  the threshold of best F1, or the default one
    augfpn     `format`; `loading`, the step that reads a file; `data`, what `test --data` needs to score as in training
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.structures import InstanceData

from ...data import Prepared
from ...data.image_reader import STOCK_LOADING, image_reader
from ...extras import require
from ...pictures.pixels import viewable
from ..predictor import Predictor

FORMAT = 1
_LOADER_SETTINGS = ('color_type', 'imdecode_backend')
_DATA_SETTINGS = ('classes', 'held_out')


def is_onnx_name(name: str | Path) -> bool:
    return str(name).lower().endswith('.onnx')


def metadata_of(predictor: Predictor, data_source: Mapping) -> dict[str, str]:
    """It names no path: the file is made to be given away."""
    loading, data = _only(_LOADER_SETTINGS, predictor.loading), _only(_DATA_SETTINGS, data_source)
    ours = dict(format=FORMAT, loading=loading, data=data)
    values = dict(classes=predictor.classes, min_score=predictor.min_score, augfpn=ours)
    return {key: json.dumps(value) for key, value in values.items()}


def _only(keys: tuple[str, ...], settings: Mapping) -> dict:
    return {key: settings[key] for key in keys if key in settings}


class OnnxPredictor(Predictor):
    """Runs a file that `export_onnx` wrote, on the CPU and with as many threads as torch has.

    Attributes:
        as_trained: The `DataOptions` with which a folder gives the labels, and holds out the images, of its training.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.session = _session(self.path)
        self.outputs = [output.name for output in self.session.get_outputs()]
        metadata = self.session.get_modelmeta().custom_metadata_map
        try:
            classes, min_score, ours = (json.loads(metadata[key]) for key in ('classes', 'min_score', 'augfpn'))
            version = ours['format']
        except (KeyError, TypeError, ValueError):
            raise ValueError(f'{path} lacks the metadata that `augfpn export` writes.') from None
        if version != FORMAT:
            raise ValueError(f'{path} has format {version}, and this release reads {FORMAT}. Update mmdet-augfpn.')
        super().__init__(classes, min_score, STOCK_LOADING | _only(_LOADER_SETTINGS, ours['loading']))
        self.as_trained: dict[str, Any] = _only(_DATA_SETTINGS, ours['data']) | dict(model_classes=self.classes)
        self._read = image_reader([self.loading])

    def scores_masks(self, data: Prepared) -> bool:
        """Whether it predicts masks, and all the validation objects have one."""
        return 'masks' in self.outputs and not data.contents['val'].without_masks

    def read(self, path: Path) -> dict:
        return self._read(path)

    def prepare(self, loaded: dict) -> np.ndarray:
        return np.ascontiguousarray(viewable(loaded['img'])[..., ::-1])

    def run(self, prepared: np.ndarray) -> InstanceData:
        outputs = dict(zip(self.outputs, map(torch.from_numpy, self.session.run(None, dict(image=prepared)))))
        return InstanceData(bboxes=outputs.pop('boxes'), **outputs)


def _session(path: Path) -> Any:
    if not path.is_file():
        raise FileNotFoundError(f'There is no file {path}.')
    onnxruntime = require('onnxruntime', 'onnx')
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4  # errors are raised anyway
    options.add_session_config_entry('session.force_spinning_stop', '1')  # between pictures, others need the cores
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=['CPUExecutionProvider'])
    except Exception as error:  # its errors share no class
        raise ValueError(f'ONNX Runtime cannot open {path}: {" ".join(str(error).split()):.300}') from error
