"""Host implementations of operators that exist only on CUDA, or behave differently there."""

from functools import partial

import torch
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten


def _run_in_float32(operator, *args, **kwargs):
    """Accumulate in float32, as tensor cores do. This is also far faster than 16-bit arithmetic on a CPU."""
    dtypes = {arg.dtype for arg in args if isinstance(arg, torch.Tensor)}
    if dtypes not in ({torch.float16}, {torch.bfloat16}):
        return operator(*args, **kwargs)
    result = operator(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(*dtypes), result)


def _run_with_out(operator, *args, out, **kwargs):
    return out.copy_(_run_in_float32(operator, *args, **kwargs))


def _run_softmax(operator, logits, dim, half_to_float):
    return operator(logits.float() if half_to_float else logits, dim, False)


def _run_softmax_backward(operator, grad, output, dim, input_dtype):
    return operator(grad, output, dim, grad.dtype).to(input_dtype)


def _run_lstm_cell(input_projection, hidden_projection, cell, input_bias=None, hidden_bias=None):
    biases = 0 if input_bias is None else input_bias + hidden_bias
    input_gate, forget_gate, cell_gate, output_gate = (input_projection + hidden_projection + biases).chunk(4, 1)
    input_gate, forget_gate, cell_gate, output_gate = gates = (
        input_gate.sigmoid(),
        forget_gate.sigmoid(),
        cell_gate.tanh(),
        output_gate.sigmoid(),
    )
    cell = forget_gate * cell + input_gate * cell_gate
    return output_gate * cell.tanh(), cell, torch.cat(gates, 1)


def _run_lstm_cell_backward(grad_hidden, grad_cell, previous_cell, cell, gates, has_bias):
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, 1)
    grad_hidden, grad_cell = (torch.zeros_like(cell) if grad is None else grad for grad in (grad_hidden, grad_cell))
    grad_cell = grad_cell + grad_hidden * output_gate * (1 - cell.tanh() ** 2)
    grads = [
        grad_cell * cell_gate * input_gate * (1 - input_gate),
        grad_cell * previous_cell * forget_gate * (1 - forget_gate),
        grad_cell * input_gate * (1 - cell_gate**2),
        grad_hidden * cell.tanh() * output_gate * (1 - output_gate),
    ]
    return torch.cat(grads, 1), grad_cell * forget_gate, torch.cat(grads, 1).sum(0) if has_bias else None


def _wrap_operators(wrapper, *operators):
    return {operator.default: partial(wrapper, operator.default) for operator in operators}


CONVOLUTION_OPERATORS = aten.convolution, aten._convolution, aten.convolution_backward
MATMUL_OPERATORS = aten.mm, aten.bmm, aten.addmm, aten.baddbmm
CUDA_OVERRIDES = {
    **_wrap_operators(_run_in_float32, *CONVOLUTION_OPERATORS, *MATMUL_OPERATORS),
    **{operator.out: partial(_run_with_out, operator.default) for operator in MATMUL_OPERATORS},
    **_wrap_operators(_run_softmax, aten._softmax, aten._log_softmax),
    **_wrap_operators(_run_softmax_backward, aten._softmax_backward_data, aten._log_softmax_backward_data),
    aten._thnn_fused_lstm_cell.default: _run_lstm_cell,
    aten._thnn_fused_lstm_cell_backward_impl.default: _run_lstm_cell_backward,
    **{
        overload: lambda *args: False
        for predicate in (aten._use_cudnn_ctc_loss, aten._use_miopen_ctc_loss)
        for overload in (predicate.default, predicate.Tensor)
    },
}
