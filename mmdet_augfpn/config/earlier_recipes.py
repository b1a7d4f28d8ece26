"""Keeps what was trained under an earlier form of a quick recipe on that form.

A user's config extends a recipe by its name, so a change to the recipe changes what that config says. Beside a
checkpoint from before the change, the user's own settings are laid over the earlier form, in the zoo's `earlier/`.
"""

from typing import Any

from mmengine import Config

from .finding import ZOO, load_config, zoo_config
from .walking import differing_keys

_ABSENT = object()


def has_earlier_recipe(stored: dict | None) -> bool:
    """Whether a checkpoint's config extends one of the earlier forms. Every quick recipe has an `in_process`."""
    return stored is not None and 'in_process' in stored and 'earlier_recipe' not in stored


def on_the_recipe_of(cfg: Config, stored: dict | None) -> Config:
    """`cfg`, before any option or data has changed it, as it read when the run with the config `stored` began."""
    name = cfg.get('earlier_recipe')
    if not name or not has_earlier_recipe(stored):
        return cfg
    today, earlier = (load_config(path).to_dict() for path in (zoo_config(name), ZOO / 'earlier' / f'{name}.py'))
    return load_config(Config(_merged(cfg.to_dict(), today, earlier, stored), filename=cfg.filename))


def _merged(given: Any, today: Any, earlier: Any, stored: Any) -> Any:
    """`earlier`, with whatever sets `given` apart from `today`. A value that the run has `stored` is the user's too."""
    if isinstance(given, dict) and isinstance(today, dict) and (isinstance(earlier, dict) or earlier is _ABSENT):
        trees = [tree if isinstance(tree, dict) else {} for tree in (given, today, earlier, stored)]
        own_type, _, earlier_type, stored_type = (tree.get('type') for tree in trees)
        if own_type == stored_type != earlier_type:  # the user's module, to which the recipe's keys do not belong
            trees[2] = trees[3]
        merged = {key: _merged(*(tree.get(key, _ABSENT) for tree in trees)) for key in trees[2] | given}
        merged = {key: value for key, value in merged.items() if value is not _ABSENT}
        return merged or (_ABSENT if earlier is _ABSENT else {})
    if not differing_keys(given, today):
        return earlier if given is _ABSENT or differing_keys(given, stored) else given
    if all(_are_steps(tree, like=given) for tree in (given, today, earlier)):
        stored_steps = stored if _are_steps(stored, like=given) else [_ABSENT] * len(given)
        return list(map(_merged, given, today, earlier, stored_steps))
    return given


def _are_steps(tree: Any, like: Any) -> bool:
    """Whether it is a list of sections, such as a pipeline, and as long as `like`."""
    return isinstance(tree, list) and all(isinstance(step, dict) for step in tree) and len(tree) == len(like)
