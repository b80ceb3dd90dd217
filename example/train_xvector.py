"""Trains a small x-vector network in two processes on the CPU, and resumes if it is killed.

python example/train_xvector.py <egs-dir> <work-dir>
"""

import argparse
import math
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import egsflow
from egsflow.torch import MinibatchDataset

PROCESSES = 2
BATCH_SIZE = 16
TEST_CHUNKS = 500


class XVector(nn.Module):
    def __init__(self, dim: int, speakers: int) -> None:
        super().__init__()
        self.frames = nn.Sequential(
            nn.Conv1d(dim, 64, 5), nn.ReLU(), nn.Conv1d(64, 64, 3, dilation=2), nn.ReLU()
        )
        self.segments = nn.Sequential(
            nn.LayerNorm(128), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, speakers)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = self.frames(features.transpose(1, 2))
        mean = hidden.mean(2)
        deviation = (hidden.var(2) + 1e-5).sqrt()
        return self.segments(torch.cat([mean, deviation], 1))


def train(rank: int, options: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    dist.init_process_group(
        "gloo", (options.work / "meeting").as_uri(), rank=rank, world_size=PROCESSES
    )
    source = egsflow.ChunkSource(options.egs)
    network = XVector(source.dim, len(source.speakers))
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
    dataset = MinibatchDataset(
        source, BATCH_SIZE, seed=options.seed, epoch_frames=options.sweeps * source.total_frames
    )

    checkpoint = options.work / "checkpoint.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        dataset.load_state_dict(saved["reader"])
        if rank == 0:
            print(f"resuming at frame {saved['reader']['position']}", flush=True)

    parallel = nn.parallel.DistributedDataParallel(network)
    for batch in dataset:
        optimizer.param_groups[0]["lr"] = 2e-3 * (1 - batch.progress)
        outputs = parallel(batch.features)
        losses = nn.functional.cross_entropy(outputs, batch.labels, reduction="none")
        loss = (losses * batch.mask).sum() / BATCH_SIZE
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0:
            states = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(states | {"reader": batch.state}, checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
    dist.destroy_process_group()
    if rank == 0:
        evaluate(network, options.egs)


def evaluate(network: XVector, egs: Path) -> None:
    """The validation archives are tiny, so fresh chunks of their utterances are drawn."""
    source = egsflow.ChunkSource(egs, "valid", resample=True)
    sweeps = math.ceil(TEST_CHUNKS / source.label_counts().sum())
    batches = MinibatchDataset(source, 64, epoch_frames=sweeps * source.total_frames)
    with torch.no_grad():
        hits = torch.cat([network(each.features).argmax(1) == each.labels for each in batches])
    print(f"accuracy {hits.float().mean():.3f} on {len(hits)} chunks of held-out utterances")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("egs", type=Path)
    parser.add_argument("work", type=lambda path: Path(path).absolute())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sweeps", type=int, default=4)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    (arguments.work / "meeting").unlink(missing_ok=True)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.spawn(train, (arguments,), PROCESSES)
