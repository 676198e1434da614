"""Sets a process up for the processor it trains on."""

import torch

# glibc hands large blocks back to the system, and each step then faults them in again.
ALLOCATOR_ENVIRONMENT = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 36),
}


def claim_device(use_gpu: bool, threads: int) -> torch.device:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    if not use_gpu:
        return torch.device("cpu")
    torch.backends.cudnn.benchmark = True
    # Scores are taken in full float32, so that a CPU reproduces them.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Under `auto`, only with real instructions for it: emulated, it is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported() and bool(
        torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
