"""Measurements that users can repeat: the demo, comparisons, anchor fitting and the sweep over stock configs."""
