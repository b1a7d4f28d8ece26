# The next rung, under the baseline's optimiser: what is new is the cross-grid RPN and the heads' fitted settings.
_base_ = '3_muon.py'

optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=1e-3, weight_decay=0.05),
    paramwise_cfg=dict(_delete_=True, custom_keys=dict(backbone=dict(lr_mult=0.2))),
)
