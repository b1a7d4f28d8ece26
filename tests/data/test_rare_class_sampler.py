from collections import Counter

import pytest

from mmdet_augfpn.data.rare_class_sampler import RareClassSampler


class Images(list):
    get_cat_ids = list.__getitem__


def epochs(sampler, count):
    for epoch in range(count):
        sampler.set_epoch(epoch)
        yield list(sampler)


def test_without_a_rare_class_an_epoch_has_every_image_once_in_a_new_order():
    first, second = epochs(RareClassSampler(Images([[0, 0, 0], [1], []] * 10), seed=0), 2)
    assert sorted(first) == sorted(second) == list(range(30)) and first != second
    assert first == list(RareClassSampler(Images([[0], [1], []] * 10), seed=0))


@pytest.mark.parametrize('most, weight', [(8, 3), (2, 2)])
def test_an_image_is_drawn_by_the_root_of_its_rarest_class(most, weight):
    images = Images([[0, 1], *[[0]] * 8, []])
    drawn = Counter(index for epoch in epochs(RareClassSampler(images, most, seed=0), 300) for index in epoch)
    assert drawn.total() == 3000
    expected = [3000 * share / (weight + 9) for share in (weight, *[1] * 9)]
    assert [drawn[index] for index in range(10)] == pytest.approx(expected, rel=0.1)


def test_ranks_share_an_epoch(monkeypatch):
    shares = []
    for rank in range(2):
        monkeypatch.setattr('mmengine.dataset.sampler.get_dist_info', lambda rank=rank: (rank, 2))
        sampler = RareClassSampler(Images([[0]] * 7), seed=0)
        shares.append(list(sampler))
        assert len(shares[-1]) == len(sampler) == 4
    assert set(shares[0] + shares[1]) == set(range(7))
