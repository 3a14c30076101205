import math

import pytest

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402

from advisor.actions.switch import uncompiled  # noqa: E402
from advisor.runner.steps import CALLS_BEFORE_TRAINING, Watcher, mark_steps  # noqa: E402

BATCH = torch.ones(2, 4)


def watch(iteration, iterations=40, **options):
    """The program found, and the iterations in which a step was said to end."""
    found, ends, hooks = [], [], []

    def announce(program):
        found.append(program)
        hooks.append(mark_steps(program, lambda: ends.append(number)))

    watcher = Watcher(announce, **options)
    try:
        for number in range(iterations):
            iteration(number)
    finally:
        watcher.close()
        watcher.remove_step_hook()
        for hook in hooks:
            hook.close()
    (program,) = found
    return program, [end for end in ends if end >= iterations - 10]


def test_micro_batches_are_one_step():
    model = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def iteration(number):
        model(BATCH).sum().backward()
        if number % 4 == 3:
            optimizer.step()

    program, ends = watch(iteration)
    assert (program.step, program.models, ends) == ("optimizer", [model], [31, 35, 39])


def test_the_rarer_of_two_optimizers_ends_a_step():
    models, optimizers = [nn.Linear(4, 1), nn.Linear(4, 4)], []

    def iteration(number):
        if not number:
            optimizers.extend(torch.optim.SGD(model.parameters(), 0.1) for model in models)
        models[0](models[1](BATCH)).sum().backward()
        optimizers[0].step()
        if number % 5 == 4:
            optimizers[1].step()

    program, ends = watch(iteration)
    assert (program.marker, program.models, ends) == (optimizers[1], models[::-1], [34, 39])


def test_a_step_that_the_scaler_skips_still_ends():
    model, scaler = nn.Linear(4, 1), torch.amp.GradScaler("cpu", init_scale=1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def iteration(number):
        optimizer.zero_grad()
        scaler.scale(model(BATCH).sum() * (torch.inf if number == 35 else 1)).backward()
        scaler.step(optimizer)
        scaler.update()

    assert watch(iteration)[1] == list(range(30, 40))
    assert scaler.get_scale() == 0.5


def test_validation_before_training_is_not_taken_for_inference():
    model, optimizers = nn.Linear(4, 1), []

    def iteration(number):
        optimizers[:] = optimizers or [torch.optim.SGD(model.parameters(), 0.1)]
        loss = model(BATCH).sum()
        if number >= 20:
            loss.backward()
            optimizers[0].step()

    assert watch(iteration)[0].step == "optimizer"


def test_without_an_optimizer_a_pass_through_all_models_is_a_step():
    encoder, denoiser, decoder = (nn.Sequential(nn.Linear(4, 4)) for _ in range(3))

    def iteration(_):
        state = encoder(BATCH)
        for _ in range(20):
            state = denoiser(state)
        decoder(state)

    program, ends = watch(iteration)
    assert (program.step, program.marker, len(program.models), ends) == ("call", decoder, 3, list(range(30, 40)))


@pytest.mark.parametrize(("tokens", "step", "a_call"), [(8, "generate", 1), (128, "generate", 1), (129, "call", 129)])
def test_a_whole_generate_call_is_one_step_unless_it_is_long(tokens, step, a_call):
    class Writer(nn.Linear):
        def generate(self, state):
            forward = self.__call__  # as Transformers does
            for _ in range(tokens):
                state = forward(state)

    model = Writer(4, 4)
    program, ends = watch(lambda _: model.generate(BATCH))
    assert (program.step, ends) == (step, sorted([*range(30, 40)] * a_call))


def test_optimizers_that_step_inside_the_backward_pass_end_no_step():
    model = nn.Linear(4, 1)

    def iteration(number):
        for weight in () if number else model.parameters():
            optimizer = torch.optim.SGD([weight], 0.1)
            weight.register_post_accumulate_grad_hook(lambda _, optimizer=optimizer: optimizer.step())
        model(BATCH).sum().backward()

    program, ends = watch(iteration)
    assert (program.marker, program.optimizers, ends) == (model, [], list(range(30, 40)))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("trains", [False, True])
def test_a_compiled_function_that_holds_the_whole_step_ends_it(trains):
    model, made = nn.Linear(4, 1), {}

    def step():
        loss = model(BATCH).sum()
        if trains:
            loss.backward()
            made["optimizer"].step()

    def iteration(number):
        if not number:
            made["optimizer"] = trains and torch.optim.Adam(model.parameters())
            made["step"] = torch.compile(backend="eager")(step)
        made["step"]()

    assert watch(iteration)[1] == list(range(30, 40))


def test_the_compiler_is_not_given_the_watchers_own_code():
    """It passes over a call with a sparse argument."""

    class Convolution(nn.Linear):
        def forward(self, nodes, edges):
            return torch.spmm(edges, super().forward(nodes))

    model, edges, made = Convolution(4, 1), torch.eye(2).to_sparse(), []
    optimizer = torch.optim.SGD(model.parameters())

    def iteration(_):
        made[:] = made or [torch.compile(model, backend="eager")]
        made[0](BATCH, edges).sum().backward()
        optimizer.step()

    assert watch(iteration)[1] == list(range(30, 40))
    given = {code().co_name for code in torch._dynamo.convert_frame.input_codes.seen if code()}
    assert given & {"forward", "_called", "_holder", "_inside"} == {"forward"}


def test_a_model_that_only_ran_before_the_loop_ends_no_step():
    earlier, model = nn.Linear(4, 4), nn.Linear(4, 4)
    program, ends = watch(lambda number: (earlier if number < 4 else model)(BATCH), 300)
    assert (program.marker, ends) == (model, list(range(290, 300)))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_frozen_model_has_steps_although_it_has_no_weights():
    model = torch.jit.freeze(torch.jit.trace(nn.Linear(4, 4).eval(), BATCH))
    program, ends = watch(lambda _: model(BATCH))
    assert (program.marker, uncompiled(model), ends) == (model, model, list(range(30, 40)))


def test_a_wrapper_that_is_made_anew_in_each_step_gives_way_to_its_model():
    model = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def iteration(_):
        nn.Sequential(nn.Sequential(model))(BATCH).sum().backward()
        optimizer.step()

    assert watch(iteration)[0].models == [model]


def test_a_loaders_worker_drops_the_hook_that_it_was_forked_with(monkeypatch):
    plain, watcher = nn.Module.__call__, Watcher(lambda _: None)
    monkeypatch.setattr(torch.utils.data, "get_worker_info", object)
    try:
        nn.Identity()(BATCH)
        assert nn.Module.__call__ is plain
    finally:
        watcher.close()
        watcher.remove_step_hook()


@pytest.mark.parametrize(("patience_s", "step"), [(0, "call"), (math.inf, "optimizer")])
def test_an_agents_long_evaluation_before_training_is_waited_out(patience_s, step):
    model, optimizers = nn.Linear(4, 1), []

    def iteration(number):
        optimizers[:] = optimizers or [torch.optim.SGD(model.parameters(), 0.1)]
        loss = model(BATCH).sum()
        if number >= CALLS_BEFORE_TRAINING + 20:
            loss.backward()
            optimizers[0].step()

    assert watch(iteration, CALLS_BEFORE_TRAINING + 40, patience_s=patience_s)[0].step == step


def test_a_model_whose_forward_is_called_by_name_is_one_model():
    model, head = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def iteration(_):
        head(model.forward(BATCH)).sum().backward()
        optimizer.step()

    program = watch(iteration)[0]
    assert (program.models, program.by_forward) == ([model, head], [model])
