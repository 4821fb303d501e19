"""The simulated GPU refuses what CUDA refuses. With a real one, CUDA is held to the same lists."""

import numpy as np
import pytest
import torch
from runs import train
from simulated_gpu import simulated_gpu

from unbraid.losses import bottlenecks

REFUSED = {
    "sum": lambda gpu, cpu: gpu + cpu,
    "view": lambda gpu, cpu: gpu.T[0] * cpu[0],
    "factory": lambda gpu, cpu: gpu @ torch.eye(2),
    "layer": lambda gpu, cpu: torch.nn.Linear(2, 2)(gpu),
    "moved layer": lambda gpu, cpu: torch.nn.Linear(2, 2).to("cuda")(cpu),
    "gradient": lambda gpu, cpu: torch.autograd.grad(gpu.requires_grad_().sum(), gpu)[0] + cpu,
    "stacked numbers": lambda gpu, cpu: torch.stack([gpu.sum(), cpu.sum()]),
    "total on the cpu": lambda gpu, cpu: cpu.sum().add_(gpu.sum()),
    "indices": lambda gpu, cpu: cpu[gpu.argmax(0)],
    "indexed values": lambda gpu, cpu: gpu.__setitem__(torch.arange(2), cpu),
    "numpy": lambda gpu, cpu: gpu.numpy(),
    "array": lambda gpu, cpu: np.asarray(gpu),
    "generator": lambda gpu, cpu: torch.rand(2, device="cuda", generator=torch.Generator()),
    "integer product": lambda gpu, cpu: gpu.long() @ gpu.long(),
}
ALLOWED = {
    "number": (lambda gpu, cpu: gpu * cpu.sum(), "cuda"),
    "indices": (lambda gpu, cpu: gpu[cpu.argmax(0)], "cuda"),
    "like": (lambda gpu, cpu: torch.zeros_like(gpu), "cuda"),
    "to another's": (lambda gpu, cpu: cpu.to(gpu), "cuda"),
    "back": (lambda gpu, cpu: gpu.cpu() + cpu, "cpu"),
    "copied back": (lambda gpu, cpu: cpu.copy_(gpu), "cpu"),
    "shaped like": (lambda gpu, cpu: cpu.view_as(gpu), "cpu"),
}
UNCAPTURED = {
    "item": lambda x: x.sum().item(),
    "branch": lambda x: bool(x.any()),
    "list": lambda x: x.tolist(),
    "copy to the host": lambda x: x.cpu(),
    "copy from the host": lambda x: x.new_tensor(1),
    "listed indices": lambda x: x[[1, 0]],
    "noise of the host": lambda x: x * torch.rand(()),
    "mask": lambda x: x[x > 0],
    "unique": lambda x: x.unique(),
    "inverse": lambda x: x.inverse(),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses(name, cuda):
    with pytest.raises((RuntimeError, TypeError), match=r"device|cuda"):
        REFUSED[name](torch.eye(2).to("cuda"), torch.eye(2))


@pytest.mark.parametrize("name", ALLOWED)
def test_it_allows(name, cuda):
    work, where = ALLOWED[name]
    assert work(torch.eye(2).to("cuda"), torch.eye(2)).device.type == where


@pytest.mark.parametrize("name", UNCAPTURED)
def test_a_graph_cannot_capture(name):
    with simulated_gpu():
        matrix = torch.eye(2, device="cuda")
        with pytest.raises(RuntimeError, match="capture"), torch.cuda.graph(torch.cuda.CUDAGraph()):
            UNCAPTURED[name](matrix)


def test_a_replay_reads_tensors_again_but_not_python(cuda):
    graph, factor = torch.cuda.CUDAGraph(), 2
    step, total = torch.ones(1, device="cuda"), torch.zeros(1, device="cuda")
    with torch.cuda.graph(graph):
        total += factor * step
    graph.replay()
    factor = 3
    step.fill_(10)
    graph.replay()
    assert total.item() == 2 + 20


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (lambda codes: torch.randn(codes.shape), "one device"),
        (lambda codes: torch.randn(codes.shape).to(codes.device), "cannot capture"),
    ],
)
def test_a_fault_in_a_loss_stops_training(noise, message, chairs, tmp_path, monkeypatch):
    monkeypatch.setattr(bottlenecks, "normal_like", noise)
    with simulated_gpu(), pytest.raises(RuntimeError, match=message):
        train(chairs, tmp_path, device="cuda", set={"runtime.cuda_graphs": True})
