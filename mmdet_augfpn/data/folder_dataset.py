"""`CocoDataset` for a user's folder."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.registry import DATASETS
from mmengine import print_log

from .cache import is_cached
from .image_reader import loading_step
from .stored import current_copy


@DATASETS.register_module()
class FolderDataset(CocoDataset):
    """Reads the folder that `source` names as it is now, unless `ann_file` was pointed at a file outside the cache.

    Args:
        source: The arguments of `use_dataset`, which writes this part of a config.
    """

    ann_file: str

    def __init__(self, *args: Any, source: Mapping, pipeline: Sequence = (), **kwargs: Any) -> None:
        self.source, self.loading = dict(source), loading_step(pipeline)
        super().__init__(*args, pipeline=list(pipeline), **kwargs)

    def load_data_list(self) -> list[dict]:
        if is_cached(self.ann_file):
            self.ann_file = current_copy(self.ann_file, self.source, self.metainfo['classes'], self.loading)
        return super().load_data_list()

    def filter_data(self) -> list[dict]:
        kept = super().filter_data()
        if dropped := len(self.data_list) - len(kept):
            message = f'filter_cfg={self.filter_cfg} leaves out {dropped} of {len(self.data_list)} images.'
            print_log(message, 'current', logging.WARNING)
        return kept
