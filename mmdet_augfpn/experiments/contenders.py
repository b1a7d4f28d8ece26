"""Makes the sides of a comparison differ only in what is being compared."""

from mmengine import Config

from ..config import load_config, swap_in_augfpn
from ..config.accelerate import FASTER, PLAIN_FPNS, accelerate
from ..config.finding import import_plugin
from ..config.swap_report import Report
from ..config.walking import detector_of, sections, type_of


def with_its_swap(name: str, cfg: Config) -> dict[str, Config]:
    if not any(type_of(section) in PLAIN_FPNS for _, section in sections(cfg.model)):
        raise ValueError(f'{name} has no FPN to swap. Name a second config to compare it with.')
    return {name: cfg, f'{name} + AugFPN': swap_in_augfpn(cfg)}


def like_against_like(configs: dict[str, Config]) -> tuple[dict[str, Config], list[str]]:
    """If one side has the faster modules, all get them. Returns the configs, and a note on each change.

    Raises:
        ValueError: Only some sides start from a trained detector.
    """
    ahead = [name for name, cfg in configs.items() if _start_of(cfg)]
    if 0 < len(ahead) < len(configs):
        raise ValueError(
            f'Only {", ".join(ahead)} starts from a trained model (load_from), which would decide the comparison. '
            'Give every config a load_from, or none: --cfg-options load_from=None. Or pass --as-is.'
        )
    configs, notes = {name: load_config(cfg) for name, cfg in configs.items()}, []
    if any(type_of(section) in FASTER.values() for cfg in configs.values() for _, section in sections(cfg.model)):
        for name, cfg in configs.items():
            report = Report()
            accelerate(detector_of(cfg.model), report)
            if report.applied:
                import_plugin(cfg)
                notes.append(f'{name} was given the faster modules too.')
    return configs, notes


def _start_of(cfg: Config) -> object:
    whole_model = [step.get('checkpoint') for _, step in sections(cfg.model.get('init_cfg'))]
    return cfg.get('load_from') or any(whole_model)
