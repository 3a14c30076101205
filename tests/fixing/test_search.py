"""The choice of changes, on a made-up machine whose times and losses follow from the lines that a patch adds."""

import math
import random
from dataclasses import asdict, replace

import pytest

from advisor.fixing import candidates, heading
from advisor.fixing.candidates import Candidate
from advisor.fixing.offer import Change, Offer, _confirmed, _shares, make
from advisor.fixing.search import Search
from advisor.patching import edits
from advisor.patching.interface import Codemod, Turn
from advisor.patching.source import Left, Source
from advisor.runner.manifest import Record, Stop
from advisor.runner.source import summary
from advisor.runner.source.bench import Bench, Variant
from advisor.runner.source.learning import Learning, disagreement
from advisor.runner.source.places import Places

SOURCE = Source("train.py", b"x = 1\n")


def candidate(name, options=(), needs=(), **traits):
    patch = type(
        "Patch", (Codemod,), {"title": name, "__init__": lambda self: None, "needs": needs, "risks": [], **traits}
    )()
    own = [] if options else [edits.after(SOURCE, SOURCE.module.body[0], name)]
    return Candidate(name, patch, own, list(options))


def search(found, step, loss=lambda on, redrawn: 1.0, noise=0.0, seed=0, starts=math.inf, gpu=None, loading=None):
    """Times are milliseconds. The result's `started` lists the changes of each start."""
    chance, started = random.Random(seed), []

    def send(order):
        started.append(on := {*order.files.get("train.py", b"").decode().split()[3:], *order.arguments})
        if "crash" in on or len(started) > starts:
            return Record(stop=Stop("raised" if "crash" in on else "budget", "KeyError", 0)), None
        value = loss(on, order.errand.redrawn)
        learnt = Learning(losses=[value] * 5 if value else [], gpu_ns=gpu and 1e6 * gpu(on))
        step_ns = int(1e6 * step(on) * (1 + chance.uniform(-noise, noise)))
        return Record(step_ns=[step_ns], loading=loading(on) if loading else 0), {
            "learnt": asdict(learnt),
            "places": None,
        }

    result = Search(Bench(send, Record()), found, has_workers=bool(loading))
    result.run()
    result.started = started
    return result


def factors(**given):
    return lambda on: math.prod(given.get(name, 1) for name in on)


def test_only_what_pays_runs_and_agrees_is_chosen():
    found = list(map(candidate, ["good", "idle", "slow", "crash", "wrong"]))
    step = factors(good=0.8, idle=0.99, slow=1.2, crash=0.1, wrong=0.1)
    result = search(found, step, loss=lambda on, _: 1.1 if "wrong" in on else 1)
    assert result.chosen == {"good"}
    assert [result.races[name].new.fault for name in ("crash", "wrong")] == ["KeyError", "the loss moved by 10.00%"]


def test_other_random_numbers_excuse_only_a_change_that_draws_them():
    found = [candidate("draws", redraws="noise"), candidate("exact", redraws="nothing")]
    for each, chosen in zip(found, ({"draws"}, set()), strict=True):
        result = search(
            [each], lambda on: 0.5 if on else 1, loss=lambda on, redrawn: 1.1 if on or redrawn == "noise" else 1
        )
        assert result.chosen == chosen


ON_THE_GPU = [candidate("cast", relieves="gpu", turn=Turn.HALF), candidate("layout", relieves="gpu")]
ON_THE_HOST = [
    candidate("copies", relieves="host", turn=Turn.WASTE),
    candidate("graph", relieves="host", turn=Turn.GRAPH, frees_host=True),
]


def test_a_gpu_bound_step_gets_one_start_for_each_change_to_the_gpu_and_none_for_the_host():
    gpu = factors(cast=0.5, layout=0.9)
    result = search([*ON_THE_HOST, *ON_THE_GPU], gpu, gpu=gpu)
    assert result.started == [set(), {"cast"}, {"cast", "layout"}]
    assert not result.can_gain("graph")


def test_the_search_follows_the_limit_and_drops_what_a_graph_makes_needless():
    def step(on):
        return max(gpu(on), 0 if "graph" in on else 10 + 2 * ("cast" in on) - 3 * ("copies" in on))

    def gpu(on):
        return 2 if "cast" in on else 3

    result = search([*ON_THE_GPU, *ON_THE_HOST], step, gpu=gpu)
    assert result.chosen == {"cast", "graph"}
    assert all("graph" in on for on in result.started if "cast" in on)


@pytest.mark.parametrize(("compiled", "chosen"), [(4, {"cast", "compile"}), (11, set())])
def test_a_change_that_cuts_only_the_gpus_time_stays_if_a_later_one_frees_the_cpu(compiled, chosen):
    def step(on):
        return max(gpu(on), compiled if "compile" in on else 10 + ("cast" in on))

    def gpu(on):
        return 3 if "cast" in on else 10

    found = [ON_THE_GPU[0], candidate("compile", turn=Turn.COMPILER)]
    assert search(found, step, gpu=gpu).chosen == chosen
    assert not search(found, step, gpu=gpu, starts=2).chosen


def test_a_small_saving_is_tried_again_once_the_step_is_short():
    def step(on):
        return (20 if "cast" in on else 100) - 2 * ("fuse" in on)

    assert search([candidate("fuse", turn=Turn.WASTE), ON_THE_GPU[0]], step, gpu=step).chosen == {"cast", "fuse"}


def test_nothing_is_tried_on_a_step_that_runs_at_the_pace_of_its_workers():
    assert search(ON_THE_HOST, factors(), gpu=lambda _: 0.1, loading=lambda _: 0.8).started == [set()]


def test_workers_that_gained_nothing_are_tried_again_once_the_step_outruns_the_loader():
    """As in DCGAN: a batch takes 9 ms, behind a step of 16."""

    def step(on):
        return max(5 if "graph" in on else 16, 0 if "workers" in on else 9)

    def loading(on):
        return 0.45 if on == {"graph"} else 0.1

    found = [candidate("workers", relieves="input", turn=Turn.INPUT), ON_THE_HOST[1]]
    assert search(found, step, gpu=lambda _: 3, loading=loading).chosen == {"workers", "graph"}


def test_an_edit_that_needs_a_switch_is_timed_with_it_and_takes_the_place_of_the_switch_alone():
    graphs = replace(candidate("graphs", excludes=("plain",), turn=Turn.COMPILER), options=["compile"])
    result = search([candidate("plain", options=["compile"]), graphs], factors(compile=0.8, graphs=0.5))
    assert (result.chosen, result.switches()) == (set(), {"graphs"})
    assert all("compile" in on for on in result.started if "graphs" in on)
    change, figures = Change("graphs", "Graphs", options=["--compile"]), _confirmed(result, frozenset({"graphs"}))
    assert heading.lines(Offer(switches=[change], dormant=[change], switched=figures))[1:-1] == [
        "With --compile on the command line:",
        "  A step takes 400 µs instead of 1.00 ms: 60% less (2 and 3 starts, which differ by up to 0%).",
        "  Over the first steps, the loss moves by 0%; the original's moves by 0% with other random numbers.",
        "  Warm-up: under 2 s.",
        "  In the patch, but only in effect then: Graphs.",
    ]


def test_results_that_cannot_be_seen_rule_out_an_edit_but_not_the_programs_own_switch():
    """As in gpt-fast, whose --compile puts the model inside a compiled function."""
    found = [candidate("edit"), candidate("own", options=["compile"])]
    result = search(found, factors(edit=0.5, compile=0.1), loss=lambda on, _: None if on else 1)
    assert (result.chosen, result.switches()) == (set(), {"own"})
    assert result.races["edit"].new.fault == "it shows no loss or output to compare"
    costs = summary.costs(_confirmed(result, frozenset({"own"})))
    assert costs[0] == "The results could not be seen, and so were not compared."


@pytest.mark.parametrize(
    ("needed", "chosen"), [("layout", {"cast", "layout"}), ("tune", {"cast", "tune"}), ("nothing", set())]
)
def test_a_change_that_loses_alone_is_tried_with_those_that_may_help_it(needed, chosen):
    """As in minDiffusion, whose step is 44% longer in BF16, and 60% shorter with the convolutions' settings too."""

    def step(on):
        return 1 if "cast" not in on else 0.4 if needed in on else 1.44

    cast = candidate("cast", relieves="gpu", turn=Turn.HALF, helped_by=("layout", "tune"))
    result = search([cast, ON_THE_GPU[1], candidate("tune", relieves="gpu")], step, gpu=step)
    assert result.chosen == chosen
    assert result.started[:4] == [set(), {"cast"}, {"layout"}, {"cast", "layout"}]
    assert len(result.started) <= 8


def test_a_switch_that_won_against_one_disturbed_start_is_not_offered():
    times = iter([30, 20, 20, 20, 20, 20, 20])
    result = search([candidate("own", options=["amp"])], lambda _: next(times))
    assert not result.switches()
    assert result.started[:2] == [set(), {"amp"}]


def test_a_better_change_takes_the_place_of_one_that_it_excludes_and_brings_what_it_needs():
    found = [candidate("base"), candidate("one"), candidate("other", excludes=("one",), needs=["base"])]
    assert search(found, factors(one=0.8, other=0.5)).chosen == {"base", "other"}


def test_a_switch_is_timed_on_top_of_the_patch_and_is_no_part_of_it():
    result = search([candidate("own", options=["amp"]), candidate("good")], factors(amp=0.5, good=0.8))
    assert (result.chosen, result.switches()) == ({"good"}, {"own"})
    assert result.races["own"].new.step_ns == pytest.approx(0.4e6)


@pytest.mark.parametrize(("patched_ms", "stated"), [(10, None), (8, 0.2)])
def test_a_machine_that_is_busy_only_for_the_original_gives_a_patch_no_credit(patched_ms, stated):
    def send(order):
        step_ms, crowded = (patched_ms, 0) if order.files else (40, 0.75)
        answer = {"learnt": asdict(Learning(losses=[1.0] * 5)), "places": None}
        return Record(step_ns=[step_ms * 1_000_000], crowded=crowded), answer

    result = Search(Bench(send, Record()), [candidate("fuse")])
    result.run()
    assert bool(result.chosen) == bool(stated)
    figures = summary.measure(result.bench, result.variant(frozenset({"fuse"})), 0)
    assert (figures.gains, figures.saving) == (bool(stated), pytest.approx(stated or 0))
    assert "75% of a step was a wait for a free core. The times leave that out." in "".join(summary.costs(figures))


def test_one_disturbed_start_of_the_original_does_not_hide_a_large_gain():
    """DCGAN's steps on an H200, and then with a CUDA graph, which must earn a tenth."""
    bench = search([], factors()).bench
    bench.original.laps, bench.original.crowded = [18.5, 18.4, 22.8, 16.1], [0] * 4
    verdicts = [bench.is_clear(Variant(laps=[step], crowded=[0]), bench.original, by=0.1) for step in (11.1, 15.5)]
    assert verdicts == [True, False]


def test_noise_is_seldom_taken_for_a_gain():
    chosen = [search([candidate("idle")], factors(), noise=0.1, seed=seed).chosen for seed in range(200)]
    assert sum(map(bool, chosen)) <= 16  # three wins of three come once in twenty: 10, give or take 3


@pytest.mark.parametrize("seed", range(4))
def test_on_any_machine_the_search_ends_soon_with_a_whole_patch_that_is_no_slower(seed):
    chance = random.Random(seed)
    found = [
        candidate("copies", relieves="host", turn=Turn.WASTE),
        candidate("fuse", turn=Turn.WASTE),
        candidate("graph", relieves="host", turn=Turn.GRAPH, frees_host=True, needs=["fuse"]),
        candidate("tf32", relieves="gpu", turn=Turn.TF32),
        candidate("cast", relieves="gpu", turn=Turn.HALF, rounding="half", excludes=("tf32",), helped_by=["layout"]),
        candidate("layout", relieves="gpu"),
        candidate("compile", turn=Turn.COMPILER),
    ]
    for _ in range(25):
        host, gpu = (factors(**{each.id: chance.choice([0.3, 0.9, 1, 1, 1.2]) for each in found}) for _ in range(2))
        scale, starts = chance.choice([0.3, 1, 3]), chance.choice([3, 6, math.inf, math.inf])

        def step(on, host=host, gpu=gpu, scale=scale):
            return max(scale * host(on), gpu(on))

        result = search(found, step, gpu=gpu, starts=starts)
        assert len(result.started) <= 25
        assert not {"tf32", "cast"} <= result.chosen
        assert "fuse" in result.chosen or "graph" not in result.chosen
        assert result.is_late or step(result.chosen) <= step([])
        assert sum(each.share or 0 for each in _shares(result, 0.5)) == pytest.approx(0.5 * bool(result.chosen))


def test_a_start_that_the_budget_cuts_short_is_no_fault_of_the_change():
    result = search([candidate("good"), candidate("late")], factors(good=0.5, late=0.5), starts=2)
    assert (result.chosen, list(result.races), result.is_late) == ({"good"}, ["good"], True)


@pytest.mark.parametrize(
    ("changed", "why"),
    [
        ({}, None),
        ({"losses": [2.0, math.nan]}, "the loss was not finite"),
        ({"travel": [0.0, 0.0]}, "the weights' movement changed by 100%"),
        ({"passes": [2, 4]}, "its step has another number of backward passes"),
    ],
)
def test_the_same_loss_is_not_enough(changed, why):
    usual = {"losses": [2.0, 1.0], "travel": [0.1, 0.2], "passes": [1, 2]}
    assert disagreement(Learning(**usual), Learning(**usual | changed), 1e-3, Learning(**usual)) == why


@pytest.mark.parametrize(("travel", "agrees"), [(0.132, True), (0.0, False), (0.2, False)])
def test_other_batches_may_take_the_weights_a_third_further_but_not_twice_as_far(travel, agrees):
    before, after = (Learning(losses=[1.0], travel=[each]) for each in (0.1, travel))
    assert (disagreement(before, after, 1e-3, before, other_batches=True) is None) == agrees


def test_a_program_with_nothing_to_compare_gets_no_patch():
    assert disagreement(Learning(), Learning(), 1e-3, Learning()) == "the program shows no loss or output to compare"


def test_an_empty_patch_says_what_limits_the_step_and_whether_the_machine_was_quiet():
    offer = Offer(needless=[Change("tf32", "TF32")], in_use=["Autocast"], spread=1.6, busy=0.11, loading=0.78)
    assert heading.lines(offer)[1:] == [
        "Starts of one source differed by up to 160%, which may hide a gain. "
        "Does another job share the GPU or the cores?",
        "In use already: Autocast.",
        "Not tried, as they do little for a step that waits for data 78% of the time and keeps the GPU 11% busy: TF32.",
    ]


def test_a_change_that_won_only_its_first_race_is_not_said_to_have_had_no_gain(monkeypatch):
    times = iter([5, 20, 20])

    def send(order):
        answer = {"learnt": asdict(Learning(losses=[1.0])), "places": asdict(Places())}
        return Record(step_ns=[1_000_000 * (next(times) if order.files else 10)]), answer

    monkeypatch.setattr(candidates, "for_run", lambda *_: [candidate("fuse", left=[])])
    found = make(send, Record(), [], 60, unsafe=False)
    assert (found.after, found.dropped) == ({}, [])
    assert heading.lines(found)[-1] == "Seemed to gain, but not when timed again: fuse."


def test_edits_that_would_use_up_the_budget_leave_time_for_the_programs_own_switch(monkeypatch):
    """As in Pytorch-UNet, whose --amp saves more than any edit. A start takes 10 s."""
    now = [0]

    def send(order):
        now[0] += 10
        answer = {"learnt": asdict(Learning(losses=[1.0])), "places": asdict(Places())}
        return Record(step_ns=[5_000_000 if order.arguments else 10_000_000]), answer

    found = [*(candidate(f"idle{n}", left=[]) for n in range(20)), candidate("cast", options=["--amp"], left=[])]
    monkeypatch.setattr("time.time", lambda: now[0])
    monkeypatch.setattr(candidates, "for_run", lambda *_: found)
    offer = make(send, Record(), [], 100, unsafe=False)
    assert ([each.id for each in offer.switches], offer.switched.saving) == (["cast"], 0.5)
    assert len(offer.dropped) == 7


def test_places_that_are_left_for_one_reason_share_a_line():
    left = [("Compile", Left("it is odd", "a.py", line)) for line in (6, 7)] + [("Fuse", Left("it is foreign"))]
    expected = ["Left: a.py:6, a.py:7: it is odd (Compile).", "Left: it is foreign (Fuse)."]
    assert heading.lines(Offer(left=left))[1:] == expected
