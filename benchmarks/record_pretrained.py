"""Records what Transformers and PyTorch compute from published weights, for tests/pretrained.

Run it in an environment that has torch, transformers and safetensors: python benchmarks/record_pretrained.py
It writes tiny random checkpoints in the published layouts with their outputs, and the outputs of the real models.
"""

import json
import sys
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch
import transformers
from torch.nn import functional

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from pretrained import cases  # noqa: E402


def language_model(source, rate, vocabulary):
    model = transformers.GPT2LMHeadModel.from_pretrained(source, dtype=torch.float32).eval()
    tokens = torch.tensor(cases.tokens(vocabulary))
    with torch.no_grad():
        found = {"logits": model(tokens).logits[..., cases.columns(vocabulary)]}
        found["greedy"] = model.generate(tokens[:1, :4], do_sample=False, max_new_tokens=8, pad_token_id=0)
    found["losses"] = sgd_losses(model.parameters(), rate, lambda: model(tokens, labels=tokens).loss)
    return found


def sgd_losses(parameters, rate, loss_of):
    optimizer, losses = torch.optim.SGD(parameters, rate), []
    for _ in range(cases.STEPS):
        losses.append(loss_of())
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    return torch.stack(losses).detach()


def resnet(state, x, training=False):
    def unit(x, convolution, norm, stride=1):
        weight = state[f"{convolution}.weight"]
        x = functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        parts = [state[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return functional.batch_norm(x, *parts, training=training)

    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    blocks = {tuple(map(int, name.removeprefix("layer").split(".")[:2])) for name in state if name.startswith("layer")}
    for stage, number in sorted(blocks):
        name, stride = f"layer{stage}.{number}", 2 if stage > 1 and number == 0 else 1
        strides = [1, stride, 1] if f"{name}.conv3.weight" in state else [stride, 1]
        branch = x
        for index, step in enumerate(strides, 1):
            branch = unit(branch.relu(), f"{name}.conv{index}", f"{name}.bn{index}", step)
        if f"{name}.downsample.0.weight" in state:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = (x + branch).relu()
    return functional.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])


def image_model(file, side):
    state = {name: tensor.float() for name, tensor in safetensors.torch.load_file(file).items()}
    images = torch.tensor(cases.images(side))
    found = {"logits": resnet(state, images), "training_logits": resnet(state, images, training=True)}
    return found | {"running_mean": state["bn1.running_mean"]}


def write_tiny_gpt(folder, dtype, **saving):
    sizes = {"vocab_size": 260, "n_positions": 16, "n_embd": 8, "n_head": 2, "n_layer": 2}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=None, eos_token_id=None))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    model.to(dtype).save_pretrained(folder, **saving)
    (folder / "generation_config.json").unlink()


def write_tiny_resnet(folder, architecture, sizes, expansion, dtype):
    state = {}

    def unit(convolution, norm, inputs, outputs, size):
        state[f"{convolution}.weight"] = torch.randn(outputs, inputs, size, size) * (2 / inputs) ** 0.5 / size
        state.update({f"{norm}.{part}": torch.rand(outputs) + 0.5 for part in ("weight", "running_var")})
        state.update({f"{norm}.{part}": torch.randn(outputs) / 4 for part in ("bias", "running_mean")})

    unit("conv1", "bn1", 3, inputs := 3, 7)
    for name, width in {"layer1.0": 3, "layer2.0": 4, "layer2.1": 4, "layer3.0": 4, "layer4.0": 5}.items():
        widths = [inputs, *[width] * (len(sizes) - 1), width * expansion]
        for index, size in enumerate(sizes, 1):
            unit(f"{name}.conv{index}", f"{name}.bn{index}", widths[index - 1], widths[index], size)
        if name.endswith("0") and (name != "layer1.0" or expansion > 1):
            unit(f"{name}.downsample.0", f"{name}.downsample.1", inputs, widths[-1], 1)
        inputs = widths[-1]
    state |= {"fc.weight": torch.randn(6, inputs) / 4, "fc.bias": torch.randn(6)}
    state = {name: tensor.to(dtype) for name, tensor in state.items()} | {"bn1.num_batches_tracked": torch.tensor(9)}
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(state, folder / "model.safetensors")
    inputs = {"input_size": [3, 64, 64], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.25, 0.3]}
    (folder / "config.json").write_text(json.dumps({"architecture": architecture, "pretrained_cfg": inputs}) + "\n")


def main():
    torch.manual_seed(0)
    write_tiny_gpt(cases.TINY / "gpt", torch.float32)
    write_tiny_gpt(cases.TINY / "gpt_bfloat16_shards", torch.bfloat16, max_shard_size="5KB")
    write_tiny_resnet(cases.TINY / "resnet", "resnet18", (3, 3), 1, torch.float32)
    write_tiny_resnet(cases.TINY / "resnet_float16_bottleneck", "resnet50", (1, 3, 1), 4, torch.float16)
    found = {name: language_model(*case) for name, case in cases.LANGUAGE_MODELS.items()}
    for name, (source, side) in cases.IMAGE_MODELS.items():
        tiny = isinstance(source, Path)
        file = source / "model.safetensors" if tiny else huggingface_hub.hf_hub_download(source, "model.safetensors")
        found[name] = image_model(file, side)
    tensors = {f"{name}/{key}": value.contiguous() for name, values in found.items() for key, value in values.items()}
    versions = {"torch": str(torch.__version__), "transformers": transformers.__version__}
    safetensors.torch.save_file(tensors, cases.RECORDED, versions)


if __name__ == "__main__":
    main()
