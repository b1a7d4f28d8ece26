"""Training and scoring on some of a folder's classes."""

import pytest
from exports import CLASSES, SCENES, add, both, export, first, loaded, perfectly_scored, small_config
from mmdet.registry import METRICS

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config.dataset import source_to_follow
from mmdet_augfpn.engine.same_run import other_settings

BASE = small_config()


def objects(cfg):
    return {number: found for split in ('train', 'test') for number, (_, found) in loaded(cfg, split).items()}


def truth(*classes):
    return {number: [one for one in scene if one[0] in classes] for number, scene in SCENES.items()}


def test_the_other_classes_become_background(tmp_path):
    cfg = use_dataset(BASE, export(tmp_path), classes=['rod', 'pin', 'rod'])
    assert objects(cfg) == truth('rod', 'pin') and cfg.model.roi_head.bbox_head.num_classes == 2
    assert cfg.train_dataloader.dataset.metainfo.classes == ('rod', 'pin')
    metric = METRICS.build(cfg.test_evaluator)
    metric.dataset_meta = dict(classes=('rod', 'pin'))
    assert [one['category_id'] for one in metric._coco_api.anns.values()] == [1, 2]


def test_the_choice_outlives_a_new_class(tmp_path):
    cfg = use_dataset(BASE, export(tmp_path), classes='rod')
    export(tmp_path, both(add('categories', id=0, name='axle'), first('annotations', category_id=0)))
    assert objects(cfg) == objects(use_dataset(cfg, **source_to_follow(cfg))) == truth('rod')


@pytest.mark.parametrize(
    'options, message',
    [
        (dict(classes=['cap', 'Rod']), "train.json has no class 'Rod'. Its classes are 'cap', 'pin', 'rod'"),
        (dict(classes=['nut'], scoring_only=True), "val.json has no class 'nut'"),
        (dict(classes=['rod'], model_classes=['cap'], scoring_only=True), "model has no class 'rod'.* are 'cap'"),
        (dict(model_classes=['cap', 'pin'], scoring_only=True), 'is a rod.*--classes'),
    ],
)
def test_an_unknown_name_gets_the_real_ones(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        use_dataset(BASE, export(tmp_path), **options)


def test_a_trained_model_keeps_its_labels_and_may_know_more_than_the_data(tmp_path):
    labels = ('nut', *CLASSES)
    cfg = use_dataset(BASE, export(tmp_path), scoring_only=True, model_classes=labels, classes=['rod', 'nut'])
    assert cfg.test_dataloader.dataset.metainfo.classes == labels
    assert [found for _, found in loaded(cfg, 'test').values()] == [SCENES[4][1:], []]


def test_other_classes_make_another_run(tmp_path):
    every, rods = (use_dataset(BASE, export(tmp_path), classes=names).to_dict() for names in (None, ['rod']))
    assert other_settings(every, rods) == other_settings(rods, every) == ['--classes']
    assert not other_settings(rods, rods)


@pytest.mark.parametrize('options', [dict(classes=['cap'], model_classes=CLASSES), dict(min_boxes=2)])
def test_detections_of_classes_that_are_not_scored_are_no_false_alarms(options, tmp_path):
    metric = perfectly_scored(use_dataset(BASE, export(tmp_path), scoring_only=True, **options))[0]
    mistakes = metric.evaluations[0].mistakes
    assert mistakes.f1.max() == 1 and mistakes.confusion == {(0, 0): 1}
