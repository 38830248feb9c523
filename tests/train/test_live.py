"""A Trainer whose dict holds live objects, in one process."""

import functools
import random
import re
import threading
from pathlib import Path

import numpy as np
import pandas
import pytest

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.inference import export, prediction, scoring
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.config.loading import read_document
from dist_engine.train.config.references import resolve
from dist_engine.train.task.settings import Settings
from jobs import weights_of

X = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("int64")


class Net(de.nn.Layer):
    def __init__(self, outputs=2, width=4, activation=de.nn.ReLU):
        super().__init__()
        self.body = de.nn.Sequential(de.nn.Linear(3, width), activation(), de.nn.Dropout(0.2))
        self.head = de.nn.Linear(width, outputs)

    def forward(self, x):
        return self.head(self.body(x))


class Counter(de.Callback):
    def __init__(self, steps=0):
        self.steps = steps

    def after_step(self, run):
        self.steps += 1


class Rows(de.io.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index], Y[index]


def seeded_net(seed=1, **arguments):
    de.seed(seed)
    return Net(**arguments)


def per_sample(output, y, scale=1.0):
    return scale * de.nn.functional.cross_entropy(output, y, reduction="none")


def config(**changes):
    usual = {"model": Net, "data": {"train": (X, Y), "valid": (X[:9], Y[:9])}, "output": "run"}
    return usual | {"train": {"max_steps": 6, "batch_size": 16}} | changes


def assert_same_weights(model, run):
    for name, array in weights_of(run).items():
        np.testing.assert_array_equal(model.state_dict()[name].numpy(), array, err_msg=name)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_live_model_is_trained_in_place_from_its_present_weights():
    net = Net()
    net.body[0].weight.set_value(np.full((3, 4), 0.5, "float32"))
    head = net.head.weight.numpy().copy()
    given = config(model={"type": net, "freeze": ["body"]})
    trainer = de.Trainer(given)
    assert trainer.model is net and given["model"]["type"] is net
    assert trainer.fit()["valid"] == trainer.evaluate()
    assert (net.body[0].weight.numpy() == 0.5).all() and 0 < abs(net.head.weight.numpy() - head).max() < 0.01
    assert_same_weights(net, "run")


def test_a_model_that_has_been_used_trains_as_a_new_one_does():
    de.Trainer(config(model=seeded_net())).fit()
    used = seeded_net().eval()
    used(de.to_tensor(X)).sum().backward()
    de.Trainer(config(model=used, output="used")).fit()
    assert_same_weights(used, "run")


@pytest.mark.parametrize(
    "changes",
    [
        {"model": {"type": Net, "width": np.int64(4)}},
        {"model": lambda outputs: Net(outputs)},
        {"data": {"train": Rows(), "valid": (X, Y)}},
        {"data": {"train": (X, Y), "valid": None}},
        {"data": (X, Y)},
        {"data": {"type": lambda rows: {"train": (X[:rows], Y[:rows])}, "rows": 64}},
        {"loss": {"type": lambda output, y, scale: per_sample(output, y, scale / 2), "scale": 2}},
        {"loss": de.nn.CrossEntropyLoss(reduction="none")},
        {"loss": {"type": de.nn.CrossEntropyLoss, "reduction": "none"}},
    ],
)
def test_each_way_to_give_an_object_trains_alike(changes):
    de.Trainer(config(loss=per_sample)).fit()
    trainer = de.Trainer(config(loss=per_sample, output="other") | changes)
    trainer.fit()
    assert_same_weights(trainer.model, "run")


def test_a_size_in_a_partial_is_not_replaced_by_the_datas():
    assert de.Trainer(config(model=functools.partial(Net, outputs=5))).predict().shape == (9, 5)


def test_objects_of_one_name_stay_apart_and_none_is_copied():
    first, second = Counter(), Counter(10)
    metrics = [lambda outputs, y: 1, lambda outputs, y: 2, {"type": lambda outputs, y, k: k, "k": 3}]
    valid = de.Trainer(config(metrics=metrics, callbacks=[first, second, Counter])).fit()["valid"]
    assert [valid[name] for name in ("lambda", "lambda_2", "lambda_3")] == [1, 2, 3]
    assert (first.steps, second.steps) == (6, 16)


def test_data_of_any_size_and_the_keys_of_steps_are_taken_out():
    samples = [{"x": number} for number in range(200_000)]
    phase = {"step": {"type": per_sample, "scale": 2}, "optimizer": {"type": de.optimizer.SGD}, "parameters": ["a"]}
    schedule = de.optimizer.lr.StepDecay
    document = read_document({"data": {"train": samples, "collate": list}, "phases": [phase], "schedule": schedule})
    values = document.values
    assert values["phases"] == [
        {"step": {"type": "<live>:per_sample", "scale": 2}, "optimizer": {"type": "<live>:SGD"}, "parameters": ["a"]}
    ]
    assert resolve(values["data"]["type"], document, ())()["train"] is samples
    assert resolve(values["schedule"]["type"], document, ()) is schedule


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer": de.optimizer.SGD(0.1, Net().parameters())}, r'optimizer: .* this SGD .* Write {"type"'),
        ({"schedule": {"type": de.optimizer.lr.StepDecay(0.1, 2)}}, "schedule: each worker makes its own"),
        ({"model": {"type": Net(), "width": 3}}, "model.width: this Net has been made already"),
        ({"model": {"type": Net, "activation": de.nn.Tanh}}, "model.activation: .* functools.partial"),
        ({"model": {"type": Net, "widht": 3}}, "model.widht: unknown key. Did you mean 'width'"),
        ({"model": X}, "model: should be a function, a class or a de.nn.Layer, not ndarray"),
        ({"data": {"train": (X, Y), "vaild": (X, Y)}}, "data.vaild: .* Did you mean 'valid'"),
        ({"data": {"train": "rows.npz"}}, "data.type: this key is required"),
        ({"loss": lambda output: output}, r"loss: it is called as lambda\(output, targets\)"),
        ({"callbacks": [object()]}, r"callbacks\[0\]: this must give a de.Callback"),
    ],
)
def test_a_bad_object_is_refused_by_its_key(changes, message):
    with pytest.raises(ValueError, match=message):
        de.Trainer(config(**changes))


def test_the_same_program_resumes_and_then_finds_the_run_finished(capsys):
    de.Trainer(config(model=seeded_net(), output="unbroken")).fit()
    de.Trainer(config(model=seeded_net(), callbacks=[Counter()])).fit(stop_after=2)
    assert "holds a run" not in capsys.readouterr().err
    counter = Counter()
    assert de.Trainer(config(model=seeded_net(2), callbacks=[counter])).fit()["resumed_from"] == 2
    assert counter.steps == 6
    de.Trainer(config(model=(net := seeded_net(3)))).fit()
    assert_same_weights(net, "unbroken")
    assert "in the live objects (model, data). To start a new run, call fit(overwrite=True)" in capsys.readouterr().err


def test_another_structure_or_other_data_needs_overwrite():
    de.Trainer(config(model=Net())).fit()
    for other in (Net(width=5), Net(activation=de.nn.Tanh)):
        with pytest.raises(ValueError, match="the model has other layers or shapes"):
            de.Trainer(config(model=other)).fit()
    with pytest.raises(ValueError, match="the data has changed"):
        de.Trainer(config(model=Net(), data=(X + 1, Y))).fit()
    de.Trainer(config(model=seeded_net(width=5), output="fresh")).fit()
    de.Trainer(config(model=(net := seeded_net(width=5)))).fit(overwrite=True)
    assert_same_weights(net, "fresh")


def test_the_commands_say_that_an_object_was_live():
    de.Trainer(config(model=Net())).fit()
    np.save("x.npy", X)
    for command in (
        lambda: Settings.check(read_document("run/config.yaml")),
        lambda: prediction.predict(SavedRun("run"), Path("x.npy"), Path("y.csv"), [], world()),
        lambda: scoring.evaluate(SavedRun("run"), None, [], world()),
        lambda: export.export_run(SavedRun("run"), Path("net.json")),
    ):
        with pytest.raises(ValueError, match=r"config\.yaml:\d+: \w+\.type: \w+ was a live object.* de\.load_run"):
            command()


def test_a_file_can_take_the_place_of_a_live_model():
    de.Trainer(config(model=de.nn.Linear(3, 2))).fit()
    Path("net.py").write_text("import dist_engine as de\ndef build():\n    return de.nn.Linear(3, 2)\n")
    stored = Path("run/config.yaml")
    stored.write_text(re.sub(r"<live \w+>:Linear", "../net.py:build", stored.read_text()))
    assert_same_weights(SavedRun("run").model, "run")


def test_evaluations_are_reported_in_a_lone_process():
    heard = []
    summary = de.Trainer(config()).fit(on_evaluation=heard.append)
    assert [each["step"] for each in heard] == [4, 6] and heard[-1] == {"step": 6, "epoch": 2, **summary["valid"]}
    with pytest.raises(ValueError, match="on_evaluation needs validation data"):
        de.Trainer(config(data=(X, Y))).fit(on_evaluation=print)


def test_what_cannot_be_sent_is_refused_by_name_before_anything_starts(tmp_path):
    lock = threading.Lock()

    class Guarded(de.Callback):
        def after_step(self, run):
            lock.acquire()

    rows, hooked = Rows(), Net()
    rows.guard = lock
    hooked.head.bias.register_hook(lambda gradient: gradient)
    cases = {
        r"data: cannot send data\['train'\]\.guard to the workers: .* `dist-engine run": {"data": {"train": rows}},
        r"callbacks\[1\]: cannot send after_step's variable lock": {"callbacks": [Counter(), Guarded()]},
        r"model: the hook on head\.bias cannot be sent": {"model": hooked},
    }
    for message, changes in cases.items():
        with pytest.raises(ValueError, match=message):
            de.Trainer(config(distributed={"workers": 2}, **changes)).fit()
    assert not (tmp_path / "run").exists()


def test_a_refused_fit_can_be_called_again():
    de.Trainer(config(model=Net())).fit()
    trainer = de.Trainer(config(model=Net(width=5)))
    with pytest.raises(ValueError, match=r"the model has other layers or shapes.*overwrite=True in fit"):
        trainer.fit()
    assert trainer.fit(overwrite=True)["resumed_from"] is None
    assert_same_weights(trainer.model, "run")


def test_a_finished_run_says_that_its_scores_are_not_of_an_edited_model_or_a_new_metric(capsys):
    def fit(slope, **keys):
        capsys.readouterr()
        de.Trainer(config(model=Net(activation=lambda: de.nn.LeakyReLU(slope)), **keys)).fit()
        return capsys.readouterr().err

    fit(0.1)
    assert "warning" not in fit(0.1)
    assert "does not give the outputs that it gave in training" in fit(0.9)
    assert "the run finished before 'auc' was among its metrics" in fit(0.1, metrics=["auc"])


def test_a_frames_columns_are_matched_by_name(capsys):
    frame = pandas.DataFrame(X, columns=["a", "b", "c"])
    trainer = de.Trainer(config(data={"train": (frame, Y), "valid": (frame[["c", "a", "b"]], Y)}))
    trainer.fit()
    run = de.load_run("run", model=Net)
    for outputs in (trainer.predict(), run.predict(frame[["b", "c", "a"]].assign(note="text"))):
        np.testing.assert_array_equal(outputs, run.predict(X))
    with pytest.raises(ValueError, match="has 'a' as its index"):
        run.predict(frame.set_index("a"))
    de.Trainer(config(data={"train": (frame, Y), "valid": (frame.rename(columns={"a": "z"}), Y)}, output="odd")).fit()
    assert "only one of 'train' and 'valid' has 'a', 'z'" in capsys.readouterr().out
    with pytest.raises(ValueError, match=r"data\.train: a table is read from a file"):
        de.Trainer(config(data={"type": "table", "train": frame, "target": "a"}))


def test_labels_that_are_whole_numbers_are_predicted_as_integers():
    de.Trainer(config()).fit()
    run = de.load_run("run", model=Net)
    np.testing.assert_array_equal(run.predict_columns(X)["prediction"], run.predict(X).argmax(1), strict=True)


@pytest.mark.parametrize("weights", [np.array([1, 5]), [np.float32(1), np.int64(5)], {np.int64(1): np.float32(5)}])
def test_class_weights_may_be_numpys(weights):
    def scores(given):
        return de.Trainer(config(loss={"type": "cross_entropy", "class_weights": given})).evaluate()

    assert scores(weights) == scores([1, 5]) != scores([1, 1])


def test_a_loss_that_pairs_every_output_with_every_target_gets_a_warning(capsys):
    def fit(loss):
        data = {"train": (X, X[:, 0])}
        de.Trainer(config(model={"type": Net, "outputs": 1}, data=data, loss=loss)).fit(overwrite=True)
        return capsys.readouterr().err

    assert "broadcasts [n, 1] against [n]" in fit(lambda output, y: (output - y).square().mean(1))
    assert "warning" not in fit(lambda output, y: (output[:, 0] - y).square())


def test_a_callbacks_methods_that_are_never_called_are_named(capsys):
    class Ported(Counter):
        def on_epoch_end(self, run):
            pass

        def after_steps(self, run):
            pass

        def helper(self):
            pass

    de.Trainer(config(callbacks=[Counter(), Ported()])).fit()
    (warning,) = (line for line in capsys.readouterr().err.splitlines() if "never calls" in line)
    assert "Ported's 'after_steps', 'on_epoch_end'. It calls 'on_start', 'after_step'" in warning


def test_a_metric_that_is_never_defined_stops_nothing_early():
    data = {"train": (X, Y), "valid": (X[Y == 0], Y[Y == 0])}
    stopping = {"metric": "auc", "patience": 1}
    train = {"max_steps": 6, "evaluate_every_steps": 1}
    assert de.Trainer(config(data=data, metrics=["auc"], early_stopping=stopping, train=train)).fit()["steps"] == 6


@pytest.mark.parametrize(
    ("draw", "warns"),
    [(np.random.rand, True), (random.random, True), (lambda: de.io.sample_generator().random(), False)],
)
def test_a_dataset_that_draws_from_a_global_generator_gets_a_warning(capsys, draw, warns):
    class Jittered(Rows):
        def __getitem__(self, index):
            return X[index] + draw(), Y[index]

    de.Trainer(config(data={"train": Jittered()})).fit()
    assert ("draws from np.random or random" in capsys.readouterr().err) == warns
