"""A made-up series, for a config that names no file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HOURS = 24 * 7 * 26
GENERATED = "the data is generated, and measures nothing: an hourly 'load' that follows the time and a 'temperature'"


@contextmanager
def generated_file() -> Iterator[Path]:
    noise = np.random.RandomState(0).standard_normal((3, HOURS))  # Unlike a Generator's, its stream never changes.
    hours = np.arange(HOURS)
    times = np.datetime64("2024-01-01T00:00") + 60 * hours
    weather, drift = (np.convolve(each, 0.98 ** np.arange(200))[:HOURS] for each in noise[:2])
    daylight = -np.cos(2 * np.pi * (hours - 3) / 24)
    temperature = 10 + 4 * daylight + 0.6 * weather
    is_at_work = np.is_busday(times.astype("datetime64[D]")) & (abs(hours % 24 - 13) < 5)
    heating = np.convolve(np.maximum(15 - temperature, 0), np.ones(12) / 12)[:HOURS]
    load = 100 + 12 * daylight + 20 * is_at_work + 3 * heating + 0.4 * drift + 3 * noise[2]
    rows = (f"{time},{each:.1f},{degrees:.1f}\n" for time, each, degrees in zip(times, load, temperature, strict=True))
    with TemporaryDirectory(prefix="dist-engine-") as folder:
        path = Path(folder, "generated.csv")
        path.write_text("timestamp,load,temperature\n" + "".join(rows))
        yield path
