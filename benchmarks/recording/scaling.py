"""Time public models at half, once and twice their batch, and trace the middle one. Run it on each kind of GPU.

    python -m benchmarks recording scaling FOLDER [NAME ...]

It needs torchvision, timm and Transformers. Weights and data are random.
"""

import json
import statistics
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch.nn import functional

from benchmarks.recording.pack import pack
from benchmarks.recording.stopwatch import step_ms

SCALES, WARM_UP, ROUNDS, STEPS = (0.5, 1, 2), 3, 5, 2


def images(make, side):
    def program():
        model = make()

        def batch(size):
            inputs, labels = torch.randn(size, 3, side, side), torch.randint(1000, (size,))
            return lambda: functional.cross_entropy(model(inputs), labels)

        return model, batch

    return program


def vision(name, side=224):
    import torchvision

    return images(lambda: torchvision.models.get_model(name), side)


def timm_model(name):
    import timm

    return images(lambda: timm.create_model(name), 224)


def text(kind, task, length, **sizes):
    import transformers

    def program():
        model = getattr(transformers, f"AutoModelFor{task}").from_config(
            transformers.AutoConfig.for_model(kind, **sizes)
        )

        def batch(size):
            ids = torch.randint(1000, (size, length))
            return lambda: model(input_ids=ids, labels=ids).loss

        return model, batch

    return program


LLAMA = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 4, "num_attention_heads": 16}
# Each with its batch, whether it trains, and whether under autocast.
PROGRAMS = {
    "vgg16": (lambda: vision("vgg16"), 32, True, False),
    "resnext50": (lambda: vision("resnext50_32x4d"), 96, True, True),
    "mobilenet-v2": (lambda: vision("mobilenet_v2"), 64, True, False),
    "alexnet": (lambda: vision("alexnet"), 256, True, False),
    "wide-resnet-inference": (lambda: vision("wide_resnet50_2"), 64, False, True),
    "mixer": (lambda: timm_model("mixer_b16_224"), 64, True, True),
    "deit-inference": (lambda: timm_model("deit_base_patch16_224"), 32, False, False),
    "poolformer": (lambda: timm_model("poolformer_s12"), 96, True, True),
    "llama": (lambda: text("llama", "CausalLM", 1024, **LLAMA), 4, True, True),
    "llama-inference": (lambda: text("llama", "CausalLM", 64, **LLAMA), 2, False, False),
    "distilbert": (lambda: text("distilbert", "MaskedLM", 128), 16, True, False),
    "opt": (lambda: text("opt", "CausalLM", 512, num_hidden_layers=6), 8, True, True),
    "regnet": (lambda: vision("regnet_x_1_6gf"), 64, True, False),
    "mnasnet-inference": (lambda: vision("mnasnet1_0"), 128, False, False),
    "vovnet": (lambda: timm_model("ese_vovnet19b_dw"), 96, True, True),
    "pit": (lambda: timm_model("pit_s_224"), 64, True, True),
    "beit-inference": (lambda: timm_model("beit_base_patch16_224"), 64, False, True),
    "bloom": (
        lambda: text("bloom", "CausalLM", 256, hidden_size=768, n_layer=4, n_head=12, vocab_size=32000),
        8,
        True,
        False,
    ),
    "olmo2": (lambda: text("olmo2", "CausalLM", 512, **LLAMA), 4, True, True),
    "convbert-inference": (lambda: text("convbert", "MaskedLM", 128, num_hidden_layers=6), 8, False, False),
}


def stepper(loss_of, optimizer, mixed):
    def step():
        with torch.autocast("cuda", torch.bfloat16, mixed), torch.set_grad_enabled(bool(optimizer)):
            loss = loss_of()
        if optimizer:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return step


def record(name, folder):
    make, size, trains, mixed = PROGRAMS[name]
    with torch.device("cuda"):
        model, batch = make()()
        losses = {scale: batch(round(size * scale)) for scale in SCALES}
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5) if trains else None
    model.train(trains)
    steps, truth = {scale: stepper(loss, optimizer, mixed) for scale, loss in losses.items()}, {}
    for scale, step in steps.items():
        step_ms(step, WARM_UP)
        truth[scale] = round(statistics.median(step_ms(step, 4) for _ in range(ROUNDS)), 3)
    folder.mkdir(parents=True)
    (folder / "truth.json").write_text(
        json.dumps({"gpu": torch.cuda.get_device_name(), "batch": size, "step_ms": truth})
    )
    print(name, truth, flush=True)
    return steps[1]


def trace(step, folder):
    schedule = torch.profiler.schedule(wait=0, warmup=2, active=STEPS, repeat=1)
    with torch.profiler.profile(record_shapes=True, schedule=schedule) as profile:
        for _ in range(2 + STEPS):
            step()
            profile.step()
    profile.export_chrome_trace(str(folder / "trace.json"))


if __name__ == "__main__":
    root, steps = Path(sys.argv[1]), {}
    for name in sys.argv[2:] or PROGRAMS:
        try:
            steps[name] = record(name, root / name)
        except Exception:
            traceback.print_exc(limit=-2)
        torch.cuda.empty_cache()
    for name, step in steps.items():  # last, as a profiler slows launches for the rest of the process
        trace(step, root / name)
    with ThreadPoolExecutor() as pool:
        list(pool.map(pack, root.glob("*/trace.json")))
