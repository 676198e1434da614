import numpy as np
import pytest
import torch

from cxr_ray import CxrError
from cxr_ray.training import hardware
from cxr_ray.training.rows import DiskChunk, Rows
from cxr_ray.training.team import backend

CPU = torch.device("cpu")


@pytest.mark.parametrize("room", [0, 10**6])
@pytest.mark.parametrize("on_disk", [False, True])
def test_a_batch_is_the_same_from_memory_disk_or_device(tmp_path, room, on_disk):
    films = np.random.default_rng(0).integers(0, 256, (9, 4, 4), np.uint8)
    films[2:].tofile(tmp_path / "rows")
    with (tmp_path / "rows").open("rb") as file:
        chunks = [films[:2], DiskChunk(file, (7, 4, 4)) if on_disk else films[2:]]
        rows = Rows(chunks, np.arange(9), CPU, room)
        inputs, labels = rows.batch(wanted := np.array([8, 0, 2, 1]))
    assert (rows.resident is not None) == bool(room)
    assert np.array_equal(inputs, films[wanted]) and np.array_equal(labels, wanted)


def test_cuda_is_tuned_for_speed_but_scores_in_float32():
    with torch.backends.cudnn.flags(benchmark=False, allow_tf32=True):
        hardware.configure_cuda()
        assert torch.backends.cudnn.benchmark and not torch.backends.cudnn.allow_tf32
    assert (backend(torch.device("cuda")), backend(CPU)) == ("nccl", "gloo")


@pytest.mark.parametrize(("free", "share", "room"), [(80, 1, 40), (80, 0.2, 8), (10, 0.5, 5)])
def test_rows_take_half_of_a_folds_part_of_the_gpu(free, share, room, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 80))
    assert hardware.room_for_rows(torch.device("cuda"), share) == room
    assert hardware.room_for_rows(CPU, share) == 0


def test_a_gpu_is_claimed_or_its_absence_explained():
    threads = torch.get_num_threads()
    if torch.cuda.is_available():
        assert hardware.claim_device(True, threads).type == "cuda"
    else:
        with pytest.raises(CxrError, match=r"cluster\.device"):
            hardware.claim_device(True, threads)
