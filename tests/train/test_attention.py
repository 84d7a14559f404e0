"""Attention within documents and windows: against a dense mask on a CPU, and what a GPU would be asked to do."""

import functools
import itertools
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from tests.train.rig import LLAMA, small
from webtext.train.model import tiles, varlen
from webtext.train.model.attention import attend, in_rows
from webtext.train.model.packing import Rows
from webtext.train.model.transformer import Transformer
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import ModelConfig

PLAIN, WITH_DROPOUT = ModelConfig(), ModelConfig(dropout=0.1)  # the second has no variable-length kernel
SHAPES = [(5, 1), (70, 32), (70, 33), (64, 63), (64, 64), (131, 17), (700, 0), (700, 250)]


def assert_as_with_a_dense_mask(attention, length, window, density, dtype=torch.float64, device="cpu", tolerance=1e-12):
    """`attention` takes tokens and where documents begin, which a share `density` of the tokens do."""
    torch.manual_seed(0)
    parts = [torch.randn(3 * length, heads, 8).to(dtype).double().requires_grad_() for heads in (4, 2, 2)]
    begins, outer = torch.rand(3, length) < density, torch.randn(3 * length, 32, dtype=torch.float64)
    document, back = begins.cumsum(1), torch.arange(length)[:, None] - torch.arange(length)
    is_seen = (document[:, None, :, None] == document[:, None, None]) & (back >= 0) & (back < (window or length))

    own = attention(document.to(device), begins.to(device) if density else None)
    found = own(*(part.to(device, dtype) for part in parts), 0.0).to("cpu", torch.float64)
    results = (found, in_rows(3, is_seen)(*parts, 0.0))
    torch.testing.assert_close(*results, rtol=0, atol=tolerance)
    gradients = (torch.autograd.grad(result, parts, outer) for result in results)
    torch.testing.assert_close(*gradients, rtol=tolerance, atol=tolerance)


def of_rows(model, dtype, window):
    return lambda tokens, begins: Rows(tokens, model, dtype, begins).attention(0, window)


@pytest.mark.parametrize("model", [PLAIN, WITH_DROPOUT], ids=["tiles", "masks"])
@pytest.mark.parametrize("density", [0, 0.004, 0.04])
@pytest.mark.parametrize(("length", "window"), SHAPES)
def test_results_and_gradients_are_those_of_a_dense_mask(length, window, density, model):
    assert_as_with_a_dense_mask(of_rows(model, torch.float64, window), length, window, density)


def test_so_they_are_in_sixteen_bits():
    assert_as_with_a_dense_mask(of_rows(PLAIN, torch.bfloat16, 250), 500, 250, 0.004, torch.bfloat16, tolerance=0.05)


def documented_varlen_attn(query, key, value, bounds, key_bounds, longest, longest_key, *, window_size, enable_gqa):
    """What torch's documentation promises of it."""
    assert bounds.dtype == torch.int32 and bounds.equal(key_bounds) and enable_gqa
    assert min(longest, longest_key) >= bounds.diff().max() and bounds.diff().min() > 0
    mixed = []
    for start, stop in itertools.pairwise(bounds.tolist()):
        back = torch.arange(stop - start)[:, None] - torch.arange(stop - start)
        is_seen = (back >= -window_size[1]) & ((back <= window_size[0]) | (window_size[0] == -1))
        own = (part[start:stop].transpose(0, 1) for part in (query, key, value))
        mixed.append(F.scaled_dot_product_attention(*own, is_seen, enable_gqa=True).transpose(0, 1))
    return torch.cat(mixed)


@pytest.mark.slow
@pytest.mark.parametrize(("window", "density"), [(0, 0.04), (1, 0), (33, 0), (33, 0.02)])
def test_a_gpus_kernel_is_asked_for_the_same(window, density, monkeypatch):
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", documented_varlen_attn)

    def attention(tokens, begins):
        positions = Rows(tokens, PLAIN, torch.float64, begins).positions
        return varlen._on_gpu(positions, 70, window, has_documents=begins is not None)

    assert_as_with_a_dense_mask(attention, 70, window, density)


@pytest.mark.parametrize(("document", "window", "most_keys"), [(256, 0, 256), (16, 0, 192), (4096, 256, 448)])
def test_a_cpu_skips_the_masked_work(document, window, most_keys):
    reach = (torch.arange(4096) % document).clamp(max=(window or document) - 1)
    sizes = [(len(reach[tile.queries]), len(reach[tile.keys])) for tile in tiles._tiles(reach, torch.float32)]
    assert len(sizes) < 25 and sum(queries * keys for queries, keys in sizes) <= 4096 * most_keys


def test_with_dropout_a_windows_work_still_grows_with_the_length_and_not_with_its_square():
    def flops(length, window):
        rows = Rows(torch.zeros(1, length, dtype=torch.long), WITH_DROPOUT, torch.float32)
        with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
            rows.attention(0, window)(*torch.ones(3, length, 1, 4), 0.1)
        return counter.get_total_flops()

    assert flops(1024, 64) == 2 * flops(512, 64) < flops(1024, 0) / 10


@pytest.fixture
def fake_gpu(monkeypatch):
    """Return a function that makes up a GPU of a generation, with tensors that have no values."""
    if not torch.backends.cuda.is_built():
        pytest.skip("needs torch's CUDA build")

    def make_up(major):
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major))
        return FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())

    return make_up


@pytest.mark.parametrize(
    ("major", "dtype", "is_masked", "expected"),
    [
        (9, torch.bfloat16, False, (2, True)),
        (9, torch.bfloat16, True, (4, False)),
        (9, torch.float32, False, (4, False)),
        (7, torch.float16, False, (4, False)),
    ],
)
def test_only_flash_attention_gets_groups_and_cudnn_never_gets_a_mask(
    fake_gpu, monkeypatch, major, dtype, is_masked, expected
):
    def heads_and_cudnn(query, key, *_, **options):
        return key.shape[1], torch.backends.cuda.cudnn_sdp_enabled()

    monkeypatch.setattr(F, "scaled_dot_product_attention", heads_and_cudnn)
    with fake_gpu(major):
        query, key = (torch.empty(1, heads, 64, 8, dtype=dtype, device="cuda") for heads in (4, 2))
        mask = query.new_empty(64, 64) if is_masked else None
        assert attend(query, key, key, mask) == expected


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.shapes = [], set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        self.names.append(operator.name())
        if isinstance(result, torch.Tensor):
            self.shapes.add(tuple(size for size in result.shape if isinstance(size, int)))
        return result


def fake_forward(is_compiled):
    """Two rows of 1,000 tokens with documents, through a full layer and one with a window."""
    config = small(LLAMA | {"head_size": 8, "layers": 2, "window": 100, "window_layers": "alternate"}).model
    tokens = torch.zeros(2, 1000, dtype=torch.long, device="cuda")
    model = Transformer(config, Mesh(device=tokens.device))
    places = model.placements().items()
    weights = {name: tokens.new_empty(place.local_shape, dtype=torch.float16) for name, place in places}
    model.load_state_dict(weights, assign=True)
    if is_compiled:
        model.compile_kernels()
    with torch.no_grad():
        model(tokens.flatten(), Rows(tokens, config, torch.float16, tokens == 0))


@pytest.mark.slow
@pytest.mark.parametrize(("major", "has_square"), [(9, False), (7, True)])
def test_on_a_fake_gpu_since_ampere_the_forward_pass_builds_no_square_of_the_length(fake_gpu, major, has_square):
    with fake_gpu(major), Operators() as seen:
        fake_forward(is_compiled=False)
    assert any(shape.count(1000) > 1 or shape.count(2000) > 1 for shape in seen.shapes) == has_square
    assert seen.names.count("torch_attn::_varlen_attn") == (0 if has_square else 2)


@pytest.mark.slow
@pytest.mark.parametrize("major", [9, 7])
def test_on_a_fake_gpu_no_half_of_a_block_breaks_its_graph(fake_gpu, monkeypatch, major):
    graphs = []

    def note(graph, _):
        graphs.append(graph.code)
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, fullgraph=True, backend=note))
    with fake_gpu(major):
        fake_forward(is_compiled=True)
    assert len(graphs) == 3  # two kinds of attention, and the MLP
    assert sum("varlen_attn" in code for code in graphs) == (2 if major == 9 else 0)
