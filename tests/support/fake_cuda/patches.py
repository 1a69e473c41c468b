"""Patch `torch.cuda` to behave as it does with one GPU."""

import threading

import torch

from fake_cuda.tensors import GPU, FakeCudaDispatchMode

STUB_RETURN_VALUES = {
    '_lazy_init': None,
    'current_device': 0,
    'device_count': 1,
    'empty_cache': None,
    'get_device_capability': (8, 0),
    'get_device_name': 'fake CUDA device',
    'is_available': True,
    'is_bf16_supported': True,
    'is_current_stream_capturing': False,
    'max_memory_allocated': 0,
    'memory_allocated': 0,
    'reset_peak_memory_stats': None,
    'synchronize': None,
}
_original_module_to, _original_load, _original_thread_run = torch.nn.Module.to, torch.load, threading.Thread.run


def _move_module(module, *args, **kwargs):
    """A parameter changes its class with its device, so it cannot be moved in place."""
    device = torch._C._nn._parse_to(*args, **kwargs)[0]
    torch.__future__.set_overwrite_module_params_on_conversion(device is not None)
    return _original_module_to(module, *args, **kwargs)


def _to_gpu(content):
    if isinstance(content, dict):
        content.update({key: _to_gpu(value) for key, value in content.items()})
    return content.to(GPU) if isinstance(content, torch.Tensor) else content


def _load_via_host(file, map_location=None, *args, **kwargs):
    content = _original_load(file, 'cpu', *args, **kwargs)
    return _to_gpu(content) if 'cuda' in str(map_location) else content


def _compute_unfused_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    """Choosing a fused kernel would query the driver."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill(~attn_mask, -torch.inf)
    return torch.ops.aten._scaled_dot_product_attention_math(query, key, value, attn_mask, dropout_p, is_causal)[0]


def _apply_thread_local_patches():
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    FakeCudaDispatchMode().__enter__()


def _run_thread(thread):
    _apply_thread_local_patches()
    _original_thread_run(thread)


def apply_patches():
    torch._C._ensureCUDADeviceGuardSet()
    torch.backends.cudnn.enabled = False
    for name, return_value in STUB_RETURN_VALUES.items():
        setattr(torch.cuda, name, lambda *args, return_value=return_value, **kwargs: return_value)
    torch.__config__.show = lambda: ''  # which would query the driver
    torch.optim.Optimizer._accelerator_graph_capture_health_check = lambda optimizer: None
    torch.inference_mode = torch.no_grad  # which decomposes composite operators for the dispatcher
    torch.nn.functional.scaled_dot_product_attention = _compute_unfused_attention
    torch.nn.Module.to = _move_module
    torch.load = _load_via_host
    threading.Thread.run = _run_thread
    _apply_thread_local_patches()
