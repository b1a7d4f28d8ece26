"""COCO's average precision without its limit of 100 detections an image."""

from collections import Counter

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

COCO_DETECTIONS = 100
AP_NAMES = ('mAP', 'mAP_50', 'mAP_75', 'mAP_s', 'mAP_m', 'mAP_l')


def is_crowded(truth: COCO) -> bool:
    objects = Counter(one['image_id'] for one in truth.anns.values() if not one.get('iscrowd'))
    return max(objects.values(), default=0) > COCO_DETECTIONS


class CrowdedEval(COCOeval):
    """`COCOeval`, whose matching takes minutes for an image of 3,000 objects, on the pairs that overlap only."""

    def evaluateImg(self, imgId: int, catId: int, aRng: list[float], maxDet: int) -> dict | None:
        objects = self._gts[imgId, catId]
        found = sorted(self._dts[imgId, catId], key=lambda one: -one['score'])[:maxDet]
        if not objects and not found:
            return None
        smallest, largest = aRng
        is_crowd = np.array([bool(one['iscrowd']) for one in objects], bool)
        is_ignored = is_crowd | np.array([not smallest <= one['area'] <= largest for one in objects], bool)
        thresholds = np.minimum(self.params.iouThrs, 1 - 1e-10)
        matches = _match(
            np.reshape(self.ious[imgId, catId], (len(found), len(objects))), thresholds, is_ignored, is_crowd
        )
        is_matched = matches >= 0
        found_ignored = np.array([not smallest <= one['area'] <= largest for one in found], bool) & ~is_matched
        found_ignored[is_matched] = is_ignored[matches[is_matched]]
        scores = [one['score'] for one in found]
        return dict(dtMatches=is_matched, dtScores=scores, dtIgnore=found_ignored, gtIgnore=is_ignored)

    def average_precisions(self, category: int | slice = slice(None)) -> dict[str, float]:
        """After `accumulate`: COCO's six figures, for all categories or the one at this place. -1 without objects."""
        precision = self.eval['precision'][:, :, category, :, -1]  # IoU, recall, (category,) size
        thresholds = np.asarray(self.params.iouThrs)
        any_size = precision[..., 0]
        parts = [any_size, any_size[np.isclose(thresholds, 0.5)], any_size[np.isclose(thresholds, 0.75)]]
        parts += [precision[..., size] for size in (1, 2, 3)]
        return {
            name: float(part[part > -1].mean()) if (part > -1).any() else -1.0 for name, part in zip(AP_NAMES, parts)
        }


def _match(ious: np.ndarray, thresholds: np.ndarray, is_ignored: np.ndarray, is_crowd: np.ndarray) -> np.ndarray:
    """(thresholds, detections): the object that each detection takes, or -1. `ious` has the best detection first.

    It takes the free object that it overlaps most, and an ignored one only for want of another. Of equals, the last.
    """
    matches = np.full((len(thresholds), len(ious)), -1)
    taken: list[set[int]] = [set() for _ in thresholds]
    for detection, overlaps in enumerate(ious):
        near = np.flatnonzero(overlaps >= thresholds.min()).tolist()
        near.sort(key=lambda index: (not is_ignored[index], overlaps[index], index), reverse=True)
        for level, threshold in enumerate(thresholds if near else ()):
            for index in near:
                if overlaps[index] >= threshold and (is_crowd[index] or index not in taken[level]):
                    matches[level, detection] = index
                    taken[level].add(index)
                    break
    return matches
