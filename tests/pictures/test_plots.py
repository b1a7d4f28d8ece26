"""What the plots show, read back from their figures."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

from mmdet_augfpn.models.task_modules import YOLOv5CrossGridAssigner
from mmdet_augfpn.pictures.anchors import AnchorPanel, plot_anchors
from mmdet_augfpn.pictures.cells import plot_cells
from mmdet_augfpn.pictures.curves import plot_curves
from mmdet_augfpn.pictures.gates import plot_gates_by_size, plot_level_shares

IMAGE = np.zeros((32, 48, 3), np.uint8)
USE = SimpleNamespace(
    sizes=torch.tensor([64.0, 16, 16]),
    fpn_level=torch.tensor([1, 0, 0]),
    gates=torch.tensor([[0.1, 0.9], [0.8, 0.3], [0.6, 0.1]]),
    shares=torch.tensor([[0.2, 0.8], [0.7, 0.3], [0.7, 0.3]]),
)


@pytest.fixture
def panels(monkeypatch):
    """The axes of the figure that was saved."""
    axes = []
    monkeypatch.setattr(Figure, 'savefig', lambda canvas, path, **_: (axes.extend(canvas.axes), path.touch()))
    return axes


def rectangles(axes):
    return sorted(patch.get_bbox().extents.round(3).tolist() for patch in axes.patches)


def test_anchors(panels, tmp_path):
    panel = AnchorPanel(torch.tensor([[8.0, 4]]), torch.tensor([True, False]))
    plot_anchors(torch.tensor([[9.0, 5], [90, 3]]), dict(mine=panel), 2, tmp_path / 'a.png')
    (axes,) = panels
    assert [dots.get_offsets().tolist() for dots in axes.collections] == [[[9, 5]], [[90, 3]], [[8, 4]]]
    assert rectangles(axes) == [[4, 2, 16, 8]]
    assert (axes.get_xscale(), axes.get_title()) == ('log', 'mine anchors')
    assert 'out of reach: 1' in [text.get_text() for text in axes.get_legend().texts]


def test_cells(panels, tmp_path):
    anchors = dict(type='YOLOAnchorGenerator', strides=[16, 8], base_sizes=[[(99, 99)], [(10, 6)]])
    box = [14, 9, 22, 17]
    plot_cells(
        IMAGE, torch.tensor([box]).float(), YOLOv5CrossGridAssigner(anchors), [(2, 3), (4, 6)], tmp_path / 'a.png'
    )
    fine, coarse = panels
    cells, anchor = [[16, 8, 24, 16], [8, 8, 16, 16], [16, 16, 24, 24]], [13, 10, 23, 16]
    assert rectangles(fine) == sorted([box, anchor, *cells]) and rectangles(coarse) == [box]
    assert sum(patch.get_fill() for patch in fine.patches) == len(cells)
    assert (fine.get_title(), coarse.get_title()) == ('stride 8: 3 positives', 'stride 16: 0 positives')
    assert [line.get_xdata()[0] for line in coarse.lines[:4]] == [0, 16, 32, 48] and fine.get_ylim() == (32, 0)


def test_curves(panels, tmp_path):
    def run(*values):
        return dict(curve=[dict(epoch=epoch, AP=value, AP50=2 * value) for epoch, value in enumerate(values, 1)])

    plot_curves(dict(mine=[run(1, 5, 9), run(3, 7)]), tmp_path / 'a.png')
    ap, ap50 = panels
    assert ap.lines[0].get_xydata().tolist() == [[1, 2], [2, 6]] and ap50.lines[0].get_ydata().tolist() == [4, 12]
    assert set(map(tuple, ap.collections[0].get_paths()[0].vertices)) == {(1, 1), (1, 3), (2, 5), (2, 7)}
    assert ap50.get_ylabel() == 'validation AP50' and ap50.get_legend().texts[0].get_text() == 'mine'


def test_level_shares(panels, tmp_path):
    boxes = torch.tensor([[0.0, 0, 30, 30], [1, 1, 9, 9], [2, 2, 9, 9]])
    plot_level_shares(IMAGE, boxes, ['big', 'small', 'small'], USE, (4, 8), tmp_path / 'a.png')
    picture, bars = panels
    assert rectangles(picture) == boxes.tolist() and picture.texts[2].get_position() == (0, 0)
    assert bars.get_yticklabels()[2].get_text() == '3  big, 64 px'
    spans = [[bar.get_x(), bar.get_width()] for bar in bars.patches]
    assert np.allclose(spans, [[0, 70], [0, 70], [0, 20], [70, 30], [70, 30], [20, 80]], atol=1e-3)
    assert np.allclose(bars.collections[0].get_offsets(), [[35, 0], [35, 1], [60, 2]])
    assert {text.get_text() for text in bars.get_legend().texts} == {'P2', 'P3', "FPN's only level"}


def test_gates_by_size(panels, tmp_path):
    plot_gates_by_size(USE, (4, 8), 20, tmp_path / 'a.png')
    soft, hard = panels
    assert (soft.get_title(), soft.get_ylabel()) == ('AugFPN: learnt gates of 3 detections', 'mean gate')
    assert np.allclose([line.get_xydata() for line in soft.lines], [[[16, 0.7], [64, 0.1]], [[16, 0.2], [64, 0.9]]])
    outline = hard.collections[1].get_paths()[0].vertices
    assert outline[outline[:, 1] == 1, 0].min() == pytest.approx(40, abs=0.5)
    assert (outline[:, 0].min(), outline[:, 0].max()) == pytest.approx((16, 80))
    assert [line.get_label() for line in soft.lines] == ['P2', 'P3']
    assert [text.get_text() for text in soft.get_legend().texts] == ['P2', 'P3']
