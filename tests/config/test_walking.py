from mmdet_augfpn.config.walking import drop_pretrained_weights, leaves


def test_leaves_go_into_lists_of_sections_only():
    assert leaves(dict(a=[dict(b=(1, (2,)))], c=[3], d={})) == {'a.0.b': [1, [2]], 'c': [3]}


def test_every_way_to_name_pretrained_weights_is_dropped():
    xavier = dict(init_cfg=dict(type='Xavier'))
    timm = dict(pretrained=True, checkpoint_path='a.pth')
    model = dict(a=dict(init_cfg=[dict(checkpoint='x')]), b=timm, c=dict(pretrained='x'), d=xavier, teacher_ckpt='x')
    drop_pretrained_weights(model)
    nothing = dict(a=dict(init_cfg=None), b=dict(pretrained=False, checkpoint_path=''), c=dict(pretrained=None))
    assert model == nothing | dict(d=dict(init_cfg=dict(type='Xavier')), teacher_ckpt=None)
