"""Adaptive Spatial Fusion (ASF), which Residual Feature Augmentation and Soft RoI Selection share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class AdaptiveSpatialFusion(nn.Module):
    """Fuses n maps of equal size with one gate per map and pixel.

        g = sigmoid(conv3x3(relu(conv1x1(concat(x_1..x_n)))))
        y = sum_i g_i * x_i

    The gates are independent, not a softmax. Maps come stacked as (N, n, C, H, W).
    """

    def __init__(self, channels: int, num_maps: int) -> None:
        super().__init__()
        self.conv1x1 = nn.Conv2d(num_maps * channels, channels, 1)
        self.conv3x3 = nn.Conv2d(channels, num_maps, 3, padding=1)
        for name, parameter in self.named_parameters():
            (nn.init.xavier_uniform_ if name.endswith('weight') else nn.init.zeros_)(parameter)

    def gates(self, maps: Tensor) -> Tensor:
        """g, as (N, n, H, W)."""
        return self.conv3x3(F.relu(self.conv1x1(maps.flatten(1, 2)), inplace=True)).sigmoid()

    def forward(self, maps: Tensor, gate_shift: Tensor | float = 0.0) -> Tensor:
        """y, as (N, C, H, W), with `gate_shift` added to the gates."""
        gates = (self.gates(maps) + gate_shift).to(maps.dtype)
        fused = torch.matmul(gates.permute(0, 2, 3, 1).unsqueeze(3), maps.permute(0, 3, 4, 1, 2))
        return fused.squeeze(3).permute(0, 3, 1, 2)
