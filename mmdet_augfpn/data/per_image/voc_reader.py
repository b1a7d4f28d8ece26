"""Pascal VOC: an XML file an image."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import msgspec

from ..records import Annotation
from ..text_files import read_bytes
from .reader import ImageLabels, Reader, boxed, outlined


class VocReader(Reader):
    title, suffix, marker = 'Pascal VOC', '.xml', re.compile(rb'<annotation[\s>]')

    def read(self, label: Path, image: Path) -> ImageLabels:
        tree = _parse(label)
        objects = []
        for number, element in enumerate(tree.findall('object'), 1):  # not those inside one, nor its <part>s
            try:
                objects.append(_object(element, f'{label.name}, object {number}'))
            except ValueError as error:
                raise ValueError(f'{label}: object {number} {error}.') from None
        if not objects and tree.find('.//bndbox') is not None:
            raise ValueError(f'{label} has a <bndbox>, but no <object> directly inside <annotation>.')
        try:
            width, height = (_number(tree.find(f'size/{side}'), default='0') for side in ('width', 'height'))
        except ValueError as error:
            raise ValueError(f'{label} {error}.') from None
        return ImageLabels(objects, width, height)

    @staticmethod
    def image_name(label: Path) -> str:
        return _parse(label).findtext('filename', '')


def _object(element: Element, place: str) -> Annotation:
    if not (name := element.findtext('name', '').strip()):
        raise ValueError('has no <name>')
    box, outline = element.find('bndbox'), element.find('polygon')
    points = [] if outline is None else [_number(one) for one in outline.iter() if re.fullmatch(r'[xy]\d*', one.tag)]
    if len(points) >= 6 and len(points) % 2 == 0:
        annotation = outlined(name, place, [points])
        if box is not None:
            annotation.bbox = boxed(name, place, *_edges(box)).bbox
    elif box is not None:
        annotation = boxed(name, place, *_edges(box))
    else:
        raise ValueError('has no <bndbox>')
    annotation.ignore = element.findtext('difficult', '').strip().lower() in ('1', '1.0', 'true')
    if (attributes := element.find('attributes')) is not None:  # CVAT's, which may rotate the box
        values = {one.findtext('name', ''): one.findtext('value') for one in attributes}
        annotation.attributes = msgspec.Raw(msgspec.json.encode(values))
    return annotation


def _edges(box: Element) -> tuple[float, float, float, float]:
    """VOC's corners are the first and the last pixel, counted from 1. Some tools write a 0 all the same."""
    corners = [box.find(tag) for tag in ('xmin', 'xmax', 'ymin', 'ymax')]
    if None in corners:
        raise ValueError('lacks one of <xmin>, <ymin>, <xmax> and <ymax>')
    (left, right), (top, bottom) = sorted(map(_number, corners[:2])), sorted(map(_number, corners[2:]))
    is_stray_click, is_in_fractions = (left, top) == (right, bottom), max(right, bottom) <= 1
    if is_stray_click or is_in_fractions:  # left for the checks to see
        return left, top, right, bottom
    return max(left - 1, min(left, 0)), max(top - 1, min(top, 0)), right, bottom


def _number(element: Element | None, default: str = '') -> float:
    if element is None:
        return float(default)
    text = (element.text or '').strip() or default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f'has {text!r:.40} in <{element.tag}>, which is not a number')
    return value


def _parse(path: Path) -> Element:
    """Without entities: a few of them can expand to gigabytes, or name other files."""

    def refuse_entity(*declaration: object) -> None:
        raise ValueError('it declares an entity')

    content, builder, parser = read_bytes(path), TreeBuilder(), expat.ParserCreate()
    parser.buffer_text, parser.EntityDeclHandler = True, refuse_entity
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise ValueError(f'{path} is not a Pascal VOC file in UTF-8: {error}.') from None
    if (tree := builder.close()).tag != 'annotation':
        raise ValueError(f'{path} is not a Pascal VOC file: it starts with <{tree.tag:.40}>, not <annotation>.')
    return tree
