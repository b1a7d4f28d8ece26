"""Runs an exported file, and knows its metadata.

Each value there is JSON:
    classes    the name of each label
    min_score  the threshold of best F1, or the default one
    augfpn     `format`; `loading`, the step that reads a file; `data`, what `test --data` needs to score as in training
"""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from mmengine.structures import InstanceData

from ...data import Prepared, TrainedOn
from ...data.image_reader import STOCK_LOADING, image_reader
from ...extras import require
from ...pictures.pixels import viewable
from ..predictor import Predictor

FORMAT = 1


class _Loading(msgspec.Struct, omit_defaults=True):
    color_type: str | None = None
    imdecode_backend: str | None = None


class _Ours(msgspec.Struct):
    format: int
    loading: _Loading = msgspec.field(default_factory=_Loading)
    data: TrainedOn = TrainedOn()


def is_onnx_name(name: str | Path) -> bool:
    return str(name).lower().endswith('.onnx')


def metadata_of(predictor: Predictor, data_source: Mapping) -> dict[str, str]:
    """It does not say where the data is: the file is made to be given away."""
    data = TrainedOn.of(data_source).without_places()
    ours = _Ours(FORMAT, msgspec.convert(dict(predictor.loading), _Loading), data)
    values = dict(classes=predictor.classes, min_score=predictor.min_score, augfpn=msgspec.to_builtins(ours))
    return {key: json.dumps(value) for key, value in values.items()}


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
            classes = msgspec.json.decode(metadata['classes'], type=list[str])
            min_score = msgspec.json.decode(metadata['min_score'], type=float)
            ours = msgspec.json.decode(metadata['augfpn'], type=_Ours)
        except (KeyError, msgspec.DecodeError):
            raise ValueError(f'{path} lacks the metadata that `augfpn export` writes.') from None
        if ours.format != FORMAT:
            raise ValueError(f'{path} has format {ours.format}, and this release reads {FORMAT}. Update mmdet-augfpn.')
        super().__init__(classes, min_score, STOCK_LOADING | msgspec.to_builtins(ours.loading))
        self.as_trained: dict[str, Any] = dict(ours.data.without_places().as_options(), model_classes=self.classes)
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
        with tempfile.TemporaryDirectory() as empty:  # an ONNX file may name other files as its weights
            options.add_session_config_entry('session.model_external_initializers_file_folder_path', empty)
            return onnxruntime.InferenceSession(path.read_bytes(), options, providers=['CPUExecutionProvider'])
    except Exception as error:  # its errors share no class
        raise ValueError(f'ONNX Runtime cannot open {path}: {" ".join(str(error).split()):.300}') from error
