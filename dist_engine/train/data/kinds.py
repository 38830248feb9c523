"""The built-in kinds of data, by their name in a config."""

from dist_engine.train.data.arrays import Arrays
from dist_engine.train.data.digits import Digits
from dist_engine.train.data.fashion_mnist import FashionMnist
from dist_engine.train.data.images.source import Images
from dist_engine.train.data.sentences import Sentences
from dist_engine.train.data.splits import Source
from dist_engine.train.data.table.source import Table
from dist_engine.train.data.text.source import Text

SOURCES: dict[str, type[Source]] = {
    "arrays": Arrays,
    "table": Table,
    "images": Images,
    "digits": Digits,
    "fashion_mnist": FashionMnist,
    "text": Text,
    "sentences": Sentences,
}
