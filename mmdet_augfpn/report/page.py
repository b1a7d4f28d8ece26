"""report.html: one file that needs no other, and no network."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from ..files import write_whole
from ..scoring import Evaluation, Scores
from ..scoring.mistakes import MIN_IOU, THRESHOLDS
from . import charts
from .confusion import confusion_matrix
from .examples import Reader, worst_images
from .figures import class_rows, figure_texts, points


def write_report(
    path: Path, title: str, about: str, scores: Scores | None, read: Reader, history: charts.History | None = None
) -> None:
    """
    Args:
        about: A sentence on what was scored.
        scores: None for a run without validation.
        read: Gives an image as the model saw it, as `image_reader` does.
    """
    page = _template().render(
        title=title,
        about=about,
        figures=figure_texts(scores) if scores else {},
        training=charts.training_charts(history) if history else [],
        details=_details(scores.evaluations, read) if scores and scores.evaluations else None,
    )
    write_whole(path, page.encode(errors='replace'))  # a file's name need not be Unicode


def _details(evaluations: list[Evaluation], read: Reader) -> dict:
    first, mistakes = evaluations[0], evaluations[0].mistakes
    place = THRESHOLDS.searchsorted(mistakes.min_score or 0)
    shares = dict(F1=mistakes.f1, Precision=mistakes.precision, Recall=mistakes.recall)
    return dict(
        shapes='masks' if first.kind == 'segm' else 'boxes',
        images=len(first.files),
        objects=len(mistakes.objects),
        min_score=mistakes.min_score,
        shares={name: 100 * values[place] for name, values in shares.items()},
        rows=class_rows(evaluations),
        charts=charts.threshold_charts(first),
        matrix=confusion_matrix(first),
        examples=worst_images(first, read),
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=points, thousands='{:,}'.format)
    environment.globals.update(WIDTH=charts.WIDTH, HEIGHT=charts.HEIGHT, MIN_IOU=MIN_IOU)
    return environment.get_template('page.html')
