"""The CUDA path. These are skipped without a GPU."""

import pytest
import torch
from runs import logged, train

import unbraid
from unbraid.hardware import place
from unbraid.methods import METHODS
from unbraid.training.config import Runtime
from unbraid.training.model_run import build
from unbraid.training.options import gather, resolve
from unbraid.training.stepper import Executor, Stepper

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
every_method = pytest.mark.parametrize("method", METHODS)


@every_method
def test_graphs_give_the_losses_of_eager_steps(method, chairs, tmp_path):
    for name in ("graphs", "eager"):
        settings = {"runtime.precision": "fp32", "runtime.cuda_graphs": name == "graphs"}
        train(chairs, tmp_path / name, method, device="cuda", steps=30, set=settings)
    for graphed, eager in zip(logged(tmp_path / "graphs"), logged(tmp_path / "eager"), strict=True):
        assert graphed["losses"] == pytest.approx(eager["losses"], rel=0.1, abs=0.02)


@every_method
@pytest.mark.parametrize("preset", ["tiny", "small"])
def test_no_step_waits_for_the_device(method, preset, chairs):
    cuda = torch.device("cuda")
    request, dataset = resolve(chairs, gather({"method": method, "preset": preset}, None, {}), cuda)
    networks = place(build(request, dataset.train), cuda)
    on = Executor(cuda, Runtime(cuda_graphs=False))
    for stage in networks.stages(dict.fromkeys(request.method_settings().shares(), 9), warm=False):
        stepper = Stepper(networks, stage, dataset.train, 9, 0, on)
        stepper.run(0)
        torch.cuda.set_sync_debug_mode("error")
        try:
            _, losses = stepper.run(0)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert losses.isfinite().all()


@every_method
def test_a_run_moves_between_devices(method, chairs, tmp_path):
    train(chairs, tmp_path, method, preset="small", size=32, steps=20, device="cuda")
    unbraid.train(chairs, tmp_path, steps=25, extend=True, device="cpu")
    unbraid.train(chairs, tmp_path, steps=45, extend=True, device="cuda")
    photos = chairs / "chair_000", chairs / "chair_001"
    on_gpu, on_cpu = (unbraid.load(tmp_path, name).translate(*photos) for name in ("cuda", "cpu"))
    torch.testing.assert_close(on_gpu, on_cpu, atol=0.02, rtol=0)
