"""The records that a reader of any format fills. They have COCO's fields."""

from msgspec import Raw, Struct, field

Id = int | str
NOTHING = Raw(b'null')


class Image(Struct, gc=False, omit_defaults=True):
    id: Id
    file_name: str = ''
    width: float = 0  # 0 where the labels do not say
    height: float = 0
    source_id: Id | None = None  # in the canonical form, the id that the user's file gave

    @property
    def title(self) -> str:
        """As the subject of a message."""
        return self.file_name if self.id == self.file_name else f'image {self.id}, {self.file_name},'


class Annotation(Struct, gc=False, omit_defaults=True):
    image_id: Id
    category_id: Id
    id: Id | None = None
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: bool | int | None = None
    ignore: bool | int | None = 0
    segmentation: Raw = NOTHING  # left as JSON text: polygons are most of a file, and are mostly only copied
    attributes: Raw = NOTHING  # CVAT's


class Category(Struct, omit_defaults=True):
    id: Id
    name: str | int
    supercategory: object = None
    source_id: Id | None = None
    is_scored: bool = True  # if not, its objects were left out, so a detection of it is no mistake


class Coco(Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] = field(default_factory=list)


def id_key(id: Id) -> Id:
    """1 and '1' are one id."""
    return int(id) if isinstance(id, str) and id.strip().isdecimal() else id
