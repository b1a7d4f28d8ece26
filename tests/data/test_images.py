"""The check, the reader and a data set agree on every image."""

import struct
import zlib

import cv2
import mmcv.transforms
import numpy as np
import pytest
from exports import each, export, picture, small_config
from mmdet.registry import DATASETS
from PIL import Image, features

from mmdet_augfpn import use_dataset
from mmdet_augfpn.data import image_reader, is_image_name

RAMP = np.tile(np.linspace(0.15, 0.9, 96), (64, 1))
NOISE = np.random.default_rng(0).integers(0, 255, (64, 96, 3), np.uint8)
AS_STORED = dict(color_type='unchanged', to_float32=True)
PILLOW = dict(imdecode_backend='pillow')


def colour(grey):
    return np.dstack([grey] * 3)


def deep(values):
    return values.astype(np.uint16)


def reader(**loading):
    return image_reader([dict(type='LoadImageFromFile', **loading)], channels=3)


@pytest.mark.parametrize(
    'suffix, pixels, loading, brightest',
    [
        ('png', (RAMP * 255).astype(np.uint8), {}, 229),
        ('png', (RAMP * 20).astype(np.uint8), {}, 18),
        ('png', deep(RAMP * 20) * 257, {}, 18),
        ('png', deep(RAMP * 65535), {}, 230),
        ('png', deep(RAMP * 0), {}, 0),
        ('png', deep(RAMP * 255), PILLOW, 229),
        ('png', colour(deep(RAMP * 4095)), AS_STORED, 3685),
        ('tif', colour(deep(RAMP * 50)), AS_STORED, 45),
    ],
)
def test_the_reader_gives_what_training_sees(suffix, pixels, loading, brightest, tmp_path):
    for path in export(tmp_path, images='p{number}.' + suffix).glob(f'*.{suffix}'):
        cv2.imwrite(str(path), pixels)
    seen = DATASETS.build(use_dataset(small_config(**loading), tmp_path).train_dataloader.dataset)[0]
    read = reader(**loading)(seen['img_path'])
    assert np.array_equal(read['img'], seen['img']) and read['ori_shape'] == (64, 96)
    assert abs(int(read['img'].max()) - brightest) <= 1


@pytest.mark.parametrize(
    'suffix, pixels, loading, cause',
    [
        ('tif', deep(RAMP * 4095), {}, '16-bit'),
        ('png', colour(deep(RAMP * 16383)), {}, '16-bit'),
        ('png', deep(29000 + RAMP * 2000), dict(to_float32=True), '16-bit'),
        ('png', deep((RAMP - 0.15) * 65535), PILLOW, '16-bit'),
        ('png', np.dstack([NOISE, NOISE[..., 0]]), AS_STORED, '4 channel'),
        ('png', NOISE[..., 0], AS_STORED, '1 channel'),
        ('tif', np.where(RAMP > 0.5, np.nan, RAMP).astype(np.float32), AS_STORED, 'NaN'),
    ],
)
def test_the_check_and_the_reader_refuse_alike(suffix, pixels, loading, cause, tmp_path):
    cv2.imwrite(str(export(tmp_path, images='p{number}.' + suffix) / f'p5.{suffix}'), pixels)
    with pytest.raises(ValueError, match=f'p5.{suffix}.*{cause}'):
        use_dataset(small_config(**loading), tmp_path)
    with pytest.raises(ValueError, match=cause):
        reader(**loading)(tmp_path / f'p5.{suffix}')


def test_a_grey_loader_needs_a_grey_model(tmp_path):
    cfg = use_dataset(small_config(channels=1, color_type='grayscale'), export(tmp_path))
    assert DATASETS.build(cfg.test_dataloader.dataset)[0]['img'].shape == (64, 96)
    with pytest.raises(ValueError, match='3 channel.*takes 1'):
        use_dataset(small_config(channels=1), tmp_path)


def test_damage_in_the_middle_is_refused_and_all_such_files_are_named(tmp_path):
    export(tmp_path, images='p{number}.png')
    content = cv2.imencode('.png', NOISE)[1].tobytes()
    for name in ('p1.png', 'p3.png'):
        (tmp_path / name).write_bytes(content[:5000] + bytes(2000) + content[7000:])
    with pytest.raises(ValueError, match='p1.png.*damaged.*1 more.*p3.png'):
        use_dataset(small_config(), tmp_path)


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'webp', *(['avif'] if features.check('avif') else [])])
@pytest.mark.parametrize('orientation, turns', [(6, 1), (3, 2)])
@pytest.mark.parametrize('loading', [{}, PILLOW])
def test_a_turned_photo_is_read_upright_or_refused(suffix, orientation, turns, loading, tmp_path):
    tags, upright = Image.Exif(), colour((RAMP * 255).astype(np.uint8))
    tags[0x0112] = orientation
    Image.fromarray(np.rot90(upright, turns)).save(path := tmp_path / f'a.{suffix}', exif=tags)
    try:
        assert np.abs(reader(**loading)(path)['img'] - upright.astype(float)).mean() < 3
    except ValueError as error:
        assert 'orientation' in str(error) and suffix in ('avif', 'webp') and not loading


@pytest.mark.parametrize(
    'step, fits',
    [
        (dict(type='Resize', scale=(320, 240), keep_ratio=True), False),
        (dict(type='Resize', scale=(320, 240), keep_ratio=False), True),
        (dict(type='Resize', scale=(1333, 800), keep_ratio=True), True),
        (dict(type='RandomResize', scale=(1024, 1024), ratio_range=(0.1, 2), keep_ratio=True), False),
        (dict(type='RandomChoiceResize', scales=[(1333, 800), (320, 240)], keep_ratio=True), False),
        (dict(type='CachedMosaic', img_scale=(640, 640)), False),
    ],
)
def test_an_image_that_resizing_would_erase_is_refused(step, fits, tmp_path):
    picture(1, (4000, 4)).save(export(tmp_path, each('images', width=None, height=None)) / 'images/p1.jpg')
    if fits:
        assert DATASETS.build(use_dataset(small_config(step), tmp_path).train_dataloader.dataset)[0]['img'].size
    else:
        with pytest.raises(ValueError, match='p1.jpg is too thin'):
            use_dataset(small_config(step), tmp_path)


@pytest.mark.filterwarnings('ignore::PIL.Image.DecompressionBombWarning')
@pytest.mark.parametrize('side', [13_350, 30_000])
def test_a_huge_picture_is_refused_from_its_header(side, tmp_path):
    content = bytearray(cv2.imencode('.png', NOISE)[1].tobytes())
    content[16:24] = struct.pack('>II', side, side)
    content[29:33] = struct.pack('>I', zlib.crc32(content[12:29]))
    (tmp_path / 'a.png').write_bytes(content)
    with pytest.raises(ValueError, match='limit of 178 megapixels'):
        reader()(tmp_path / 'a.png')


def test_a_missing_or_empty_file_is_a_value_error(tmp_path):
    (tmp_path / 'empty.jpg').touch()
    for name, cause in {'gone.jpg': 'cannot be opened', 'empty.jpg': 'empty'}.items():
        with pytest.raises(ValueError, match=cause):
            reader()(tmp_path / name)


def test_only_changed_files_are_read_again(tmp_path, monkeypatch):
    use_dataset(small_config(), export(tmp_path))
    picture(2).save(tmp_path / 'images/p4.jpg', quality=20)
    load, read = mmcv.transforms.LoadImageFromFile.transform, []
    monkeypatch.setattr(
        mmcv.transforms.LoadImageFromFile,
        'transform',
        lambda step, one: read.append(one['img_path']) or load(step, one),
    )
    use_dataset(small_config(), tmp_path)
    assert read == [str(tmp_path / 'images/p4.jpg')]


def test_image_names():
    assert all(map(is_image_name, ['a.JPG', 'b.avif', 'c.jfif', 'd.tiff']))
    assert not any(map(is_image_name, ['a.json', 'jpg', 'a.jpg.txt']))


def test_a_loader_of_the_users_own_may_scale_deep_values_down(tmp_path):
    class Scaling:
        def __call__(self, results):
            return results | dict(img=cv2.imread(results['img_path'], cv2.IMREAD_UNCHANGED) / 4095)

    cv2.imwrite(str(tmp_path / 'a.png'), deep(RAMP * 4095))
    assert image_reader([dict(type=Scaling)])(tmp_path / 'a.png')['img'].max() == pytest.approx(0.9, abs=0.01)
