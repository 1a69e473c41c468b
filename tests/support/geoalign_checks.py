"""Device-independent operator checks. They require only torch, so that a GPU machine without MMOCR can run them."""

import itertools

import torch
from torch.testing import assert_close

from geoalign import geo_align, geo_align_reference

TOLERANCES = {torch.float32: 2e-4, torch.bfloat16: 2e-2, torch.float16: 3e-3, torch.float64: 1e-9}
LAYOUTS = torch.contiguous_format, torch.channels_last
# Few RoIs convert part of the map and many all of it; 150 channels overflow one pass of the CUDA kernel.
SIZES = (1, 5, 1), (9, 37, 2), (4, 150, 3), (3, 1, 2)
CASES = list(itertools.product(TOLERANCES, LAYOUTS, SIZES, [True, False]))


def make_inputs(device, dtype=torch.float32, layout=torch.contiguous_format, size=(6, 8, 2), warped=True, images=2):
    count, channels, ratio = size
    generator = torch.Generator().manual_seed(count)
    coordinate_dtype = torch.promote_types(dtype, torch.float32)
    features = torch.randn(images, channels, 13, 17, generator=generator).to(device, dtype)
    low, high = torch.tensor([0, -5, -5, 4, 4, -4]), torch.tensor([images, 73, 57, 60, 30, 4])
    rois = low + (high - low) * torch.rand(count, 6, generator=generator)
    rois[:, 0].floor_()
    warp = torch.tensor([1.0, 0, 0, 0, 1, 0]) + 0.2 * torch.randn(count, 3 * ratio, 5 * ratio, 6, generator=generator)
    return {
        'features': features.contiguous(memory_format=layout).requires_grad_(),
        'rois': rois.to(device, coordinate_dtype),
        'warp': warp.to(device, coordinate_dtype).requires_grad_() if warped else None,
        'output_size': (3, 5),
        'spatial_scale': 0.25,
        'sampling_ratio': ratio,
    }


def compute_output_and_gradients(function, inputs):
    output = function(**inputs)
    grad_output = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
    trainable = [
        tensor for tensor in (inputs['features'], inputs['warp']) if tensor is not None and tensor.requires_grad
    ]
    return output, *torch.autograd.grad(output, trainable, grad_output)


def assert_matches_reference(inputs, tolerance=2e-4):
    actual_tensors, expected_tensors = (
        compute_output_and_gradients(geo_align, inputs),
        compute_output_and_gradients(geo_align_reference, inputs),
    )
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert_close(actual, expected, rtol=tolerance, atol=tolerance * max(float(expected.detach().abs().max()), 1))
    return actual_tensors


def check_case(device, dtype, layout, size, warped):
    output, grad_features, *_ = assert_matches_reference(
        make_inputs(device, dtype, layout, size, warped), TOLERANCES[dtype]
    )
    assert output.is_contiguous(memory_format=layout)
    assert grad_features.is_contiguous(memory_format=layout)


def check_gradcheck(device):
    inputs = make_inputs(device, torch.float64, size=(2, 2, 2))

    def pool_features(features, warp):
        return geo_align(**{**inputs, 'features': features, 'warp': warp})

    assert torch.autograd.gradcheck(pool_features, (inputs['features'], inputs['warp']), nondet_tol=1e-10)


def check_pixel_convention(device):
    features = torch.arange(12.0, device=device).view(1, 1, 3, 4)
    # With stride 4, the point (6, 10) is the center of the cell in row 2, column 1.
    rois = torch.tensor([[0, 6, 10, 1, 1, 0], [0, 8, 10, 1, 1, 0], [0, 0, 10, 1, 1, 0]], device=device)
    assert geo_align(features, rois, None, (1, 1), 0.25, 1).flatten().tolist() == [9, 9.5, 4]
    # A positive angle rotates the RoI's long side from right to down.
    rotated_rois = torch.tensor([[0, 6, 6, 12, 1, torch.pi / 2]], device=device)
    assert_close(geo_align(features, rotated_rois, None, (1, 3), 0.25, 1).flatten().cpu(), torch.tensor([1.0, 5, 9]))


def check_no_rois(device):
    for function, layout in itertools.product((geo_align, geo_align_reference), LAYOUTS):
        inputs = make_inputs(device, layout=layout, size=(0, 8, 2))
        output, grad_features, grad_warp = compute_output_and_gradients(function, inputs)
        assert output.shape == (0, 8, 3, 5)
        assert grad_warp.shape == (0, 6, 10, 6)
        assert not grad_features.any()


def check_invalid_rois_output_zero(device):
    nan, inf = float('nan'), float('inf')
    invalid_values = [(0, value) for value in (-1, -0.5, 2, 1e20, nan, inf)]
    invalid_values += [(column, value) for column in range(1, 6) for value in (nan, inf, -inf)] + [(1, 1e30), (2, -1e4)]
    for layout in LAYOUTS:
        inputs = make_inputs(device, layout=layout, size=(len(invalid_values) + 2, 8, 2))
        for row, (column, value) in enumerate(invalid_values):
            inputs['rois'][row, column] = value
        output, _, grad_warp = assert_matches_reference(inputs)
        assert not output[: len(invalid_values)].any()
        assert not grad_warp[: len(invalid_values)].any()
        assert output[len(invalid_values) :].any()


def check_invalid_warp_outputs_zero(device):
    inputs = make_inputs(device, size=(3, 8, 1))
    inputs['warp'].data[0, :, :, 2] = float('nan')
    inputs['warp'].data[1, :, :, 5] = 1e30
    output, _, grad_warp = assert_matches_reference(inputs)
    assert not output[:2].any()
    assert not grad_warp[:2].any()


def check_large_coordinates_stay_exact_in_bfloat16(device):
    features = (torch.arange(2000, device=device) % 2).view(1, 1, 1, -1).bfloat16()
    rois = torch.tensor([[0, 1501.5, 0.5, 1, 1, 0], [0, 1502.5, 0.5, 1, 1, 0]], device=device)
    assert geo_align(features, rois, None, (1, 1), 1, 1).flatten().tolist() == [1, 0]


def check_gradients_are_summed_in_float32(device):
    features = torch.zeros(1, 1, 1, 1, device=device, dtype=torch.bfloat16, requires_grad=True)
    rois = torch.tensor([[0, 0.5, 0.5, 0, 0, 0]], device=device)
    geo_align(features, rois, None, (32, 32), 1, 1).sum().backward()
    assert features.grad.item() == 1024  # a bfloat16 sum stops growing at 256


def check_strided_and_partly_frozen_inputs(device):
    inputs = make_inputs(device, size=(6, 40, 2), images=1)
    assert_matches_reference({**inputs, 'features': inputs['features'][:, ::2, 1:, ::2]})
    assert_matches_reference({**inputs, 'features': inputs['features'].detach()})
    assert_matches_reference({**inputs, 'warp': inputs['warp'].detach().mT.contiguous().mT})


CHECKS = [
    check_gradcheck,
    check_pixel_convention,
    check_no_rois,
    check_invalid_rois_output_zero,
    check_invalid_warp_outputs_zero,
    check_large_coordinates_stay_exact_in_bfloat16,
    check_gradients_are_summed_in_float32,
    check_strided_and_partly_frozen_inputs,
]
