"""A config that runs the same operations on far smaller tensors, for the pretend GPU."""

from mmengine import Config

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.walking import sections

IMAGE_SIZE, NARROWING, ROIS = (128, 96), 8, 32


def miniature(config: Config) -> Config:
    """Small images, few RoIs and no download. A ResNet, and all that follows it, has an eighth of its channels."""
    cfg = load_config(config)
    cfg.model.backbone.init_cfg = None
    if 'depth' in cfg.model.backbone:
        cfg.model.backbone.base_channels = 64
        for _, section in sections(cfg.model):
            section.update({key: _narrowed(value) for key, value in section.items() if key.endswith('channels')})
    for path, section in sections(cfg.model):
        if 'max_per_img' in section:
            section['max_per_img'] = 2 * ROIS
        if path.endswith('sampler') and 'num' in section:
            section['num'] = ROIS
    if cfg.model.type == 'ConsistentSupervisionDetector':
        cfg.model.aux_bbox_head = dict(fc_out_channels=1024 // NARROWING)
        cfg.model.aux_train_cfg = dict(sampler=dict(num=ROIS))
    for split in ('train', 'test'):
        for _, step in sections(cfg[f'{split}_dataloader']):
            if step.get('type') in ('Resize', 'RandomResize'):
                step['scale'] = [IMAGE_SIZE] * 2 if isinstance(step['scale'], list) else IMAGE_SIZE
    return cfg


def _narrowed(channels: int | list[int]) -> int | list[int]:
    return channels // NARROWING if isinstance(channels, int) else [count // NARROWING for count in channels]
