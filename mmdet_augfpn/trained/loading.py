"""From a file's path to a predictor."""

from pathlib import Path

from mmengine import Config

from ..engine import device, read_checkpoint
from .detector import build_detector
from .model_config import config_for
from .onnx import OnnxPredictor, is_onnx_name
from .predictor import ModelPredictor, Predictor


def load_predictor(
    path: str | Path, config: Config | str | Path | None = None, *, options: dict | None = None, amp: bool = False
) -> Predictor:
    """The detector in a checkpoint or an exported ONNX file, as a function from a picture to its `Objects`.

    Args:
        config: Needed only if the model has modules of your own.
        options: Test-time settings by their dotted keys, as for `load_detector`.
        amp: Compute in float16 on a GPU and in bfloat16 on the CPU.
    """
    if is_onnx_name(path):
        if config is not None or options or amp:
            raise ValueError('config, options and amp work with a checkpoint, and not with an ONNX file.')
        return OnnxPredictor(path)
    checkpoint = read_checkpoint(path)
    model = build_detector(config_for(checkpoint, config, options), checkpoint)
    return ModelPredictor(model.to(device()), checkpoint.min_score, amp)
