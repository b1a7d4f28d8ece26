import warnings
from types import SimpleNamespace
from unittest.mock import Mock, call

import numpy as np
import pytest
import torch
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from mmengine.structures import InstanceData
from PIL import Image, ImageColor

from mmdet_augfpn.pictures import names
from mmdet_augfpn.pictures.detections import annotated_frame, draw_detections
from mmdet_augfpn.pictures.figures import colour
from mmdet_augfpn.pictures.gates import plot_level_shares
from mmdet_augfpn.pictures.names import _installed_fonts as installed_fonts

NUT, WASHER = '螺母', '垫圈'


def write_font(path, family, letters):
    """Each letter is a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0)), pen.lineTo((400, 700)), pen.lineTo((800, 0)), pen.closePath()
    font, glyphs = FontBuilder(1000), {'.notdef': TTGlyphPen(None).glyph(), 'mark': pen.glyph()}
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord(letter): 'mark' for letter in [*letters, *map(chr, range(32, 127))]})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (900, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable(dict(familyName=family, styleName='Regular'))
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


@pytest.fixture(autouse=True)
def fonts(tmp_path, monkeypatch):
    """A system on which NUT can be drawn and WASHER cannot."""
    files = [
        write_font(tmp_path / 'a.ttf', 'Last Resort', NUT + WASHER),
        write_font(tmp_path / 'b.ttf', 'Hardware', NUT),
    ]
    monkeypatch.setattr(names, '_installed_fonts', lambda: [str(tmp_path / 'gone.ttf'), *files])
    names.font_for.cache_clear()
    yield files
    names.font_for.cache_clear()


def drawn(tmp_path, shape=(600, 600), boxes=((100, 200, 300, 400),), classes=('a', 'b'), **fields):
    boxes = torch.tensor(boxes).float().view(-1, 4)
    found = InstanceData(bboxes=boxes, labels=torch.ones(len(boxes)).long(), scores=torch.ones(len(boxes)), **fields)
    draw_detections(np.full((*shape, 3), (200, 0, 0), np.uint8), found, classes, tmp_path / 'out.png')
    return np.asarray(Image.open(tmp_path / 'out.png'))


def test_names_for_the_default_font():
    assert names.legible_names(['a\n b\u200b', NUT, 'гайка', ' ']) == ['a b', 'class 1', 'гайка', 'class 3']


def test_an_installed_font_is_used_but_never_one_of_placeholders(fonts):
    assert [names.legible_name([NUT, WASHER], label) for label in (0, 1)] == [NUT, 'class 1']
    assert names.font_for(NUT) == fonts[1] and names.legible_text(WASHER) == r'\u57ab\u5708'


@pytest.mark.parametrize('has_layout, drawn_as', [(True, 'אום'), (False, 'class 1')])
def test_a_script_that_cannot_be_laid_out_goes_by_number(has_layout, drawn_as, monkeypatch):
    monkeypatch.setattr('PIL.features.check', lambda feature: has_layout)
    monkeypatch.setattr('matplotlib.ft2font.__libraqm_version__', '0.10', raising=False)
    assert names.legible_names(['a', 'אום']) == ['a', drawn_as]


def test_a_name_without_a_font_is_drawn_as_its_number_with_a_note(tmp_path):
    numbered, washer, other, nut = (drawn(tmp_path, classes=('a', name)) for name in ('class 1', WASHER, '垫', NUT))
    assert np.array_equal(washer[:600], numbered) and not np.array_equal(washer, other)
    assert nut.shape == numbered.shape and not np.array_equal(nut, numbered)


def test_boxes_and_masks_are_drawn_in_place(tmp_path):
    mask = torch.zeros(1, 100, 200, dtype=torch.bool)
    mask[0, 50:60, 60:70] = True
    picture, ink = drawn(tmp_path, (100, 200), [[40, 30, 90, 80]], masks=mask), np.array(ImageColor.getrgb(colour(1)))
    assert picture.shape == (200, 400, 3) and picture[190, 300].tolist() == [0, 0, 200]
    assert (picture[120, 80] == ink).all() and (picture[160, 150] == ink).all()
    assert np.abs(picture[110, 130] - (0.55 * np.array([0, 0, 200]) + 0.45 * ink)).max() <= 1


@pytest.mark.parametrize('shape', [(4, 4000), (4000, 4), (1, 1), (2, 70_000)])
def test_any_shape_and_any_box(shape, tmp_path):
    boxes = [[0, 0, 1, 1], [3, 3, 0, 0], [-1e9, 0, float('inf'), float('nan')]]
    picture = drawn(tmp_path, shape, boxes)
    assert max(picture.shape) < 65_500 and (picture.min(2) > 200).any()  # the white of a name


def test_no_boxes_and_thousands(tmp_path):
    assert (drawn(tmp_path, boxes=[]) == [0, 0, 200]).all()
    boxes = [[10 * (n % 60), 12 * (n // 60), 10 * (n % 60) + 6, 12 * (n // 60) + 6] for n in range(3000)]
    assert drawn(tmp_path, boxes=boxes)[588, 593].tolist() == list(ImageColor.getrgb(colour(1)))


def test_a_plot_has_no_missing_glyphs(tmp_path):
    use = SimpleNamespace(
        sizes=torch.tensor([9.0, 20, 30]), shares=torch.full((3, 2), 0.5), fpn_level=torch.arange(3) % 2
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        image, labels = np.zeros((40, 40, 3), np.uint8), [NUT, WASHER, '$5 \\bad{ $']
        plot_level_shares(image, torch.tensor([[1.0, 1, 9, 9]] * 3), labels, use, (4, 8), tmp_path / 'a.png')
    assert (tmp_path / 'a.png').exists() and not [one for one in caught if 'Glyph' in str(one.message)]


def strokes(monkeypatch, shape, boxes, scores):
    """The rectangles and the texts of a video's frame, in the order in which they are drawn."""
    pen = Mock(textlength=lambda text, font: 10 * len(text))
    monkeypatch.setattr('PIL.ImageDraw.Draw', lambda picture: pen)
    found = InstanceData(bboxes=torch.tensor(boxes).float(), labels=torch.arange(len(boxes)) % 2)
    found.scores = torch.tensor(scores).float()
    annotated_frame(np.zeros((*shape, 3), np.uint8), found, ('a', 'b' * 61))
    return pen.rectangle.call_args_list, pen.text.call_args_list


def test_names_stand_above_their_boxes_inside_the_picture_and_the_best_on_top(monkeypatch):
    rectangles, texts = strokes(monkeypatch, (500, 1000), [[990, 90, 1200, 300], [50, 5, 20, 40]], [0.9, 0.5])
    assert rectangles == [
        call([20, 5, 50, 40], outline=colour(1), width=4),
        call([990, 90, 1000, 300], outline=colour(0), width=4),
        call((20, 0, 674, 23), fill=colour(1)),
        call((936, 67, 1000, 90), fill=colour(0)),
    ]
    assert [one.args[:2] for one in texts] == [((22, 11.5), 'b' * 60 + ' 0.50'), ((938, 78.5), 'a 0.90')]


@pytest.mark.parametrize(
    'shape, count, size', [((50, 50), 1, 10), ((180, 2000), 1, 15), ((600, 1200), 100, 24), ((600, 1200), 101, 12)]
)
def test_the_letters_suit_the_picture_and_a_hundred_boxes_are_named(shape, count, size, monkeypatch):
    _, texts = strokes(monkeypatch, shape, [[1, 1, 5, 5]] * count, range(count))
    assert [one.args[3].size for one in texts] == [size] * min(count, 100)
    assert texts[-1].args[1].endswith(f' {count - 1}.00')


def test_the_better_of_two_masks_shows():
    found = InstanceData(bboxes=torch.zeros(2, 4), labels=torch.tensor([1, 8]), scores=torch.tensor([0.1, 0.9]))
    found.masks = torch.ones(2, 60, 60, dtype=torch.bool)
    frame = annotated_frame(np.zeros((60, 60, 3), np.uint8), found, 'abcdefghi')
    assert frame[-1, -1, ::-1].tolist() == [int(0.45 * value) for value in ImageColor.getrgb(colour(8))]


def test_plain_faces_are_tried_first(monkeypatch):
    monkeypatch.setattr('matplotlib.font_manager.findSystemFonts', lambda: ['a-BoldItalic', 'c', 'a-Bold', 'b'])
    assert installed_fonts.__wrapped__() == ['b', 'c', 'a-Bold', 'a-BoldItalic']
