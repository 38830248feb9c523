"""What a config may say beside `model.pretrained`."""

from dist_engine.models.gpt_layout import GPTLayout
from dist_engine.models.published import Layout
from dist_engine.models.resnet_layout import ResNetLayout
from dist_engine.train.config.document import Document
from dist_engine.train.config.schema import ModelSection

KEY = ("model", "pretrained")
LAYOUTS: dict[str, type[Layout]] = {"gpt": GPTLayout, "resnet": ResNetLayout}
CHANGEABLE = {"gpt": ("context", "dropout"), "resnet": ("outputs", "mean", "std")}


def checked_pretrained(section: ModelSection, built_in: bool, document: Document) -> str:
    """A folder's absolute path, or a name on Hugging Face."""
    name = section.pretrained or ""
    if built_in and section.type not in LAYOUTS:
        raise document.error(KEY, f"there are pretrained weights for gpt and resnet, not for {section.type}")
    for key in section.arguments if built_in else ():
        if key not in CHANGEABLE[section.type]:
            allowed = ", ".join(CHANGEABLE[section.type])
            raise document.error(("model", key), f"the pretrained weights decide this. You may set {allowed}.")
    path = document.path(KEY, name)
    if not path.exists() and name.startswith((".", "/", "~")):
        raise document.error(KEY, f"there is no folder {path}")
    return str(path) if path.exists() else name
