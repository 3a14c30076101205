from advisor.patching import edits
from advisor.patching.compiling import Compiles
from advisor.patching.interface import Changes
from advisor.patching.source import Left, argument, method


class Patch(Compiles):
    title = "torch.compile"
    examples = (
        """
         criterion = lambda logits, y: nn.functional.cross_entropy(logits, y)
        +compiled_model = torch.compile(model, dynamic=False)
         for x, y in loader:
        -    criterion(model(x), y).backward()
        +    criterion(compiled_model(x), y).backward()
             optimizer.step()
         model(x[:1])
        """,
        """
         def step(net, x, y):
             criterion(net(x), y).backward()
             optimizer.step()
         for fold in range(2):
             model = Net()
             optimizer = torch.optim.SGD(model.parameters())
        +    model.compile()
             for x, y in loader:
                 step(model, x, y)
        """,
        """
        +compiled_model = torch.compile(model)
         for size, (x, y) in enumerate(loader):
        -    model(x.repeat(size + 1, 1)).sum().backward()
        +    compiled_model(x.repeat(size + 1, 1)).sum().backward()
             optimizer.step()
        """,
        """
         def build(wanted=True):
             net = None
             if wanted:
                 net = Net()
        +    if net is not None:
        +        net.compile()
             return {"net": net}, torch.optim.SGD(net.parameters())
         def step(net, x, y):
             criterion(net(x), y).backward()
             optimizer.step()
         parts, optimizer = build()
         for x, y in loader:
             step(x=x, y=y, **parts)
        """,
        """
         def step(net, x, y):
             criterion(net(x), y).backward()
             optimizer.step()
         for x, y in loader:
             step(model, x, y)
         model.out.register_forward_hook(print)
        """,
        """
        +compiled_model = torch.compile(model, dynamic=False)
         for x, y in loader:
        -    criterion(model.forward(x), y).backward()
        +    criterion(compiled_model(x), y).backward()
             optimizer.step()
        """,
        """
         def step(net, x, y):
             criterion(net.forward(x), y).backward()
             optimizer.step()
         for x, y in loader:
             step(model, x, y)
        """,
        """
        -COMPILE = False
        +COMPILE = True
         if len(data) and COMPILE:
             model = torch.compile(model)
         train()
        """,
        """
        -COMPILE = False
        +COMPILE = True
         if COMPILE:
             if len(data) > 1000:
                 criterion = torch.compile(criterion)
             model = torch.compile(model)
         train()
        """,
        """
         if len(data) > 1000:
             model = torch.compile(model)
         train()
        """,
    )

    def changes(self) -> Changes:
        if own := list(self.own_switch()):
            yield from own
        elif self.places.trainer == "transformers":
            yield from self.trainer_setting("torch_compile", "True")
        elif self.places.trainer:
            yield from self._fitted()
        else:
            for model in self.project.plain_models():
                try:
                    yield from list(self.compiled(model))
                except Left as left:
                    self.left.append(left)

    def _fitted(self) -> Changes:
        """Lightning unwraps the result, so a checkpoint keeps its keys."""
        for frame in (frame for stack in self.places.backwards[:1] for frame in stack):
            source = self.project.source(frame.path)
            for call in source.calls_at(frame.line):
                if method(call, "fit") and (model := argument(call, "model", 0)):
                    yield edits.pass_to(source, model, f"{source.torch}.compile")
                    return
        raise Left("the trainer's fit() is not called in your files")
