"""A model's inputs, made from its ONNX metadata as docs/export.md says. Nothing here may use dist-engine."""

import itertools
import math
import re
import unicodedata
import zlib
from datetime import UTC, datetime

import numpy as np
from PIL import Image, ImageOps


def fold(text):
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def category_key(cell, inputs):
    if cell.casefold() in inputs["missing_categories"]:
        return ""
    if inputs["spelling"] == "exact":
        return unicodedata.normalize("NFC", cell)
    key = re.sub(r"(\w)\.$", r"\1", fold(cell))
    key = re.sub(r"^(-?\d{1,18})[.,]0{0,2}$", r"\1", key)
    if re.fullmatch(r"-?\d{1,9}\.(0{4,}|\d+e\+\d\d)", key) and float(key).is_integer():
        return str(int(float(key)))
    return key


def days_of(cell, column, inputs):
    if column["numbering"] == "excel":
        return float(cell) - 25569
    moment = datetime.fromisoformat(cell)
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromisoformat(inputs["date_origin"])
    return since.total_seconds() / 86400


def cell_inputs(cell, column, metadata):
    inputs = metadata["inputs"]
    if column["kind"] == "category":
        key = category_key(cell, inputs)
        if key and key not in column["categories"] and metadata["revision"] >= 2:
            key = [key, *(each for each in column["categories"] if each.isdigit() and each.lstrip("0") == key)][-1]
        return [key == each for each in column["categories"]]
    if cell.casefold() in inputs["missing_values"]:
        return [0] * (1 + 2 * len(column["periods"])) + [1] * column["has_missing"]
    if column["kind"] == "date":
        value = days_of(cell, column, inputs)
    else:
        value = int(cell) - column["origin"] if column["origin"] else float(cell.replace(column["unit"], ""))
    angles = [2 * math.pi * value / period for period in column["periods"]]
    waves = [*map(math.sin, angles), *map(math.cos, angles)]
    return [(value - column["mean"]) / column["scale"], *waves] + [0] * column["has_missing"]


def table_inputs(rows, metadata):
    batch = []
    for row in rows:
        batch.append([])
        for column in metadata["inputs"]["columns"]:
            assert len(batch[-1]) == column["start"]
            batch[-1] += cell_inputs(row[column["name"]].strip(), column, metadata)
            assert len(batch[-1]) == column["start"] + column["width"]
    return {"input_0": np.array(batch, np.float32)}


def tokens_of(text, inputs):
    if inputs["splitting"] == "words":
        return re.findall(r"\w+", fold(text))
    category = unicodedata.category
    text = fold("".join(c for c in text if c == "\u200b" or not (category(c) == "Cf" or "\ufe00" <= c <= "\ufe0f")))

    def is_mark(c):
        return category(c)[0] == "M"

    def is_unspaced(c):
        return category(c)[0] in "LN" and any(first <= ord(c) <= last for first, last in inputs["unspaced"])

    def is_in_word(c):
        return c == "_" or is_mark(c) or (category(c)[0] in "LN" and not is_unspaced(c))

    def run(rest, belongs):
        return rest[0] + "".join(itertools.takewhile(belongs, rest[1:]))

    tokens, rest = [], text
    while rest:
        first, token, pair = rest[0], "", []
        if is_unspaced(first):
            token = run(rest, is_mark)
            if (after := rest[len(token) :]) and is_unspaced(after[0]):
                pair = [token + run(after, is_mark)]
        elif is_in_word(first) and not is_mark(first):
            token = run(rest, is_in_word)
        elif match := re.match(r"[!?#%$+<=>^~|]+|[\U0001f1e6-\U0001f1ff]{2}|[:;]-?[()]", rest):
            token = match[0]
        elif is_mark(first) or (not first.isascii() and category(first).startswith(("S", "Cn", "Co"))):
            token = run(rest, is_mark)
        tokens += [token, *pair] if token else []
        rest = rest[max(len(token), 1) :]
    return tokens or text.split()


def sentence_inputs(texts, metadata):
    inputs = metadata["inputs"]
    ids = [[zlib.crc32(token.encode()) % inputs["vocabulary"] for token in tokens_of(text, inputs)] for text in texts]
    values = np.array([*itertools.chain(*ids)], np.int64)
    return {"input_0.values": values, "input_0.offsets": np.cumsum([0, *map(len, ids)])}


def pixels_of(path, inputs):
    tones = inputs.get("tones", {"background": 255})
    (height, width), channels = inputs["resize"], len(inputs["mean"])
    with Image.open(path) as file:
        file.draft(None, (2 * max(height, width),) * 2)
        image = ImageOps.exif_transpose(file)
    if image.mode in ("I", "I;16", "F"):
        depth, usual = ("float", [0, 1]) if image.mode == "F" else ("integer", [0, 65535])
        black, white = tones["ranges"].get(depth, usual)
        values = 255 * (np.nan_to_num(np.array(image, float), nan=black) - black) / (white - black)
        planes = [Image.fromarray(np.float32(values.clip(0, 255) if tones["clip"] else values))] * channels
    else:
        ground = Image.new("RGBA", image.size, (tones["background"],) * 3)
        planes = Image.alpha_composite(ground, image.convert("RGBA")).convert("L" if channels == 1 else "RGB").split()
    pixels = np.array([ImageOps.fit(plane, (width, height), Image.Resampling.BICUBIC) for plane in planes])
    top, left = (math.ceil((side - kept) / 2) for side, kept in zip(inputs["resize"], inputs["crop"], strict=True))
    pixels = pixels[:, top : top + inputs["crop"][0], left : left + inputs["crop"][1]]
    return (pixels / 255 - np.reshape(inputs["mean"], (-1, 1, 1))) / np.reshape(inputs["deviation"], (-1, 1, 1))


def image_inputs(paths, metadata):
    return {"input_0": np.array([pixels_of(path, metadata["inputs"]) for path in paths], np.float32)}


def answers(output, metadata):
    if metadata["output"] == "quantities":
        return (output * metadata["target_scale"] + metadata["target_mean"])[:, 0].tolist()
    numbers = output.argmax(-1) if metadata["output"] == "class_logits" else (output[:, 0] > 0).astype(int)
    return [metadata["classes"][number] for number in numbers]
