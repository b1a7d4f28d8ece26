"""Adaptive Spatial Fusion (ASF), which Residual Feature Augmentation and Soft RoI Selection share."""

from contextlib import nullcontext

import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import blend, faster_convolutions
from ..shortcuts import may_take_shortcuts


class AdaptiveSpatialFusion(nn.Module):
    """Fuses n maps of equal size with one gate per map and pixel.

        g = sigmoid(conv3x3(relu(conv1x1(concat(x_1..x_n)))))
        y = sum_i g_i * x_i

    The gates are independent, not a softmax. Maps come stacked as (N, n, C, H, W).
    """

    def __init__(self, channels: int, num_maps: int, hidden_channels: int | None = None) -> None:
        super().__init__()
        self.conv1x1 = nn.Conv2d(num_maps * channels, hidden_channels or channels, 1)
        self.conv3x3 = nn.Conv2d(self.conv1x1.out_channels, num_maps, 3, padding=1)
        for name, parameter in self.named_parameters():
            if name.endswith('weight'):
                nn.init.xavier_uniform_(parameter)
            else:
                nn.init.zeros_(parameter)

    def gates(self, maps: Tensor) -> Tensor:
        """g, as (N, n, H, W)."""
        return self.gates_of_concatenated(maps.flatten(1, 2))

    def gates_of_concatenated(self, concatenated: Tensor) -> Tensor:
        """The same from (N, n * C, H, W)."""
        with faster_convolutions(concatenated) if may_take_shortcuts(self) else nullcontext():
            return self.conv3x3(F.relu(self.conv1x1(concatenated), inplace=True)).sigmoid()

    def forward(self, maps: Tensor, gate_shift: Tensor | None = None) -> Tensor:
        """y, as (N, C, H, W), with `gate_shift` added to the gates."""
        gates = self.gates(maps)
        return blend(maps, gates if gate_shift is None else gates + gate_shift)
