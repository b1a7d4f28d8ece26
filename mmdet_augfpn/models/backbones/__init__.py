from .folded import FastMobileNetV2, FastResNet, FastResNeXt

__all__ = ['FastMobileNetV2', 'FastResNeXt', 'FastResNet']
