"""Scores for the terminal."""

from rich.cells import cell_len

from ..pictures.names import one_line
from ..scoring import Scores
from .figures import class_rows, figure_texts, points

MOST_CLASSES = 30


def figures_line(scores: Scores, brief: bool = False) -> str:
    return '  '.join(f'{one_line(name)} {text}' for name, text in figure_texts(scores, brief).items())


def summary(scores: Scores) -> str:
    """The main figures, each class's, and the threshold of best F1."""
    lines = [figures_line(scores._replace(evaluations=[one])) for one in scores.evaluations] or [figures_line(scores)]
    if scores.evaluations:
        lines += ['', *_class_table(scores), '']
        if not len(scores.evaluations[0].objects.labels):
            lines.append('These images have no labelled objects, so there is nothing to score.')
        elif (min_score := scores.min_score) is None:
            lines.append('No object was found, at any score.')
        else:
            lines.append(
                f'F1 is best, {100 * scores.evaluations[0].mistakes.f1.max():.1f}, from score {min_score:g} up.'
            )
    return '\n'.join(lines)


def _class_table(scores: Scores) -> list[str]:
    every = shown = class_rows(scores.evaluations)
    if not every:
        return []
    if len(every) > MOST_CLASSES:
        shown = sorted((row for row in every if row.objects), key=lambda row: [*row.aps.values()])[:MOST_CLASSES]
    table = [['Class', 'Objects', *every[0].aps]]
    table += [[one_line(row.name), f'{row.objects:,}', *map(points, row.aps.values())] for row in shown]
    name_width, *widths = (max(map(cell_len, column)) for column in zip(*table))
    lines = [
        '  '.join(['', name + ' ' * (name_width - cell_len(name)), *map(str.rjust, cells, widths)])
        for name, *cells in table
    ]
    if len(shown) < len(every):
        lines.append(f'  These are the weakest {len(shown)} of {len(every):,} classes. The report has all.')
    return lines
