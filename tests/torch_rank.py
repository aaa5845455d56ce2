"""One rank of a distributed loop: RANK FOLDER RENDEZVOUS CONTEXT. Prints each epoch's batches."""

import json
import sys
from datetime import timedelta

from torch import distributed
from torch.utils.data import DataLoader

import recordsmith as rs
from recordsmith.torch import Stream


def main(rank, folder, rendezvous, context):
    stream = Stream(rs.open(folder), shuffle=True)  # before there is a process group
    distributed.init_process_group(
        "gloo", rendezvous, timedelta(seconds=120), world_size=2, rank=int(rank)
    )
    loader = DataLoader(
        stream, 10, num_workers=2, multiprocessing_context=context, persistent_workers=True
    )
    epochs = []
    for epoch in range(2):
        stream.set_epoch(epoch)
        epochs.append([])
        for batch in loader:
            distributed.all_reduce(batch["id"].sum())  # waits for the other rank's batch
            epochs[-1].append(batch["id"].tolist())
    distributed.destroy_process_group()
    print(json.dumps(epochs))


if __name__ == "__main__":
    main(*sys.argv[1:])
