"""The manual's two ways to feed Lightning. Importing this needs Lightning and torchdata."""

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torchdata.stateful_dataloader import StatefulDataLoader


class GivesDataset(LightningModule):
    def __init__(self, make_dataset):
        super().__init__()
        self.make_dataset = make_dataset
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.trained_on = []
        self.validated_on = []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

    def train_dataloader(self):
        return self.make_dataset()

    def val_dataloader(self):
        return self.make_dataset()

    def training_step(self, batch):
        self.trained_on.append(batch)
        return (self.weight * batch.features).mean()

    def validation_step(self, batch):
        self.validated_on.append(batch)
        self.log("mean", batch.features.mean(), batch_size=len(batch.keys))


class GivesLoader(GivesDataset):
    next_epoch = 0

    def __init__(self, make_dataset, workers):
        super().__init__(make_dataset)
        self.workers = workers

    def train_dataloader(self):
        self.dataset = self.make_dataset(epoch=self.next_epoch)
        return StatefulDataLoader(self.dataset, batch_size=None, num_workers=self.workers)

    def on_train_epoch_start(self):
        self.dataset.set_epoch(self.current_epoch)

    def on_train_epoch_end(self):
        self.next_epoch = self.current_epoch + 1

    def on_save_checkpoint(self, checkpoint):
        checkpoint["next_epoch"] = self.next_epoch

    def on_load_checkpoint(self, checkpoint):
        self.next_epoch = checkpoint["next_epoch"]


def fit(model, epochs, checkpoint=None, limit_val_batches=0):
    """The batches that were trained on. A fresh run saves `step=N.ckpt` and `end-step=N.ckpt`."""
    savers = [
        ModelCheckpoint(".", "{step}", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(".", "end-{step}", save_top_k=-1, every_n_epochs=1),
    ]
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        limit_val_batches=limit_val_batches,
        callbacks=[] if checkpoint else savers,
        enable_checkpointing=not checkpoint,
        enable_progress_bar=False,
        enable_model_summary=False,
        logger=False,
    )
    trainer.fit(model, ckpt_path=checkpoint)
    return model.trained_on
