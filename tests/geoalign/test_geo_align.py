import pytest
import torch
from torch.autograd import forward_ad

from geoalign import functional, geo_align, geo_align_reference, library
from geoalign.build import load_kernel
from geoalign_checks import CASES, CHECKS, LAYOUTS, check_case, compute_output_and_gradients, make_inputs


@pytest.fixture(params=['cpu', 'cuda'])
def device(request):
    if request.param == 'cuda' and not torch.cuda.is_available():
        pytest.skip('needs a GPU')
    assert load_kernel(request.param), 'without the kernel, the reference would be compared with itself'
    return request.param


@pytest.mark.parametrize('case', CASES, ids=str)
def test_kernel_matches_reference(device, case):
    check_case(device, *case)


@pytest.mark.parametrize('check', CHECKS, ids=lambda check: check.__name__)
def test_kernel_handles_edge_case(device, check):
    check(device)


@pytest.mark.skipif(not hasattr(torch.library, 'opcheck'), reason='this torch has no opcheck')
@pytest.mark.parametrize('layout', LAYOUTS, ids=str)
@pytest.mark.parametrize(('dtype', 'count', 'warped'), [(torch.float32, 3, True), (torch.bfloat16, 0, False)], ids=str)
def test_operator_passes_opcheck(device, layout, dtype, count, warped):
    inputs = make_inputs(device, dtype, layout, (count, 4, 2), warped)
    torch.library.opcheck(library.forward, (inputs['features'], inputs['rois'], inputs['warp'], 3, 5, 0.25, 2))


needs_compile = pytest.mark.skipif(torch.__version__ < '2.4', reason='torch.compile needs torch 2.4 here')


def build_loss_function(function, inputs):
    return lambda features, warp=None: function(**{**inputs, 'features': features, 'warp': warp}).square().sum()


@needs_compile
@pytest.mark.parametrize('has_kernel', [True, False])
def test_geo_align_compiles_to_single_graph(device, has_kernel, monkeypatch):
    if not has_kernel:
        monkeypatch.setattr(functional, 'load_kernel', lambda device_type: False)
    torch.compiler.reset()
    compiled = torch.compile(geo_align, fullgraph=True, backend='aot_eager')
    inputs = make_inputs(device)
    torch.testing.assert_close(
        compute_output_and_gradients(compiled, inputs),
        compute_output_and_gradients(geo_align_reference, inputs),
        rtol=1e-3,
        atol=1e-3,
    )


@pytest.mark.filterwarnings('ignore:There is a performance drop')
@pytest.mark.parametrize('transform', [torch.func.grad, torch.func.jacrev])
@pytest.mark.parametrize('warped', [True, False])
def test_func_transform_matches_reference(device, transform, warped):
    inputs = make_inputs(device, torch.float64, warped=warped)
    arguments = (inputs['features'], inputs['warp']) if warped else (inputs['features'],)
    actual, expected = (
        transform(build_loss_function(function, inputs), tuple(range(len(arguments))))(*arguments)
        for function in (geo_align, geo_align_reference)
    )
    torch.testing.assert_close(actual, expected)


def test_second_derivative_raises(device):
    inputs = make_inputs(device)
    compute_gradient = torch.func.grad(build_loss_function(geo_align, inputs))
    with pytest.raises(RuntimeError, match='no second derivative'):
        torch.func.grad(lambda features: compute_gradient(features, inputs['warp']).sum())(inputs['features'])


def test_forward_mode_raises(device):
    inputs = make_inputs(device, warped=False)
    features = inputs['features'].detach()
    with forward_ad.dual_level(), pytest.raises((NotImplementedError, RuntimeError), match='jvp'):
        geo_align(**{**inputs, 'features': forward_ad.make_dual(features, features)})


def test_cpu_gradients_are_independent_of_thread_count():
    inputs = make_inputs('cpu', size=(20, 70, 2), images=1)
    thread_count, results = torch.get_num_threads(), []
    try:
        for count in (1, 4):
            torch.set_num_threads(count)
            results.append(compute_output_and_gradients(geo_align, inputs))
    finally:
        torch.set_num_threads(thread_count)
    assert all(torch.equal(*pair) for pair in zip(*results, strict=True))


@pytest.mark.parametrize(
    ('overrides', 'message'),
    [
        ({'features': torch.zeros(8, 13, 17)}, 'features must be'),
        ({'features': torch.zeros(1, 8, 0, 17)}, 'above 0'),
        ({'features': torch.zeros(1, 8, 13, 17, dtype=torch.uint8)}, 'uint8'),
        ({'rois': torch.zeros(6, 5)}, 'rois must be'),
        ({'warp': torch.zeros(6, 3, 5, 6)}, r'warp must be \(6, 6, 10, 6\)'),
        ({'sampling_ratio': 0}, 'positive'),
        ({'rois': torch.zeros(6, 6, device='meta')}, 'same device'),
    ],
)
def test_geo_align_names_invalid_argument(overrides, message):
    with pytest.raises((TypeError, ValueError), match=message):
        geo_align(**{**make_inputs('cpu'), **overrides})


def test_raw_operator_validates_shapes(device):
    inputs = make_inputs(device)
    with pytest.raises(RuntimeError, match='geo_align: warp must be'):
        library.forward(inputs['features'], inputs['rois'], inputs['warp'][:2], 3, 5, 0.25, 2)
