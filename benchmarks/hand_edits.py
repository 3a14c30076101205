"""For six scripts, each action's edit as a user would make it from the report: pairs of old and new text."""

from pathlib import Path

AUTOCAST = "torch.autocast(device, dtype=torch.bfloat16)"
WORKERS = ("shuffle=True)", "shuffle=True, num_workers=8, persistent_workers=True, pin_memory=True)")
MARK = "torch.compiler.cudagraph_mark_step_begin()"
TRANSFORMERS_MARK = f"""class MarkSteps(TrainerCallback):
    def on_step_begin(self, *args, **kwargs):
        {MARK}"""
LIGHTNING_MARK = f"""class MarkSteps(L.Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        if index % trainer.accumulate_grad_batches == 0:
            {MARK}"""


def before(anchor, line):
    return anchor, f"{line}\n{anchor}"


def usual(anchor, *marks):
    """For a script whose one model is named `model`, and is built before `anchor`. `marks` tell graphs of its steps."""
    return {
        "tf32": [before(anchor, 'torch.set_float32_matmul_precision("high")')],
        "cudnn-benchmark": [before(anchor, "torch.backends.cudnn.benchmark = True")],
        "channels-last": [before(anchor, "model = model.to(memory_format=torch.channels_last)")],
        "compile": [before(anchor, "model = torch.compile(model)")],
        "compile-graphs": [before(anchor, 'model = torch.compile(model, mode="reduce-overhead")'), *marks],
    }


def under_autocast(indent, line):
    return f"{indent}{line}", f"{indent}with {AUTOCAST}:\n{indent}    {line}"


def both(template):
    return [before("painter_optimizer = ", template.format(name)) for name in ("painter", "critic")]


# "tick" puts the benchmark's own timer into the loop.
EDITS = {
    "adversarial": usual("painter_optimizer = ")
    | {
        "tick": [before("    real = pictures", "    tick()")],
        "autocast": [under_autocast("    ", line) for line in ("fake = ", "critic_loss = ", "painter_loss = ")],
        "channels-last": both("{0} = {0}.to(memory_format=torch.channels_last)"),
        "fused-optimizer": [("0.999))", "0.999), fused=True)")],
        "compile": both("{0} = torch.compile({0})"),
        "compile-graphs": [
            *both('{0} = torch.compile({0}, mode="reduce-overhead")'),
            before("    real = pic", f"    {MARK}"),
        ],
    },
    "embed_images": usual("frames = ")
    | {
        "tick": [("[model(", "[tick() or model(")],
        "autocast": [("no_grad():", f"no_grad(), {AUTOCAST}:"), (".cpu()", ".float().cpu()")],
        "compile": [before("frames = ", "model.forward = torch.compile(model.forward)")],
        "compile-graphs": [
            before("frames = ", 'model.forward = torch.compile(model.forward, mode="reduce-overhead")'),
            ("or model(", f"or {MARK} or model("),
        ],
    },
    "image_classifier": usual("criterion = ", before("        images, labels = images", f"        {MARK}"))
    | {
        "tick": [before("        optimizer.zero_grad()", "        tick()")],
        "autocast": [under_autocast(" " * 8, line) for line in ("logits = ", "loss = ")],
        "fused-optimizer": [("lr=1e-3", "lr=1e-3, fused=True")],
        "loader-workers": [WORKERS],
    },
    "trainer_finetune": usual("arguments = ")
    | {
        "tick": [
            before("arguments = ", "from transformers import TrainerCallback"),
            before("arguments = ", "class Tick(TrainerCallback):\n    on_step_end = lambda *_, **__: tick()"),
            ("=examples)", "=examples, callbacks=[Tick])"),
        ],
        "autocast": [before("    max_steps", "    bf16=True,")],
        "fused-optimizer": [before("    max_steps", '    optim="adamw_torch_fused",')],
        "compile": [before("    max_steps", "    torch_compile=True,")],
        "compile-graphs": [
            before("    max_steps", '    torch_compile_mode="reduce-overhead",'),
            before("arguments = ", TRANSFORMERS_MARK),
            ("[Tick]", "[Tick, MarkSteps]"),
        ],
        "loader-workers": [
            before("    max_steps", "    dataloader_num_workers=8, dataloader_persistent_workers=True,")
        ],
    },
    "convnext_scaler": usual("optimizer = ", before("    images = torch.randn", f"    {MARK}"))
    | {
        "tick": [before("    images = torch.randn", "    tick()")],
        "fused-optimizer": [("weight_decay=0.05", "weight_decay=0.05, fused=True")],
    },
    "lightning_forecast": usual(
        "trainer = ", before("trainer = ", LIGHTNING_MARK), before("    devices=1", "    callbacks=[MarkSteps()],")
    )
    | {
        "tick": [
            before("    def configure_optimizers", "    on_train_batch_end = lambda *_: tick()"),
            ("fit(Forecaster()", "fit(model"),
            before("windows = ", "model = Forecaster()"),
        ],
        "autocast": [before("    devices=1", '    precision="bf16-mixed",')],
        "fused-optimizer": [("lr=1e-3", "lr=1e-3, fused=True")],
        "loader-workers": [WORKERS],
    },
}


def script(name):
    return Path(__file__).parent / f"programs/tuning/{name}.py"


def edited(name, actions):
    text = script(name).read_text()
    for old, new in (pair for action in ("tick", *actions) for pair in EDITS[name][action]):
        if old not in text:
            raise LookupError(f"{name} no longer holds {old!r}")
        text = text.replace(old, new)
    return text
