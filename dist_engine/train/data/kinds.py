"""The built-in kinds of data, by their name in a config."""

from dist_engine.train.config.document import Document
from dist_engine.train.config.schema import TypedSection
from dist_engine.train.config.validation import validated
from dist_engine.train.data.arrays import Arrays
from dist_engine.train.data.digits import Digits
from dist_engine.train.data.fashion_mnist import FashionMnist
from dist_engine.train.data.images.source import Images
from dist_engine.train.data.own import OwnData
from dist_engine.train.data.sentences.source import Sentences
from dist_engine.train.data.series.source import Series
from dist_engine.train.data.source import Source
from dist_engine.train.data.table.source import Table
from dist_engine.train.data.text.source import Text

SOURCES: dict[str, type[Source]] = {
    "arrays": Arrays,
    "table": Table,
    "series": Series,
    "images": Images,
    "digits": Digits,
    "fashion_mnist": FashionMnist,
    "text": Text,
    "sentences": Sentences,
}


def source_of(section: TypedSection, document: Document) -> Source:
    """The record for a config's `data` section, with its keys checked."""
    if section.type not in SOURCES:
        return OwnData(function=section.type, given=section.arguments)
    return validated(SOURCES[section.type], section.arguments, document, ("data",))
