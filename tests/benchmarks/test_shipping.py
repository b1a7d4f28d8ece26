from helpers import ROOT

from benchmarks import shipping
from mmdet_augfpn.trained import overlap


def test_the_video_is_timed_with_threads_and_without(onnx_file, tmp_path, monkeypatch):
    def pool(workers):
        pools.append(workers)
        return real(workers)

    pools, real = [], overlap.ThreadPoolExecutor
    monkeypatch.setattr(overlap, 'ThreadPoolExecutor', pool)
    for name, value in dict(FRAME_SIZE=(64, 48), SHORT_VIDEO=1, LONG_VIDEO=2).items():
        monkeypatch.setattr(shipping, name, value)
    table = shipping.video(onnx_file, [ROOT / 'tests/format_1/picture.png'], tmp_path)
    assert '| Overlapped |' in table and 'MiB after 2 frames' in table
    assert len(pools) == 2 * (2 + 3)  # a reader and a writer, in the two runs for memory and three of the six timed
