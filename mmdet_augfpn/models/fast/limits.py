"""How a faster module says which settings of its stock parent it cannot honour."""


class UnsupportedSetting(ValueError):
    """Raised by a constructor. `swap_in_augfpn` keeps the stock module when it sees one."""


def refuse(module: object, **settings: object) -> None:
    """Raises for the first of `settings` that is true."""
    for name, present in settings.items():
        if present:
            kind = type(module)
            raise UnsupportedSetting(f'{kind.__name__} cannot honour this {name}; use {kind.__bases__[-1].__name__}.')
