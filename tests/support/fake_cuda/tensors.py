"""Fake CUDA tensors, which reject mixed devices and count kernel launches and synchronizations."""

import traceback
from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fake_cuda.operators import CUDA_OVERRIDES

aten = torch.ops.aten
GPU = torch.device('cuda', 0)
INDEXING_OPERATORS = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# These synchronize, because the host needs the value or the size of their result.
SYNCHRONIZING_OPERATORS = {
    aten._local_scalar_dense,
    aten.nonzero,
    aten.bincount,
    aten.masked_select,
    aten.equal,
    aten._ctc_loss,
}

# Counts by calling source line. A copy to the device is a sync too, unless it is `non_blocking`.
launches, syncs = Counter(), Counter()


def _get_call_site():
    for frame, line in traceback.walk_stack(None):
        path = frame.f_code.co_filename
        if '/projects/' in path or '/site-packages/mm' in path:
            return f'{path.rpartition("/")[2]}:{line}'
    return 'elsewhere'


class FakeCudaTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        tensor = cls._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=GPU
        )
        torch._C._set_conj(tensor, host.is_conj())
        torch._C._set_neg(tensor, host.is_neg())
        tensor.host = host
        return tensor

    def __repr__(self):
        return f'FakeCudaTensor({self.host!r})'

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run_operator(operator, args, kwargs or {})


class FakeCudaDispatchMode(TorchDispatchMode):
    """Intercept the factory operators, which create a device tensor without a tensor argument."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _run_operator(operator, args, kwargs or {})


def _check_same_device(operator, args, tensors):
    if operator.overloadpacket in INDEXING_OPERATORS:
        tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]  # the list of indices may stay on the host
    for tensor in tensors:
        is_written = tensor is args[0] and operator._schema.is_mutable
        if not isinstance(tensor, FakeCudaTensor) and (tensor.ndim or is_written):
            raise RuntimeError(f'Expected all tensors to be on the same device, in {operator}')


def _run_operator(operator, args, kwargs):
    if kwargs.get('pin_memory'):  # which would query the driver
        kwargs['pin_memory'] = False
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    gpu_tensors = [tensor for tensor in tensors if isinstance(tensor, FakeCudaTensor)]
    is_output_on_gpu = kwargs['device'].type == 'cuda' if kwargs.get('device') else bool(gpu_tensors)
    if not gpu_tensors and not is_output_on_gpu:
        return operator(*args, **kwargs)

    packet = operator.overloadpacket
    is_synchronizing = packet in SYNCHRONIZING_OPERATORS
    if packet is aten.copy_:
        is_output_on_gpu = isinstance(args[0], FakeCudaTensor)
        is_synchronizing = is_output_on_gpu != isinstance(args[1], FakeCudaTensor) and not any(args[2:])
    elif packet is aten._to_copy:
        is_synchronizing = is_output_on_gpu != bool(gpu_tensors) and not kwargs.get('non_blocking')
    elif gpu_tensors and 'ctc_loss' not in packet.__name__:  # whose lengths may be on either device
        _check_same_device(operator, args, tensors)
    if is_synchronizing:
        syncs[_get_call_site()] += 1
    if not operator.is_view and 'empty' not in packet.__name__ and packet is not aten._unsafe_view:
        launches[_get_call_site()] += 1

    args, kwargs = tree_map_only(FakeCudaTensor, lambda tensor: tensor.host, (args, kwargs))
    if kwargs.get('device'):
        kwargs['device'] = torch.device('cpu')
    result = CUDA_OVERRIDES.get(operator, operator)(*args, **kwargs)
    mutated_tensors = {id(tensor.host): tensor for tensor in gpu_tensors} if operator._schema.is_mutable else {}
    return (
        tree_map_only(torch.Tensor, lambda host: _wrap_host_tensor(host, mutated_tensors.get(id(host))), result)
        if is_output_on_gpu
        else result
    )


def _wrap_host_tensor(host, wrapper):
    if wrapper is None:
        return FakeCudaTensor(host)
    if (wrapper.shape, wrapper.stride()) != (host.shape, host.stride()):  # it was resized in place
        with torch._C._DisableTorchDispatch():
            wrapper.data = FakeCudaTensor(host)
    return wrapper
