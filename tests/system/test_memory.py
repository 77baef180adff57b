from types import SimpleNamespace

import psutil

from fsl_jax.system import memory


def test_freed_memory_is_given_back_only_when_a_loop_has_grown(monkeypatch):
    sizes, released = [100, 120, 149, 160, 200, 290, 310], []
    unread = iter(sizes)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=next(unread)))
    watch = memory.GrowthWatch()
    for size in sizes:
        monkeypatch.setattr(memory, "release_freed_memory", lambda size=size: released.append(size))
        watch.after_step()
    assert released == [160, 310]  # the step after a release sets the new measure
