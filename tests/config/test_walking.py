from mmdet_augfpn.config.walking import drop_pretrained_weights, leaves, value_at


def test_leaves_go_into_lists_of_sections_only():
    assert leaves(dict(a=[dict(b=(1, (2,)))], c=[3], d={})) == {'a.0.b': [1, [2]], 'c': [3]}


def test_every_way_to_name_pretrained_weights_is_dropped():
    xavier = dict(init_cfg=dict(type='Xavier'))
    timm = dict(pretrained=True, checkpoint_path='a.pth')
    model = dict(a=dict(init_cfg=[dict(checkpoint='x')]), b=timm, c=dict(pretrained='x'), d=xavier, teacher_ckpt='x')
    drop_pretrained_weights(model)
    nothing = dict(a=dict(init_cfg=None), b=dict(pretrained=False, checkpoint_path=''), c=dict(pretrained=None))
    assert model == nothing | dict(d=dict(init_cfg=dict(type='Xavier')), teacher_ckpt=None)


def test_a_dotted_key_names_a_value_or_nothing():
    cfg = dict(a=[dict(b=3), 4])
    assert [value_at(cfg, key) for key in ('a.0.b', 'a.1', 'a.2', 'a.b', 'a.1.b', 'c.d')] == [3, 4, *[None] * 4]
