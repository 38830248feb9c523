"""The callbacks that a config names."""

from dist_engine.train.callbacks import Callback
from dist_engine.train.config.loading import Settings
from dist_engine.train.config.references import resolve
from dist_engine.train.config.validation import keyword_parameters


def configured_callbacks(settings: Settings) -> list[Callback]:
    config = settings.config
    document = settings.document
    callbacks = []
    for index, reference in enumerate(config.callbacks):
        key = ("callbacks", index)
        make = resolve(reference, document, key)
        needed = [name for name, each in keyword_parameters(make)[0].items() if each.default is each.empty]
        if needed or not isinstance(callback := make(), Callback):
            raise document.error(key, "this must take no arguments and give a de.Callback, as a subclass of it does")
        callbacks.append(callback)
    return callbacks
