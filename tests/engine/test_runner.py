from mmdet_augfpn.config import load_config
from mmdet_augfpn.engine.runner import build_runner
from mmdet_augfpn.engine.same_run import other_settings


def test_stages_that_freeze_late_are_still_in_the_optimiser_as_stored_runs_have_them(here):
    cfg = load_config('faster_rcnn_fpn_mobilenetv2_quick', {'work_dir': 'run', 'model.backbone.init_cfg': None})
    runner = build_runner(cfg)
    optimiser = runner.build_optim_wrapper(runner.optim_wrapper).optimizer
    assert len(optimiser.param_groups) == len(list(runner.model.parameters()))


def test_the_class_that_reads_the_data_makes_no_other_run(mine):
    other = load_config(mine, {'train_dataloader.dataset.type': 'FolderDataset', 'train_dataloader.batch_size': 9})
    assert other_settings(load_config(mine).to_dict(), other.to_dict()) == ['train_dataloader.batch_size']
