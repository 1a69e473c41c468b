from nask_core.io.handle_cache import CachedHandle


def test_cached_handle_is_reopened_in_forked_process(monkeypatch):
    handle = CachedHandle(object)
    parent_handle = handle.get()
    assert handle.get() is parent_handle
    monkeypatch.setattr('os.getpid', lambda: -1)
    assert handle.get() is handle.get() is not parent_handle
