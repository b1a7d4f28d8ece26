import pytest


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv('AUGFPN_CACHE', str(tmp_path_factory.mktemp('cache')))
