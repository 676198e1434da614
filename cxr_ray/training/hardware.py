"""Sets a process up for the processor it trains on."""

import torch

from cxr_ray.errors import CxrError

WORKER_ENVIRONMENT = {
    # Threads that spin while they wait stall training whenever anything else wants a core.
    "GOMP_SPINCOUNT": "10000",
    # glibc hands large blocks back to the system, and each step then faults them in again.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 36),
}


def claim_device(use_gpu: bool, threads: int) -> torch.device:
    torch.set_num_threads(threads)
    if not use_gpu:
        torch.set_flush_denormal(True)
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise CxrError(
            "Ray offers a GPU that torch cannot use. Install a driver and a torch for CUDA, "
            "or set cluster.device to cpu."
        )
    configure_cuda()
    return torch.device("cuda")  # Ray shows each worker only its own


def configure_cuda() -> None:
    torch.backends.cudnn.benchmark = True
    # Scores are taken in full float32, so that a CPU reproduces them.
    torch.backends.cudnn.allow_tf32 = False


def room_for_rows(device: torch.device, gpu_share: float) -> int:
    """Bytes of the device that the rows may keep. As many again are left for the network."""
    if device.type != "cuda":
        return 0
    free, total = torch.cuda.mem_get_info(device)
    return int(min(free, total * gpu_share) / 2)


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Under `auto`, only with real instructions for it: emulated, it is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported() and bool(
        torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
