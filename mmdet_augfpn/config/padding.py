"""Keeps an image's detections independent of the images that it is batched with."""

from mmengine import Config

from .walking import sections, type_of


def evaluate_one_image_at_a_time(cfg: Config) -> None:
    """Changes `cfg` in place, if its neck pools context: that covers the whole map, a batch's padding included."""
    necks = [section for _, section in sections(cfg.get('model')) if type_of(section) == 'AugFPN']
    if any(neck.get('pool_ratios', True) for neck in necks):
        for loader in (cfg.get('val_dataloader'), cfg.get('test_dataloader')):
            if isinstance(loader, dict):
                loader['batch_size'] = 1
