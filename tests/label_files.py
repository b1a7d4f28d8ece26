"""The set of `exports.py`, written with a label file for each image."""

import json
from pathlib import Path

import mmcv
from exports import CLASSES, SCENES, TRUTH, picture

from mmdet_augfpn.data import DataOptions, prepare

SPLITS = {number: 'train' if number <= len(TRUTH['train']) else 'val' for number in SCENES}
NAMES = 'names: [cap, pin, rod]\n'


def outline(x, y, w, h):
    return [(x, y), (x + w, y), (x + w, y + h), (x, y + h)]


def yolo(scene, image, polygons=False, classes=CLASSES):
    rows = []
    for name, x, y, w, h in scene:
        points = outline(x, y, w, h) if polygons else [(x + w / 2, y + h / 2), (w, h)]
        rows.append(' '.join([str(classes.index(name)), *(f'{x / 96:.6f} {y / 64:.6f}' for x, y in points)]))
    return ''.join(f'{row}\n' for row in rows)


def voc(scene, image, size=(96, 64), inside='', number='{}'):
    objects = ''
    for name, x, y, w, h in scene:
        corners = dict(xmin=x + 1, ymin=y + 1, xmax=x + w, ymax=y + h)
        box = ''.join(f'<{tag}>{number.format(value)}</{tag}>' for tag, value in corners.items())
        objects += f'<object>{inside}<name>{name}</name><bndbox>{box}</bndbox></object>\n'
    size = '<size><width>{}</width><height>{}</height></size>'.format(*size)
    return f'<annotation><filename>{image}</filename>{size}\n{objects}</annotation>'


def labelme(scene, image, corners=(0, 2), more=(), **fields):
    kind = 'rectangle' if len(corners) == 2 else 'polygon'
    shapes = [
        dict(label=name, points=[outline(*box)[index] for index in corners], shape_type=kind, group_id=None)
        for name, *box in scene
    ]
    return json.dumps(dict(shapes=[*shapes, *more], imagePath=image, imageWidth=96, imageHeight=64) | fields)


def write(root, text, labels, images, files=(), encoding='utf-8'):
    """`text(scene, image name)` is a label file. `labels` and `images` are patterns; `files` are written last."""
    for number, scene in SCENES.items():
        split = SPLITS[number]
        fields = dict(n=number, i=(number - 1) % 3, split=split, roboflow=split.replace('val', 'valid'))
        image = put(root, images.format(**fields), '')
        picture(number).save(image)
        put(root, labels.format(**fields), text(scene, image.name), encoding)
    for name, content in dict(files).items():
        if content is None:
            (root / name).unlink(missing_ok=True)
        elif isinstance(content, int):
            picture(content).save(put(root, name, ''))
        else:
            put(root, name, content, encoding)
    return root


def put(root, name, text, encoding='utf-8'):
    path = Path(root, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def read(data, **options):
    """By split, the objects of each picture, by the number that its pixels show."""
    prepared, splits = prepare(data, DataOptions(**options)), {}
    for split in prepared.contents:
        coco = json.loads(Path(getattr(prepared, split)).read_text())
        splits[split] = {}
        for image in coco['images']:
            own = [one for one in coco['annotations'] if one['image_id'] == image['id']]
            number = round(mmcv.imread(Path(prepared.root, image['file_name'])).mean() / 40)
            assert number not in splits[split]
            splits[split][number] = [(prepared.classes[one['category_id'] - 1], *one['bbox']) for one in own]
    return splits


def first_objects(data, **options):
    """The canonical annotations of the first training image, and the summary."""
    prepared = prepare(data, DataOptions(**options))
    annotations = json.loads(Path(prepared.train).read_text())['annotations']
    return [one for one in annotations if one['image_id'] == 1], prepared.summary
