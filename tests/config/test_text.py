import math
import random
from pathlib import PurePosixPath

import numpy as np
import pytest
from helpers import MASK
from mmengine import Config

from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.text import MOST_CHARACTERS, Code, parse_config_text, source_of

AWKWARD = ['{{fileDirname}}', '{{$HOME:x}}', '{{_base_.model}}', '{{{', 'a\'b"\n\\', '螺母', 'class', 'a.b', '', 'ﬁ']


def random_value(rng, depth):
    leaves = [*AWKWARD, None, True, 0, -3, 1e-7, -math.inf, math.inf]
    kind = rng.choice([list, tuple, dict]) if depth else None
    if kind is None:
        return rng.choice(leaves)
    items = [random_value(rng, rng.randrange(depth)) for _ in range(rng.randrange(5))]
    return dict(zip(rng.sample([*AWKWARD, 'x', 'y', 'z', 3], len(items)), items)) if kind is dict else kind(items)


def test_any_settings_come_back_from_their_text_both_ways(tmp_path):
    settings = {f'key{number}': random_value(random.Random(number), 4) for number in range(200)}
    load_config(Config(settings)).dump(tmp_path / 'dumped.py')
    assert Config.fromfile(tmp_path / 'dumped.py').to_dict() == settings
    assert parse_config_text((tmp_path / 'dumped.py').read_text('utf-8')) == settings


def test_reads_what_mmengine_dumps():
    cfg = Config(load_config(MASK, dict(odd={'a.b': (1,), 2: [-math.inf, '螺母']})).to_dict())
    assert parse_config_text(cfg.pretty_text) == cfg.to_dict()


def test_reading_runs_nothing(tmp_path):
    touch = f'open({str(tmp_path / "ran")!r}, "w")'
    settings = parse_config_text(f'import os\n{touch}\na = dict(b={touch}, c=1)\nd = dict(**{touch})')
    assert settings == dict(a=dict(b=Code('Call'), c=1), d=Code('Call')) and not list(tmp_path.iterdir())


@pytest.mark.parametrize('text', ['a = (', 'a = ' + '[' * 9999, 'a = {[]: 1}', ' ' * (MOST_CHARACTERS + 1)], ids=len)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError):
        parse_config_text(text)


def test_other_values_are_written_as_plain_ones():
    values = [np.float32(0.5), np.arange(2), range(2), PurePosixPath('a/b'), Config]
    assert eval(source_of(values)) == [0.5, [0, 1], [0, 1], 'a/b', 'mmengine.config.config.Config']
