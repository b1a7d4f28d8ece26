"""Tells the training log how many objects fit no anchor."""

from logging import WARNING

from mmengine import MessageHub, print_log
from torch import Tensor

WARN_AFTER_OBJECTS = 500
STEPS_BETWEEN_READINGS = 20
"""On a GPU, where the host has to wait for each."""


class UnmatchedShare:
    """The share of all objects so far that got no positive. It warns once if that is above `warn_above`."""

    def __init__(self, warn_above: float) -> None:
        self.warn_above = warn_above
        self._steps = self._seen = 0
        self._matched: Tensor | int = 0
        self._has_judged_anchors = False

    def log(self, has_positive: Tensor, num_objects: int) -> None:
        """Counts some more objects, and logs the share as `unmatched`.

        Args:
            has_positive: A mask over the objects, which may be padded with False.
            num_objects: Their number without the padding.
        """
        is_due = has_positive.is_cpu or self._steps % STEPS_BETWEEN_READINGS == 0
        self._steps += 1
        self._seen += num_objects
        self._matched = has_positive.sum() + self._matched
        if not is_due:
            return
        self._matched = int(self._matched)
        share = (self._seen - self._matched) / max(self._seen, 1)
        MessageHub.get_current_instance().update_scalar('train/unmatched', share)
        if not self._has_judged_anchors and self._seen >= WARN_AFTER_OBJECTS:
            self._has_judged_anchors = True
            if share > self.warn_above:
                message = f'{share:.0%} of the objects fit no anchor and are learnt as background.'
                print_log(f'{message} Run `augfpn anchors`.', 'current', WARNING)
