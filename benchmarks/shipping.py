"""A model as it is shipped: its ONNX files against PyTorch, and `detect` on a video."""

import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import mmcv
from mmengine import Config

from mmdet_augfpn.engine import Checkpoint
from mmdet_augfpn.tables import markdown_table
from mmdet_augfpn.trained import detect, detections_file, load_predictor, save_detections
from mmdet_augfpn.trained.onnx import OnnxPredictor
from mmdet_augfpn.trained.onnx.export import write_unchecked
from mmdet_augfpn.trained.onnx.int8 import quantise
from mmdet_augfpn.trained.predictor import ModelPredictor, Predictor
from mmdet_augfpn.trained.video import VideoWriter

from .contenders import STOCK
from .timing import against_first, medians, number
from .workload import Weights, batches, build_detector

SECTIONS = ('onnx', 'video')
CALIBRATION_IMAGES = 2  # the ranges make no difference to the speed
FRAME_SIZE, SHORT_VIDEO, LONG_VIDEO = (1280, 720), 40, 400


def run(sections: Collection[str], configs: Mapping[str, Config], weights: Weights, count: int) -> Iterator[str]:
    """The tables of those `SECTIONS` that are asked for: on the CPU, with `count` validation images."""
    if set(SECTIONS).isdisjoint(sections):
        return
    images = _image_files(configs[STOCK], 'test', count)
    with tempfile.TemporaryDirectory() as folder:
        contenders = predictors(configs, weights, Path(folder))
        if 'onnx' in sections:
            yield inference(contenders, images)
        if 'video' in sections:
            with ProcessPoolExecutor(1, get_context('spawn')) as pool:  # a fresh process, for its peak memory
                yield pool.submit(video, Path(folder, 'int8.onnx'), images, Path(folder)).result()


def predictors(configs: Mapping[str, Config], weights: Weights, folder: Path) -> dict[str, Predictor]:
    stock, ours = (_in_pytorch(configs[name], weights) for name in (STOCK, 'AugFPN'))
    content = dict(state_dict=ours.model.state_dict(), meta=dict(dataset_meta=ours.model.dataset_meta))
    export = partial(write_unchecked, ours, Checkpoint('AugFPN', content))
    training_images = _image_files(configs[STOCK], 'train', CALIBRATION_IMAGES)
    quantise(export(folder / 'windows.onnx', for_int8=True), folder / 'int8.onnx', training_images)
    return {
        f'{STOCK}, PyTorch': stock,
        'AugFPN, PyTorch': ours,
        'AugFPN, ONNX Runtime, float32': export(folder / 'float32.onnx', for_int8=False),
        'AugFPN, ONNX Runtime, int8': OnnxPredictor(folder / 'int8.onnx'),
    }


def inference(contenders: Mapping[str, Predictor], images: Sequence[Path]) -> str:
    """From decoded pixels to the detections, resizing included. All take one image before any takes the next."""

    def on_next_image(predictor: Predictor) -> Callable:
        loaded = cycle([predictor.read(path) for path in images])
        return lambda: predictor.run(predictor.prepare(next(loaded)))

    times = medians({name: on_next_image(predictor) for name, predictor in contenders.items()}, len(images))
    return markdown_table(['One picture', 'ms', 'Speed'], [[name, *against_first(times, name)] for name in times])


def video(model: Path, images: Sequence[Path], folder: Path) -> str:
    """Reading, detecting, drawing and writing, as `detect` does. The peak memory is Linux's figure."""
    predictor, peaks = load_predictor(model), {}
    for frames in SHORT_VIDEO, LONG_VIDEO:
        _write_video(folder / f'{frames}.mp4', images, frames)
    for frames in SHORT_VIDEO, LONG_VIDEO:
        _detect(predictor, folder / f'{frames}.mp4', overlap=True)
        peaks[frames] = int(re.findall(r'VmHWM:\s*(\d+)', Path('/proc/self/status').read_text())[0]) / 1024
    on_short_video = partial(_detect, predictor, folder / f'{SHORT_VIDEO}.mp4')
    ways = {'One step after another': partial(on_short_video, False), 'Overlapped': partial(on_short_video, True)}
    times = {name: time / SHORT_VIDEO for name, time in medians(ways, repeats=3, warm_up=0).items()}
    header = ['Video of {}x{}, int8'.format(*FRAME_SIZE), 'ms a frame', 'Speed']
    memory = ' and '.join(f'{number(peak)} MiB after {frames} frames' for frames, peak in peaks.items())
    return markdown_table(header, [[name, *against_first(times, name)] for name in ways]) + f'\nPeak: {memory}.\n'


def _detect(predictor: Predictor, path: Path, overlap: bool) -> None:
    with tempfile.TemporaryDirectory() as out, ExitStack() as stack:
        if not overlap:
            stack.enter_context(patch.object(detect, 'read_ahead', lambda items: items))
            stack.enter_context(patch.object(detections_file, 'in_background', nullcontext))
        if failures := save_detections(predictor, [path], Path(out)):
            raise ValueError(failures[0].cause)


def _write_video(path: Path, images: Sequence[Path], frames: int) -> None:
    pictures = [mmcv.imresize(mmcv.imread(image), FRAME_SIZE) for image in images]
    with closing(VideoWriter(path, rate=25)) as writer:
        for picture in islice(cycle(pictures), frames):
            writer.write(picture)


def _in_pytorch(cfg: Config, weights: Weights) -> ModelPredictor:
    model = build_detector(cfg, weights).cpu().eval()
    model.cfg, model.dataset_meta = cfg, dict(classes=cfg.test_dataloader.dataset.metainfo.classes)
    return ModelPredictor(model)


def _image_files(cfg: Config, split: str, count: int) -> list[Path]:
    return [Path(batch['data_samples'][0].img_path) for batch in batches(cfg, split, 1, count)]
