"""One of two ranks that train under each framework in turn: RANK FOLDER.

FOLDER has the records, and a list of cases such as `FRAMEWORK: READER, OPTION=N`. It gets
`RANK.json`, with each case's records: in each epoch, after a resume, and in an evaluation.
"""

import json
import re
import sys
from collections import defaultdict
from datetime import timedelta
from itertools import chain
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

import recordsmith as rs
from recordsmith.torch import Dataset, Stream

BATCH, EPOCHS = 4, 3
OPTIONS = {
    "Stream with workers": {"num_workers": 2},
    "Stream with persistent workers": {"num_workers": 2, "persistent_workers": True},
    "Stream with spawned workers": {
        "num_workers": 2,
        "persistent_workers": True,
        "multiprocessing_context": "spawn",
    },
    "Stream that drops the last batch": {"drop_last": True},
}


class Wrapped(IterableDataset):
    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        yield from self.stream


def inputs(record):
    return {"id": record["id"], "labels": record["id"]}


def reader(name, data, training):
    if name == "Loader":
        return rs.Loader(data, BATCH, shuffle=training)
    if name == "Dataset":
        return DataLoader(Dataset(data, inputs), BATCH, shuffle=training)
    stream = Stream(data, inputs, shuffle=training)
    source = Wrapped(stream) if name == "Stream in a wrapper" else stream
    options = OPTIONS.get(name, {}) if training else workers_of(name)
    return DataLoader(source, BATCH, **options)


def workers_of(name):
    return {"num_workers": 2} if "workers" in name else {}


def ids(batches):
    return [number for batch in batches for number in batch["id"].tolist()]


def in_step(batches):
    """Wait for the other rank at each batch, as training does."""
    for batch in batches:
        distributed.all_reduce(torch.zeros(1))
        yield batch


def plain(name, data, folder, early=None):
    if name == "Dataset":
        sampler = DistributedSampler(dataset := Dataset(data))
        loader = DataLoader(dataset, BATCH, sampler=sampler)
        return {"epochs": [sampler.set_epoch(n) or ids(in_step(loader)) for n in range(EPOCHS)]}
    loader = early or reader(name, data, True)
    epochs = [ids(in_step(loader)), []]
    for taken, batch in enumerate(in_step(loader), 1):
        epochs[1] += ids([batch])
        if taken == 2:
            state = [loader.state_dict() if name == "Loader" else loader.dataset.state(loader, 2)]
    epochs.append(ids(in_step(loader)))
    if "spawned" in name:
        return {"epochs": epochs}
    distributed.broadcast_object_list(state)
    loader = reader(name, data, True)
    if name == "Loader":
        loader.load_state_dict(state[0])
    else:
        loader.dataset.resume(loader, state[0])
    resumed = ids(in_step(loader)) + ids(in_step(loader))
    return {"epochs": epochs, "resumed": resumed, "evaluated": ids(reader(name, data, False))}


def under_lightning(name, data, folder, saved_at=None, **arguments):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))
            self.trained, self.evaluated = defaultdict(list), []

        def training_step(self, batch):
            self.trained[self.current_epoch] += ids([batch])
            return self.weight.sum()

        def on_validation_epoch_start(self):
            self.evaluated = []

        def validation_step(self, batch):
            self.evaluated += [] if self.trainer.sanity_checking else ids([batch])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    def fit(checkpoint=None):
        saving = lightning.pytorch.callbacks.ModelCheckpoint(
            folder, "{epoch}-{step}", save_top_k=-1, every_n_train_steps=saved_at
        )
        trainer = lightning.Trainer(
            accelerator="cpu", devices=2, max_epochs=EPOCHS, callbacks=saving, **arguments
        )
        loaders = reader(name, data, True), reader(name, data, False)
        trainer.fit(model := Model(), *loaders, ckpt_path=checkpoint)
        return list(model.trained.values()), model.evaluated

    epochs, evaluated = fit()
    resumed, _ = fit(next(folder.glob(f"*-step={saved_at}.ckpt" if saved_at else "epoch=0-*")))
    return {"epochs": epochs, "resumed": list(chain(*resumed)), "evaluated": evaluated}


def under_accelerate(name, data, folder):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)

    def prepared(training):
        loader = reader(name, data, training)
        return loader if name == "Stream left unprepared" else accelerator.prepare(loader)

    torch.manual_seed(0)
    loader = prepared(True)
    result = {"epochs": [ids(in_step(loader)) for _ in range(EPOCHS)]}
    if name in ("Stream", "Stream with workers"):
        loader = prepared(True)
        # Either may be told the epoch.
        (loader if name == "Stream" else loader.dataset).set_epoch(1)
        result["resumed"] = ids(accelerator.skip_first_batches(loader, 2))
        loader.set_epoch(2)
        result["resumed"] += ids(loader)
    if name in ("Loader", "Stream left unprepared"):
        return result | {"evaluated": ids(prepared(False))}
    gathered = ids(accelerator.gather_for_metrics(batch) for batch in prepared(False))
    return result | {"evaluated": gathered if accelerator.is_main_process else []}


def under_trainer(name, data, folder):
    import transformers

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.epochs = torch.nn.Parameter(torch.zeros(1)), []

        def forward(self, id, labels):
            if self.training:
                self.epochs[-1] += id.tolist()
            return {"loss": self.weight.sum(), "logits": id}

    class Epochs(transformers.TrainerCallback):
        def on_epoch_begin(self, *arguments, model, **others):
            model.epochs.append([])

    def dataset(training):
        return reader(name, data, training).dataset

    def train(checkpoint=None):
        arguments = transformers.TrainingArguments(
            str(folder),
            use_cpu=True,
            per_device_train_batch_size=BATCH,
            per_device_eval_batch_size=BATCH,
            dataloader_num_workers=workers_of(name).get("num_workers", 0),
            save_steps=23,
        )
        trainer = transformers.Trainer(
            Model(), arguments, train_dataset=dataset(True), callbacks=[Epochs()]
        )
        trainer.train(checkpoint)
        return trainer

    whole = train()
    evaluated = whole.predict(dataset(False)).predictions.tolist()
    return {
        "epochs": whole.model.epochs,
        "resumed": list(chain(*train(str(folder / "checkpoint-23")).model.epochs)),
        "evaluated": evaluated if whole.is_world_process_zero() else [],
    }


FRAMEWORKS = {
    "plain": plain,
    "Lightning": under_lightning,
    "accelerate": under_accelerate,
    "Trainer": under_trainer,
}


def main(rank, folder):
    data = rs.open(folder / "records.tfrecord")
    early = {name: reader(name, data, True) for name in ("Loader", "Stream with spawned workers")}
    # Each framework takes over this group. A file, unlike a port, cannot be taken by others.
    rendezvous, patience = (folder / "group").as_uri(), timedelta(seconds=120)
    distributed.init_process_group("gloo", rendezvous, patience, world_size=2, rank=rank)
    results = {}
    for case in json.loads((folder / "cases.json").read_text()):
        framework, name, *settings = re.split("[:,] ", case)
        options = {key: int(value) for key, value in (each.split("=") for each in settings)}
        options |= {"early": early.get(name)} if framework == "plain" else {}
        results[case] = FRAMEWORKS[framework](name, data, folder / str(len(results)), **options)
        distributed.barrier()
    (folder / f"{rank}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
