"""What to write in place of PyTorch's and PaddlePaddle's spellings. `spellings` puts this advice into errors.

A key may list several names. Each piece of advice completes the sentence "Write ...".
"""

OPTIMIZER_CALL = "the rate first and the parameters by name, as in Adam(1e-3, parameters=model.parameters())"
SCHEDULE_CALL = "a number as the schedule's rate, and the schedule as the optimizer's: SGD(StepDecay(0.1, 10), ...)"
MASK = "a boolean mask that is True where attention is allowed and broadcasts to [batch, heads, queries, keys]"

# Names that a module or a class lacks.
MISSING = {
    "dist_engine": {
        "as_tensor from_numpy FloatTensor LongTensor": "to_tensor(data, dtype), which copies",
        "concatenate": "concat(tensors, axis)",
        "relu log_softmax": "nn.functional.{name}(x)",
        "float double half long int": "float32, float64, float16, int64 or int32",
        "manual_seed Generator": "seed(n)",
        "inference_mode": "no_grad()",
        "cuda backends": 'set_device("gpu") once, or x.to("gpu"); a device is "cpu" or "gpu"',
        "optim": "dist_engine.optimizer, and dist_engine.optimizer.lr for schedules",
        "utils": "dist_engine.io for utils.data, and autograd.recompute for utils.checkpoint",
        "compile": "the model as it is",
        "autocast": "`with de.amp.auto_cast():`",
        "onnx export": "program.record(model, inputs)",
    },
    "dist_engine.nn": {
        "Module": "nn.Layer",
        "ModuleList": "nn.LayerList",
        "ModuleDict": "nn.LayerDict",
        "ConvTranspose1d ConvTranspose2d ConvTranspose3d": "nn.Conv1DTranspose, Conv2DTranspose or Conv3DTranspose",
        "MultiheadAttention": f"nn.MultiHeadAttention, which takes [batch, time, features] and {MASK}",
        "HuberLoss": "nn.SmoothL1Loss",
        "init": "nn.initializer, as in nn.initializer.Normal(0.0, 0.02)(layer.weight)",
        "parallel DataParallel": "de.DataParallel(model)",
    },
    "dist_engine.nn.functional": {
        "conv_transpose1d conv_transpose2d conv_transpose3d": "conv1d_transpose, conv2d_transpose or conv3d_transpose",
        "huber_loss": "smooth_l1_loss",
    },
    "dist_engine.optimizer": {"lr_scheduler": f"optimizer.lr, with {SCHEDULE_CALL}"},
    "dist_engine.optimizer.lr": {
        "StepLR": "StepDecay",
        "MultiStepLR": "MultiStepDecay",
        "ExponentialLR": "ExponentialDecay",
        "PolynomialLR": "PolynomialDecay",
        "CosineAnnealingLR": "CosineAnnealingDecay",
        "LambdaLR": "LambdaDecay",
        "ReduceLROnPlateau": "ReduceOnPlateau",
    },
    "dist_engine.io": {
        "DistributedSampler": "DataLoader(data, batch_sampler=DistributedBatchSampler(data, size))",
    },
    "dist_engine.autograd": {
        "Function": "autograd.PyLayer",
        "Variable": "to_tensor(data, stop_gradient=False)",
        "set_detect_anomaly": "`with autograd.detect_anomaly():`",
    },
    "dist_engine.jit": {"save load": "program.record(model, inputs).save(path), and program.load(path)"},
    "dist_engine.distributed": {"init_process_group": "init_parallel_env()"},
    "VarBase": {
        "reshape_as": "x.view_as(y)",
        "type": "x.astype(dtype)",
        "nelement": "x.size",
        "device is_cuda": "x.place",
        "clamp_min clamp_max": "x.clip(min, max)",
        "relu log_softmax": "nn.functional.{name}(x)",
        "new_tensor": "de.to_tensor(data, x.dtype)",
        "detach_": "the form without the underscore, and assign its result",
        "values indices": "x.max(axis) or x.sort(axis) for values, and x.argmax(axis) or x.argsort(axis) for indices",
        "retain_grad": "x.retain_grads()",
        "grad_fn": "x.is_leaf",
    },
    "Layer": {
        "modules": "sublayers(include_self=True)",
        "named_modules": "named_sublayers(include_self=True)",
        "add_module": "add_sublayer(name, layer)",
        "register_parameter": "add_parameter(name, self.create_parameter(shape))",
        "register_forward_hook": "register_forward_post_hook(hook)",
        "load_state_dict": "set_state_dict(state)",
        "zero_grad": "clear_gradients()",
        "requires_grad_": "`for p in layer.parameters(): p.requires_grad_(False)`",
        "cpu cuda": 'to("{name}")',
        "float double": 'astype("float32") or astype("float64")',
    },
    "DataParallel": {"module": "the wrapper itself, whose state_dict has the wrapped layer's keys"},
    "Optimizer": {
        "zero_grad": "clear_grad()",
        "load_state_dict": "set_state_dict(state)",
        "add_param_group": "a second optimizer for those parameters",
    },
    "LRScheduler": {"get_last_lr": "schedule(), which gives one number", "load_state_dict": "set_state_dict(state)"},
    "PyLayerContext": {"saved_tensors": "ctx.saved_tensor()"},
}

# Attributes that would have no effect, so that assignment is refused too.
WITHOUT_EFFECT = {
    "VarBase": {
        "require_grad required_grad requires_gradient stop_grad stop_gradients": "x.stop_gradient or x.requires_grad",
    },
    "Layer": {"requires_grad stop_gradient trainable": "`for p in layer.parameters(): p.{name} = ...`"},
    "BatchNormBase": {"running_mean": "layer._mean.set_value(t)", "running_var": "layer._variance.set_value(t)"},
    "Embedding": {"max_norm": "weight.set_value(...) with the rows scaled, after each step"},
    "Optimizer": {
        "lr learning_rate param_groups _param_groups defaults": "get_lr() and set_lr(rate)",
        "weight_decay _weight_decay regularization momentum _momentum betas beta1 _beta1 beta2 _beta2 eps epsilon "
        "_epsilon rho grad_clip _grad_clip _parameter_list": (
            "a new optimizer with that setting, and give it this one's state_dict()"
        ),
    },
    "LRScheduler": {"lr": "schedule() for the present rate, and schedule.base_lr to change it"},
}

# Keywords that a call lacks. The advice holds for the calls that have the parameter named before it.
KEYWORDS = {
    "dim": ("axis", "axis="),
    "requires_grad": ("dtype", ".requires_grad_() after the call"),
    "device": ("dtype", '.to(device) after the call, or set_device("gpu") once'),
    "non_blocking": ("blocking", "the call without non_blocking"),
    "map_location weights_only": ("path", "load(path) alone"),
    "strict": ("state_dict", "set_state_dict(state), which returns the missing and the unexpected keys"),
    "bias": ("bias_attr", "bias_attr=False for no bias"),
    "track_running_stats": ("use_global_stats", "use_global_stats=False to normalise by each batch alone"),
    "affine elementwise_affine": ("weight_attr", "weight_attr=False, bias_attr=False for no parameters"),
    "eps": ("epsilon", "epsilon="),
    "count_include_pad": ("exclusive", "exclusive=, which means the opposite"),
    "batch_first": ("self", "the call without batch_first, and put the batch first"),
    "inplace pin_memory": ("self", "the call without {name}"),
    "bidirectional": ("direction", 'direction="bidirect"'),
    "norm_first": ("normalize_before", "normalize_before="),
    "key_padding_mask": ("attn_mask", f"attn_mask=, {MASK}"),
    "mask src_key_padding_mask": ("src_mask", f"src_mask=, {MASK}"),
    "sampler": ("batch_sampler", "batch_sampler=DistributedBatchSampler(data, size), or shuffle=True"),
    "lr": ("learning_rate", "learning_rate="),
    "params": ("parameters", "parameters="),
    "betas": ("beta1", "beta1= and beta2="),
    "alpha": ("rho", "rho="),
    "momentum nesterov": ("parameters", "Momentum(rate, momentum, parameters, use_nesterov)"),
    "set_to_none": ("set_to_zero", "the call without set_to_none"),
    "device_ids": ("layers", "DataParallel(model)"),
}

# Calls that would mean something else even with the right keywords.
OTHER_MEANING = {
    "max",
    "min",
    "sort",
    "split",
    "gather",
    "scatter",
    "scatter_",
    "median",
    "add_",
    "subtract_",
    "Optimizer",
}

# Calls that take their arguments otherwise. The advice is added to errors of that kind from the function or class.
CALLS: dict[type[Exception], dict[str, str]] = {
    TypeError: {
        "tile": "the sizes as a list: x.{name}([4, 1])",
        "randint": "randint(low, high, shape)",
        "flip squeeze": "several axes as a list",
        "sum": "keepdim= by name",
        "max": "x.max(axis) for values, x.argmax(axis) for indices, and maximum(x, y) for two tensors",
        "min": "x.min(axis) for values, x.argmin(axis) for indices, and minimum(x, y) for two tensors",
        "sort": "x.sort(axis) for values, and x.argsort(axis) for indices",
        "split": "the number of parts, or a list of their sizes",
        "gather": "x.take_along_axis(index, axis) for PyTorch's gather",
        "scatter scatter_": "x.put_along_axis(index, values, axis) for PyTorch's scatter",
        "median": "x.median(axis) for the middle value, or x.median(axis, mode='min') for PyTorch's pair",
        "where": "de.where(condition, x, y)",
        "add_ subtract_": "x.{name}(alpha * y)",
        "dropout": "training= by name",
        "Linear": "bias_attr=False for no bias",
        "DataLoader": "each option by name, as in DataLoader(data, batch_size=32, shuffle=True)",
        "TensorDataset": "the tensors as a list: TensorDataset([x, y])",
        "Sequential": "each layer, or (name, layer) pair, as an argument: Sequential(*layers)",
        "TransformerEncoderLayer": "dim_feedforward too, which has no default",
        "Optimizer": OPTIMIZER_CALL,
        "LRScheduler": SCHEDULE_CALL,
    },
    ValueError: {
        "split": "the number of parts, or a list of their sizes",
        "chunk": "x.split(sizes, axis) for parts that are not equal",
    },
}
