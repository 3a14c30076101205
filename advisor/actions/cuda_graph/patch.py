import libcst as cst

from advisor.actions.tiny_transfers import patch as tiny_transfers
from advisor.patching import edits, graphs
from advisor.patching.edits import Edit, Lines
from advisor.patching.graphed_step import HELPER
from advisor.patching.interface import Changes, Codemod, Turn
from advisor.patching.source import Left

# Fused, they count steps on the GPU, read their learning rate there, and spare a GradScaler its wait.
_FUSABLE = ("torch.optim.adam.Adam", "torch.optim.adamw.AdamW", "torch.optim.sgd.SGD")
_REPLICATES = ("DataParallel", "data_parallel")


class Patch(Codemod):
    """The function is made anew before each run of the loop, so that what changes between epochs is captured anew."""

    title = "The step as a CUDA graph"
    turn, relieves, frees_host = Turn.GRAPH, "host", True
    excludes = ("compile-graphs", "compile-optimizer")
    examples = (
        """
         total = 0
        +
        +def train_step(x, y):
        +    optimizer.zero_grad()
        +    loss = criterion(model(x), y)
        +    loss.backward()
        +    optimizer.step()
        +    return [loss]
        +
        +train_step = GraphedStep(train_step, optimizer)
         for x, y in loader:
        -    optimizer.zero_grad()
        -    loss = criterion(model(x), y)
        -    loss.backward()
        +    [loss] = train_step(x, y)
             total += loss.item()
        -    optimizer.step()
        """,
        """
         schedule, mean = torch.optim.lr_scheduler.StepLR(optimizer, 1), None
        +
        +def train_step(x, y):
        +    optimizer.zero_grad()
        +    loss = criterion(model(x), y)
        +    loss.backward()
        +    optimizer.step()
        +    return [loss]
        +
        +train_step = GraphedStep(train_step, optimizer)
         for x, y in loader:
        -    optimizer.zero_grad()
        -    loss = criterion(model(x), y)
        -    loss.backward()
        +    [loss] = train_step(x, y)
             if mean is None:
                 mean = loss.item()
             else:
                 mean = 0.9 * mean + 0.1 * loss.item()
             print(f"{mean:.4f}")
        -    optimizer.step()
             schedule.step()
        """,
        """
         for x, y in loader:
             optimizer.zero_grad()
             loss = criterion(model(x), y)
             loss.backward()
             if loss.item() > 100:
                 continue
             optimizer.step()
        """,
        """
         for x, y in loader:
             optimizer.zero_grad()
             loss = criterion(model(x), y)
             loss.backward()
             if loss.item() > 100:
                 optimizer.zero_grad()
             optimizer.step()
        """,
        """
         for step, (x, y) in enumerate(loader):
             optimizer.zero_grad()
             loss = criterion(model(x), y) * min(1, step / 1000)
             loss.backward()
             optimizer.step()
        """,
        """
         model.gain = 1
         for step, (x, y) in enumerate(loader):
             optimizer.zero_grad()
             criterion(model(x) * model.gain, y).backward()
             optimizer.step()
             if step == 1000:
                 model.gain = 2
        """,
        """
         carried = torch.zeros(4, 4)
        +
        +def train_step(x, carried, y):
        +    optimizer.zero_grad()
        +    logits = model(x) + carried
        +    carried = logits.detach()
        +    criterion(logits, y).backward()
        +    optimizer.step()
        +    return [carried]
        +
        +train_step = GraphedStep(train_step, optimizer)
         for x, y in loader:
        -    optimizer.zero_grad()
        -    logits = model(x) + carried
        -    carried = logits.detach()
        -    criterion(logits, y).backward()
        -    optimizer.step()
        +    [carried] = train_step(x, carried, y)
        """,
        """
         model.train()
        +
        +def train_step(x):
        +    size = len(x)
        +    label = torch.full((size,), 1, device=device)
        +    logits = model(x)
        +    criterion(logits, label).backward()
        +    real = logits.mean()
        +    label.fill_(0)
        +    logits = model(-x)
        +    criterion(logits, label).backward()
        +    optimizer.step()
        +    optimizer.zero_grad()
        +    return [real]
        +
        +train_step = GraphedStep(train_step, optimizer)
         for x, y in loader:
        -    size = len(x)
        -    label = torch.full((size,), 1, device=device)
        -    logits = model(x)
        -    criterion(logits, label).backward()
        -    real = logits.mean().item()
        -    label.fill_(0)
        -    logits = model(-x)
        -    criterion(logits, label).backward()
        -    optimizer.step()
        -    optimizer.zero_grad()
        +    [real] = train_step(x)
        +    real = real.item()
             assert type(real) is float
        """,
        """
         for epoch in range(2):
             for x, y in loader:
                 optimizer.zero_grad()
                 criterion(model(x), y).backward()
                 optimizer.step()
             held_out = criterion(model(data.tensors[0]), data.tensors[1])
        """,
        """
         weights = {"loss": 1}
         for step, (x, y) in enumerate(loader):
             optimizer.zero_grad()
             (criterion(model(x), y) * weights["loss"]).backward()
             optimizer.step()
             weights["loss"] = 1 + step // 1000
        """,
        """
         others = iter(torch.randn(99, 4, 8))
         for x, y in loader:
             optimizer.zero_grad()
             criterion(model(x + next(others)), y).backward()
             optimizer.step()
        """,
        """
         import random
         for x, y in loader:
             optimizer.zero_grad()
             loss = criterion(model(x), y) * random.random()
             loss.backward()
             optimizer.step()
        """,
        """
         schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1000)
         for x, y in loader:
             optimizer.zero_grad()
             criterion(model(x), y).backward()
             schedule.step()
             optimizer.step()
        """,
        """
         class Meter:
             sum = 0
             def update(self, value):
                 global latest
                 self.sum = latest = self.sum + value
         model, hits = nn.DataParallel(model), Meter()
        +
        +def train_step(x, y):
        +    logits = model(x)
        +    right = (logits.argmax(1) == y).sum()
        +    optimizer.zero_grad()
        +    criterion(logits, y).backward()
        +    optimizer.step()
        +    return [right]
        +
        +if torch.cuda.device_count() == 1:  # a graph cannot hold DataParallel's replicas
        +    train_step = GraphedStep(train_step, optimizer)
         for x, y in loader:
        -    logits = model(x)
        -    right = (logits.argmax(1) == y).sum()
        +    [right] = train_step(x, y)
             hits.update(right / len(x))
        -    optimizer.zero_grad()
        -    criterion(logits, y).backward()
        -    optimizer.step()
        """,
        """
         gain = 1
         def anneal():
             global gain
             gain *= 0.9
         for x, y in loader:
             optimizer.zero_grad()
             criterion(model(x) * gain, y).backward()
             optimizer.step()
             anneal()
        """,
        """
         seen = []
         for x, y in loader:
             optimizer.zero_grad()
             loss = criterion(model(x), y)
             seen.append(loss.detach())
             (loss / max(seen)).backward()
             optimizer.step()
        """,
        """
         scaler = torch.amp.GradScaler("cpu")
        +
        +def train_step(x, y):
        +    scaler.scale(criterion(model(x), y)).backward()
        +    scaler.unscale_(optimizer)
        +    scaler.step(optimizer)
        +    scaler.update()
        +    optimizer.zero_grad()
        +    return []
        +
        +train_step = GraphedStep(train_step, optimizer)
         for x, y in loader:
        -    scaler.scale(criterion(model(x), y)).backward()
        -    scaler.unscale_(optimizer)
        -    scaler.step(optimizer)
        -    scaler.update()
        -    optimizer.zero_grad()
        +    train_step(x, y)
        """,
        """
         scaler = torch.amp.GradScaler("cpu")
         for x, y in loader:
             optimizer.zero_grad()
             scaler.scale(criterion(model(x), y)).backward()
             scaler.step(optimizer)
             print(scaler.get_scale())
             scaler.update()
        """,
    )

    def changes(self) -> Changes:
        try:
            step = graphs.Step(self.project)
        except Left:
            step = graphs.Step(self.project, wide=True)
        for optimizer in self.places.optimizers:
            if optimizer.kind not in _FUSABLE:
                raise step.source.left(step.statements[-1], "only Adam, AdamW and SGD are captured")
            if not optimizer.fused:
                self.needs = ["fused-optimizer"]
        self._refuse_syncs(step)
        wrappers = {model.wrapper for model in self.places.models if model.wrapper}
        if others := wrappers - ({"DataParallel"} if self.places.gpus <= 1 else set()):
            raise Left(f"the model is wrapped in {min(others)}")
        for source, call in self.project.calls_of("wandb.watch")[:1]:
            self.risk(source.left(call, "a graph would not call the hooks that this adds"))
        for doubt in step.doubts():
            self.risk(doubt)
        source, helper = step.source, step.source.fresh("GraphedStep")
        code = HELPER.replace("GraphedStep", helper).replace("torch.", f"{source.torch}.")
        may_replicate = bool(wrappers) or any(self.project.naming(*_REPLICATES))  # with other options
        yield from self._extracted(step, helper, on_one_gpu=may_replicate and self.places.gpus <= 1)
        yield edits.define(source, code, above=step.loop)

    def _refuse_syncs(self, step: graphs.Step) -> None:
        """But for the reads that move behind the graph, and the waits that the patches it needs do away with."""
        inner = step.lines
        copies = (each for each in tiny_transfers.Patch(self.project).changes() if isinstance(each, Edit))
        mended = {f"{each.source.path}:{line}" for each in copies for line in each.source.lines(each.node)}
        self.needs += ["tiny-transfers"] * bool(mended & inner.keys())
        mended |= {f"{each.stepped[-1].path}:{each.stepped[-1].line}" for each in self.places.optimizers if each.scaled}
        for site in sorted(self.project.run.syncs.keys() & inner.keys() - mended):
            raise Left("a graph cannot hold this wait for the GPU", *inner[site])

    @staticmethod
    def _extracted(step: graphs.Step, helper: str, on_one_gpu: bool) -> Changes:
        source, name = step.source, step.source.fresh("train_step")
        inputs, outputs = ", ".join(step.inputs), ", ".join(step.outputs)
        places = list(map(source.siblings(step.statements[0]).index, step.statements))
        body: Lines = []

        def take(groups: list[Lines]) -> list[Lines]:
            first, *rest = (line for place in places for line in groups[place])
            body[:] = [first.with_changes(leading_lines=[line for line in edits.leading(first) if line.comment]), *rest]
            unpacked = outputs if len(step.outputs) > 1 else f"[{outputs}]"
            call = edits.parsed(f"{unpacked} = {name}({inputs})" if outputs else f"{name}({inputs})")[0]
            call = call.with_changes(leading_lines=[line for line in edits.leading(first) if not line.comment])
            reads = (edits.parsed(f"{name} = {name}.item()")[0] for name in step.deferred if name in step.outputs)
            return [
                [call, *reads] if n == places[0] else [] if n in places else group for n, group in enumerate(groups)
            ]

        def define(groups: list[Lines]) -> list[Lines]:
            place = source.siblings(step.loop).index(step.loop)
            wrapped = f"{name} = {helper}({name}, {', '.join(step.optimizers)})"
            if on_one_gpu:
                test = f"{source.torch}.cuda.device_count() == 1"
                wrapped = f"if {test}:  # a graph cannot hold DataParallel's replicas\n    {wrapped}"
            function, wrapping = edits.parsed(f"def {name}({inputs}):\n    return [{outputs}]\n\n{wrapped}")
            block = cst.ensure_type(cst.ensure_type(function, cst.FunctionDef).body, cst.IndentedBlock)
            function = function.with_changes(
                body=block.with_changes(body=[*body, *block.body]), leading_lines=edits.blank(place > 0)
            )
            groups[place][-1:-1] = [function, wrapping]
            return groups

        yield from (Edit(source, read, "node", lambda old: old.func.value) for read in step.deferred.values())
        yield Edit(source, step.loop.body, "last", take)
        yield Edit(source, source.parent(step.loop), "last", define)
