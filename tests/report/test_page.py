import base64
import re
from collections import Counter
from html.parser import HTMLParser
from unittest.mock import Mock
from xml.etree.ElementTree import TreeBuilder

import cv2
import numpy as np
import pytest
import torch
from scenes import scene, scored

from mmdet_augfpn.data import image_reader
from mmdet_augfpn.report import History, charts, confusion, examples, summary, write_report
from mmdet_augfpn.report.figures import class_rows, main_figures
from mmdet_augfpn.scoring import FastCocoMetric, Scores
from mmdet_augfpn.scoring.mistakes import NOTHING

WIDTH, HEIGHT = 1120, 280


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.builder = TreeBuilder()
        self.handle_endtag, self.handle_data = self.builder.end, self.builder.data
        self.feed(text)
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag == 'meta':
            self.builder.end(tag)

    def table(self, name):
        rows = self.root.findall(f'.//table[@id="{name}"]//tr')
        return [[''.join(cell.itertext()) for cell in row] for row in rows]


def scores_of(folder, classes, objects, found):
    """`objects` are (image, place, label), and `found` have a score too. Places are boxes side by side."""
    images = sorted({row[0] for row in objects + found})
    coco = dict(
        images=[dict(id=image, width=WIDTH, height=HEIGHT) for image in images],
        categories=[dict(id=label, name=name) for label, name in enumerate(classes)],
        annotations=[
            dict(id=id, image_id=image, category_id=label, bbox=[100 * place, 20, 80, 60], area=4800, iscrowd=0)
            for id, (image, place, label) in enumerate(objects)
        ],
    )
    samples = []
    for image in images:
        rows = torch.tensor([row[1:] for row in found if row[0] == image]).reshape(-1, 3)
        boxes = torch.tensor([0, 20, 80, 80]) + rows[:, :1] * torch.tensor([100, 0, 100, 0])
        path = folder / f'{image} & co.bmp'
        if image < 8:
            cv2.imwrite(str(path), np.full((HEIGHT, WIDTH, 3), (200, 0, 20 * image), np.uint8))
        instances = dict(bboxes=boxes, labels=rows[:, 1].long(), scores=rows[:, 2])
        samples.append(dict(img_id=image, img_path=str(path), ori_shape=(HEIGHT, WIDTH), pred_instances=instances))
    metric, metrics = scored(FastCocoMetric, coco, samples, folder, classes=classes)
    return Scores(metrics, metric.evaluations)


def page_of(folder, scores, title='run', history=None):
    write_report(folder / 'report.html', title, title, scores, image_reader([]), history)
    text = (folder / 'report.html').read_text('utf-8')
    assert not re.search(r'\bnan\b|\binf\b|None', re.sub('base64,[^"]*', '', text))
    return Page(text)


OBJECTS = [(0, 0, 0), (0, 1, 0), (0, 2, 1), (1, 0, 0), (1, 1, 0), (1, 2, 0), (1, 3, 1), (2, 0, 1)]
FOUND = [
    (0, 0, 0, 0.9),
    (0, 1, 0, 0.9),
    (0, 2, 0, 0.85),
    (2, 5, 1, 0.95),
    (2, 0, 1, 0.8),
    (1, 3, 1, 0.8),
    (1, 9, 2, 0.2),
]


def test_each_figure_is_in_its_place(tmp_path):
    scores = scores_of(tmp_path, ('cat', 'dog', 'owl'), OBJECTS, FOUND)
    page = page_of(tmp_path, scores)
    assert page.table('classes')[1:] == [
        ['cat', '5', '40.6', '40.6', '66.7', '40.0', '3', '1'],
        ['dog', '3', '44.2', '44.2', '66.7', '66.7', '1', '1'],
        ['owl', '0', '-', '-', '-', '-', '0', '0'],
    ]
    assert page.table('confusion') == [
        ['', 'cat', 'dog', 'undetected'],
        ['cat', '2', '', '3'],
        ['dog', '1', '2', ''],
        ['background', '', '1', ''],
    ]
    assert page.table('mix-ups')[1:] == [['dog', 'cat', '1']]
    tiles = {tile[0].tail: tile[0].text for tile in page.root.findall('.//div[@class="tiles"]/div')}
    assert tiles.items() >= dict(AP='42.4', Threshold='0.501', F1='57.1', Precision='66.7', Recall='50.0').items()
    assert (tiles['AP small'], tiles['AP medium']) == ('-', '42.4')
    assert re.search(r'dog +3 +44.2 +44.2\n.*F1 is best, 57.1, from score 0.501', summary(scores), re.S)


def test_the_worst_images_come_first_with_their_boxes(tmp_path):
    page = page_of(tmp_path, scores_of(tmp_path, ('cat', 'dog', 'owl'), OBJECTS, FOUND))
    misses, alarms = page.root.findall('.//div[@class="gallery"]')
    assert [[name.text[0] for name in one.iter('b')] for one in (misses, alarms)] == [['1', '0'], ['2', '0']]
    boxes = [(box.get('class'), box.get('x'), box.get('height'), box[0].text) for box in alarms[0].iter('rect')]
    assert boxes == [('hit', '0.0', '30.0', 'dog 0.80'), ('alarm', '250.0', '30.0', 'dog 0.95')]
    jpeg = base64.b64decode(alarms[0].find('.//image').get('href').partition(',')[2])
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert pixels.shape == (140, 560, 3) and pixels[0, 0].tolist() == pytest.approx([200, 0, 40], abs=4)


def test_names_stay_text_and_nothing_is_fetched(tmp_path):
    names = ('<img src=x onerror=alert(1)>', '" onclick="{{7*7}}', '</title></svg><script>螺母\x1b[2J')
    scores = scores_of(tmp_path, names, OBJECTS, FOUND)
    page = page_of(tmp_path, scores, title='</title><script>\udcff')
    assert [row[0] for row in page.table('classes')[1:]] == list(names) and '\x1b' not in summary(scores)
    attributes = [(key, value) for element in page.root.iter() for key, value in element.attrib.items()]
    assert len(page.root.findall('.//script')) == 1 and not [key for key, _ in attributes if key.startswith('on')]
    assert all(value.startswith('data:') for key, value in attributes if key in ('src', 'href'))


@pytest.mark.parametrize('objects, found', [(OBJECTS[:2], []), ([], FOUND[:2]), ([(9, 0, 0)], [(9, 4, 0, 0.5)])])
def test_one_class_without_detections_objects_or_image_files(objects, found, tmp_path):
    scores = scores_of(tmp_path, ('cat',), objects, found)
    page = page_of(tmp_path, scores)
    assert page.table('classes')[1][-2:] == [str(len(objects)), str(len(found))]
    assert 'No object was found' in ''.join(page.root.itertext())
    assert ('No object was found' if objects else 'nothing to score') in summary(scores)


def test_a_thousand_classes(tmp_path):
    objects = [(8 + label // 10, label % 10, label) for label in range(1000)]
    found = [(image, place, 7 if label >= 995 else label, 0.9) for image, place, label in objects]
    scores = scores_of(tmp_path, [f'c{label}' for label in range(1000)], objects, found)
    page = page_of(tmp_path, scores)
    header, *rows = page.table('confusion')
    assert len(page.table('classes')) == 1001 and len(rows) == 22 and {'c7', 'c999', 'other classes'} < set(header)
    assert sum(int(cell or 0) for row in rows for cell in row[1:]) == 1000
    lines = summary(scores).splitlines()
    assert len(lines) < 40 and lines[3].split()[0] == 'c995' and (tmp_path / 'report.html').stat().st_size < 500_000


def test_the_curves_have_their_points_where_the_axes_say(tmp_path):
    losses = dict(loss=np.array([np.inf, *[8] * 239, *[2] * 240]), loss_never=np.full(480, np.nan))
    history = History('epoch', 4, losses, [(2, dict(AP=10)), (3, dict(AP=np.nan)), (4, dict(AP=30))], best=2)
    loss, validation = charts.training_charts(history)
    for chart, (x, y), point in [(loss, ('4', '2'), -1), (loss, ('2', '8'), 59), (validation, ('2', '10'), 0)]:
        across, down = ({text: place for place, text in ticks} for ticks in (chart.x_ticks, chart.y_ticks))
        assert chart.lines[0].points[point] == (across[x], down[y]) and down['0'] == charts.HEIGHT
    assert validation.mark == (charts.WIDTH / 2, 'best') and len(loss.lines[0].points) == charts.MOST_POINTS
    assert len(page_of(tmp_path, None, history=history).root.findall('.//polyline')) == 3


def test_the_threshold_charts_follow_the_evaluation(tmp_path):
    by_recall, by_score = charts.threshold_charts(scores_of(tmp_path, 'abc', OBJECTS, FOUND).evaluations[0])
    shares = {line.name: 1 - line.points[30][1] / charts.HEIGHT for line in by_recall.lines}
    assert shares == pytest.approx({'mean of 2 classes': 5 / 6, 'a': 1, 'b': 2 / 3}, abs=1e-3)
    shares = {line.name: 1 - line.points[100][1] / charts.HEIGHT for line in by_score.lines}
    assert shares == pytest.approx(dict(F1=4 / 7, precision=2 / 3, recall=1 / 2), abs=1e-3)


def test_the_summary_lines_its_columns_up(tmp_path):
    assert summary(scores_of(tmp_path, ('cat', '螺母螺母', 'owl'), OBJECTS, FOUND)).splitlines() == [
        'AP 42.4  AP50 42.4  AP75 42.4  AP small -  AP medium 42.4  AP large -',
        '',
        '  Class     Objects    AP  AP50',
        '  cat             5  40.6  40.6',
        '  螺母螺母        3  44.2  44.2',
        '  owl             0     -     -',
        '',
        'F1 is best, 57.1, from score 0.501 up.',
    ]


@pytest.mark.parametrize('count, cut', [(30, False), (31, True)])
def test_of_many_classes_the_summary_has_the_weakest_30(count, cut, tmp_path):
    objects = [(8 + label // 10, label % 10, label) for label in range(count)]
    said = summary(scores_of(tmp_path, [f'c{label}' for label in range(count)], objects, [(8, 0, 0, 0.5)]))
    assert re.findall(r'\n  c(\d+)', said) == [str(label + cut) for label in range(30)]
    assert ('the weakest 30 of 31 classes' in said) == ('weakest' in said) == cut


def test_masks_get_their_own_figures(tmp_path):
    metric, metrics = scored(FastCocoMetric, *scene(0), tmp_path, metric=['bbox', 'segm'])
    scores = Scores(metrics, metric.evaluations)
    expected = {'AP': 'bbox_mAP', 'AP50': 'bbox_mAP_50', 'Mask AP': 'segm_mAP', 'Mask AP50': 'segm_mAP_50'}
    figures = main_figures(scores, brief=True)
    assert figures == pytest.approx({name: 100 * metrics[f'coco/{key}'] for name, key in expected.items()}, abs=0.05)
    rows = class_rows(scores.evaluations)
    assert {name: np.nanmean([row.aps[name] for row in rows]) for name in figures} == pytest.approx(figures)
    assert [line[:5] for line in summary(scores).splitlines()[:2]] == [f'AP {figures["AP"]:.1f}'[:5], 'Mask ']
    assert scores.min_score == metric.evaluations[0].mistakes.min_score and scores.headline == 'coco/bbox_mAP'


def test_the_matrix_keeps_the_classes_with_the_most_mistakes(monkeypatch):
    monkeypatch.setattr(confusion, 'MOST_CLASSES', 2), monkeypatch.setattr(confusion, 'MOST_MIX_UPS', 2)
    counts = Counter({(0, 0): 90, (0, 3): 1, (3, 1): 5, (2, 1): 2, (1, NOTHING): 3, (NOTHING, 2): 1})
    matrix = confusion.confusion_matrix(Mock(mistakes=Mock(confusion=counts), classes='abcd'))
    assert (matrix.names, matrix.left_out) == (['b', 'd', 'other classes'], 2)
    assert matrix.counts == [[0, 0, 0, 3], [5, 0, 0, 0], [2, 1, 90, 0], [0, 0, 1, 0]]
    assert matrix.mix_ups == [('d', 'b', 5), ('c', 'b', 2)]


def test_the_six_worst_images_are_shown_and_none_that_was_not_run(tmp_path, monkeypatch):
    monkeypatch.setattr(examples, 'MOST_BOXES', 2)
    objects = [(image, place, 0) for image in range(8) for place in range(image + 1)]
    (evaluation,) = scores_of(tmp_path, 'a', objects, [(0, 0, 0, 0.5)]).evaluations
    evaluation.files[7] = None
    worst = examples.worst_images(evaluation, lambda path: dict(img=np.zeros((150, 300, 3), np.uint8)))
    assert [(one.missed, one.false_alarms) for one in worst['miss']] == [(count, 0) for count in range(7, 1, -1)]
    jpeg = np.frombuffer(base64.b64decode(worst['miss'][0].jpeg), np.uint8)
    assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR).shape == (150, 300, 3)  # the browser enlarges it
    assert not worst['alarm'] and (worst['miss'][0].width, worst['miss'][0].height) == (560, 280)
    assert worst['miss'][0].boxes == [('miss', 'a', [x, 37.3, 149.3, 112]) for x in (0, 186.7)]


def test_the_axes_have_round_ticks_and_the_threshold_its_mark(tmp_path):
    def texts(chart):
        return [' '.join(text for _, text in ticks) for ticks in (chart.x_ticks, chart.y_ticks)]

    by_recall, by_score = charts.threshold_charts(scores_of(tmp_path, 'abc', OBJECTS, FOUND).evaluations[0])
    assert texts(by_recall) == ['0 20 40 60 80 100'] * 2 and by_recall.title.endswith('at IoU 0.5')
    assert texts(by_score) == ['0 0.2 0.4 0.6 0.8 1', '0 20 40 60 80 100']
    assert by_score.mark == (round(0.501 * charts.WIDTH, 1), '0.501') and by_recall.mark is None
    assert by_recall.lines[0].points[-1][0] == by_score.lines[0].points[-1][0] == charts.WIDTH
    (flat,) = charts.training_charts(History('epoch', 3, dict(loss=np.zeros(3), none=np.zeros(0)), [], 3))
    assert texts(flat) == ['0 1 2 3', '0 0.2 0.4 0.6 0.8 1'] and [line.name for line in flat.lines] == ['loss']
