"""Linear layers on ONNX Runtime's int8 kernel, MatMulNBits.

The kernel also rounds the activations to int8, with a scale for each block of each token. So a token's result does not
depend on the rest of its batch, and one of GPT-2's few huge features coarsens only its own block.
"""

from typing import Any

import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from torch import Tensor, nn

from webtext.train.infer.runtime import cpu_session, model_of
from webtext.train.parallel.layout import INT8_BLOCK
from webtext.train.quantization import round_blocks

DOMAIN, OPERATOR = "com.microsoft", "MatMulNBits"
_MOST_THREADS = 8  # of each layer's own
_OFFSET = 128  # the kernel takes unsigned weights
_INT8_ARITHMETIC = 4


def quantize(weight: Tensor) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """Return the rounded weights, their scales and the attributes of the node for x @ weight.T."""
    outputs, inputs = weight.shape
    rounded, scales = round_blocks(weight.float())
    attributes = {"K": inputs, "N": outputs, "bits": 8, "block_size": INT8_BLOCK, "accuracy_level": _INT8_ARITHMETIC}
    return rounded.add_(_OFFSET).to(torch.uint8), scales, attributes


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        rounded, scales, attributes = quantize(weight)
        constants = [
            numpy_helper.from_array(rounded.numpy(), "int8"),
            numpy_helper.from_array(scales.numpy(), "scales"),
        ]
        node = helper.make_node(OPERATOR, ["x", "int8", "scales"], ["y"], domain=DOMAIN, **attributes)
        x, y = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None])] for name in "xy")
        model = model_of(helper.make_graph([node], "linear", x, y, constants))
        self._session = cpu_session(model.SerializeToString(), min(torch.get_num_threads(), _MOST_THREADS))
        self._bias = None if bias is None else bias.numpy()
        self.is_batched = True

    def forward(self, x: Tensor) -> Tensor:
        # The kernel takes tokens in pairs. With AVX-512 it sums an odd last one in another order (MLAS's R2xC4 and
        # R1xC4 kernels), so a token that could come with others is never left without a partner.
        count = x.shape[0]
        paired = F.pad(x, (0, 0, 0, 1)) if self.is_batched and count % 2 else x
        y = self._session.run(["y"], {"x": paired.numpy()})[0][:count]
        if self._bias is not None:
            y += self._bias
        return torch.from_numpy(y)
