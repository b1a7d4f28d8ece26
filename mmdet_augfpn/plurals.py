"""Counts in messages."""


def counted(count: int, noun: str) -> str:
    """'1 class', '2 classes'. For regular nouns."""
    if count == 1:
        return f'1 {noun}'
    return f'{count} {noun}es' if noun.endswith(('s', 'x')) else f'{count} {noun}s'
