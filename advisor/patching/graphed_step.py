"""The class that a graph's patch adds to the user's file."""

HELPER = '''
class GraphedStep:
    """Replays a training step as a CUDA graph, captured anew when a shape or an optimizer's setting changes."""

    stream = None

    def __init__(self, step, *optimizers):
        self.step, self.optimizers, self.key = step, optimizers, None

    def __call__(self, *inputs):
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        tensors = [*inputs, *(group["params"][0] for group in groups if group["params"])]
        on_this_gpu = all(x.is_cuda and x.device.index == torch.cuda.current_device() for x in tensors)
        if not on_this_gpu or torch.distributed.is_initialized() or not all(g.get("fused") for g in groups):
            return [y.detach() for y in self.step(*inputs)]
        key = [(x.shape, x.dtype) for x in inputs], [{**g, "params": len(g["params"]), "lr": None} for g in groups]
        if key != self.key:
            self.key, self.graph, self.calls = key, None, 0
        self.calls += 1
        if self.calls <= 3:  # a capture needs warm-up steps on a side stream
            GraphedStep.stream = self.stream or torch.cuda.Stream()
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                outputs = [y.detach() for y in self.step(*inputs)]
            torch.cuda.current_stream().wait_stream(self.stream)
            return outputs
        if self.graph is None:
            self.graph, self.inputs = torch.cuda.CUDAGraph(), [x.clone() for x in inputs]
            self.rates = [torch.zeros((), dtype=torch.float32, device="cuda") for _ in groups]
            originals = [group.copy() for group in groups]
            for group, rate in zip(groups, self.rates):  # in a tensor, the learning rate may change
                group.update(lr=rate, capturable=True)
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.outputs = [y.detach() for y in self.step(*self.inputs)]
            for group, original in zip(groups, originals):
                group.clear()
                group.update(original)
        for rate, group in zip(self.rates, groups):
            rate.fill_(group["lr"])
        for static, x in zip(self.inputs, inputs):
            static.copy_(x)
        self.graph.replay()
        return [y.clone() for y in self.outputs]
'''
