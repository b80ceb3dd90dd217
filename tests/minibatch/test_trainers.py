"""Stopped and resumed under the real Lightning and torchdata, a run sees the same batches."""

import copy
import pickle

import pytest

import egsflow

pytestmark = pytest.mark.filterwarnings("ignore")
EPOCHS, STEPS = 3, 5


@pytest.fixture
def dataset(data):
    pytest.importorskip("torchdata")
    source = egsflow.CorpusSource(data, (20, 40))
    return lambda epoch=0: egsflow.torch.MinibatchDataset(source, 8, drop_last=True, epoch=epoch)


@pytest.fixture
def expected(data):
    source = egsflow.CorpusSource(data, (20, 40))
    epochs = (egsflow.Minibatches(source, 8, drop_last=True, epoch=n) for n in range(EPOCHS))
    keys = [batch.keys for epoch in epochs for batch in epoch]
    assert len(set(map(tuple, keys))) == EPOCHS * STEPS
    return keys


def stateful(dataset, workers, **options):
    from torchdata.stateful_dataloader import StatefulDataLoader

    return StatefulDataLoader(dataset, batch_size=None, num_workers=workers, **options)


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (3, True)])
def test_torchdata(dataset, expected, workers, persistent):
    def train(first_epoch=0, state=None):
        """The keys, and for each stop the batches before it, its epoch and its state."""
        loader, keys, stops = stateful(dataset(), workers, persistent_workers=persistent), [], []
        loader.load_state_dict(pickle.loads(state) if state else {})
        for epoch in range(first_epoch, EPOCHS):
            loader.dataset.set_epoch(epoch)
            for batch in loader:
                keys.append(batch.keys)
                stops.append((len(keys), epoch, pickle.dumps(loader.state_dict())))
            stops.append((len(keys), epoch + 1, pickle.dumps(loader.state_dict())))
        return keys, stops

    keys, stops = train()
    assert keys == expected
    for done, epoch, state in stops[STEPS + 1 : 2 * STEPS + 2]:
        keys, later_stops = train(epoch, state)
        assert keys == expected[done:]
        assert train(*later_stops[0][1:])[0] == expected[done + later_stops[0][0] :]
    untold = stateful(dataset(), workers)
    untold.load_state_dict(pickle.loads(stops[STEPS + 2][2]))
    assert [batch.keys for batch in untold] == expected[STEPS + 2 : 2 * STEPS]


@pytest.mark.parametrize("workers", [None, 0, 2], ids=["dataset", "torchdata", "workers"])
@pytest.mark.parametrize("validates", [False, True])
def test_lightning(dataset, expected, workers, validates):
    lightning = pytest.importorskip("lightning.pytorch")
    import torch

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(4, 1), []

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

        def train_dataloader(self):
            self.dataset = dataset(
                self.trainer.fit_loop.epoch_progress.current.processed * bool(workers)
            )
            return self.dataset if workers is None else stateful(self.dataset, workers)

        def val_dataloader(self):
            return dataset()

        def on_train_epoch_start(self):
            if workers is not None:
                self.dataset.set_epoch(self.current_epoch)

        def training_step(self, batch):
            self.seen.append(batch.keys)
            return self.layer(batch.features).mean()

        def validation_step(self, batch):
            self.log("mean", batch.features.mean(), batch_size=len(batch.keys))

    def fit(checkpoint=None):
        save = lightning.callbacks.ModelCheckpoint
        callbacks = [
            save(".", "{step}", save_top_k=-1, every_n_train_steps=1),
            save(".", "end-{step}", save_top_k=-1, every_n_epochs=1),
        ]
        options = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        options |= {"max_epochs": EPOCHS, "limit_val_batches": int(validates), "accelerator": "cpu"}
        options |= {"enable_checkpointing": False} if checkpoint else {"callbacks": callbacks}
        lightning.Trainer(**options).fit(model := Model(), ckpt_path=checkpoint)
        return model.seen

    assert fit() == expected
    for name in ("step=3", "step=5", "end-step=5", "step=6", "step=9", "step=10", "end-step=10"):
        assert fit(f"{name}.ckpt") == expected[int(name.partition("=")[2]) :], name


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]
)
def test_a_copy_has_an_epoch_of_its_own_that_reaches_its_workers(dataset, expected, clone):
    from torch.utils.data import DataLoader

    own = clone(original := dataset())
    loader = DataLoader(own, batch_size=None, num_workers=2, persistent_workers=True)
    for epoch in range(2):
        own.set_epoch(epoch)
        assert [batch.keys for batch in loader] == expected[epoch * STEPS :][:STEPS]
    with pytest.raises(egsflow.EgsflowError, match=r"save batch\.state"):
        own.state_dict()
    batch = next(iter(original))
    assert (batch.keys, batch.state) == (expected[0], original.state_dict())
    original.load_state_dict(batch.state)
    assert (len(original), len(list(original))) == (STEPS, STEPS - 1)


def test_an_epoch_that_is_set_too_late_for_the_workers_is_an_error(dataset):
    from torch.utils.data import DataLoader

    batches = iter(DataLoader(own := dataset(), batch_size=None, num_workers=1))
    next(batches)
    own.set_epoch(1)
    with pytest.raises(egsflow.EgsflowError, match="came after the workers had started on epoch 0"):
        list(batches)


@pytest.mark.parametrize("workers", [0, 2])
def test_torchdata_takes_over_the_seed_and_allows_another_batch_size(data, dataset, workers):
    def loader(size, state=None, **options):
        own = stateful(egsflow.torch.MinibatchDataset(source, size, **options), workers)
        own.load_state_dict(state or {})
        return own

    source = egsflow.CorpusSource(data, 20)
    batches = iter(first := loader(8, seed=5))
    assert [next(batches).position for _ in range(3)] == [0, 160, 320]
    second = loader(4, first.state_dict())
    assert [batch.position for batch in second] == list(range(480, 840, 80))
    (third := loader(4, second.state_dict())).dataset.set_epoch(0)
    assert not list(third)
    for each in (second, third):
        each.dataset.set_epoch(1)
        assert [(batch.state["epoch"], batch.state["seed"]) for batch in each] == [(1, 5)] * 11


def test_an_epoch_that_repeats_unasked_is_a_warning(dataset, caplog):
    own = dataset()
    next(iter(own)), list(own)
    assert "repeats" not in caplog.text
    list(own)
    assert "repeats the batches" in caplog.text
