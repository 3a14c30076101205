import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import advisor
from tests.paths import FIXTURES, MEASURED

SERVING = FIXTURES / "formats/serving"
TEXT = (SERVING / "vllm-overloaded.txt").read_text()
SAVED = json.loads((SERVING / "vllm-overloaded.json").read_text())
KEEPS_UP = {"request_rate": 5.2, "mean_ttft_ms": 150, "median_ttft_ms": 140, "p99_ttft_ms": 300}


def saved(path, **changes):
    path.write_text(json.dumps({key: value for key, value in (SAVED | changes).items() if key != "output_throughput"}))
    return path


def test_an_overloaded_server_queues():
    advice = advisor.analyze(SERVING / "vllm-overloaded.txt")
    load = advice.serving.load
    assert (load.bottleneck, load.served_rate, load.tokens_per_second) == ("queue", 5, 1005)
    # 30.2 s less the 0.2 s between requests; 200 later tokens of 40 ms, for 5 requests a second.
    assert (load.queue_ns, load.request_ns, load.batch) == (30e9, 38.2e9, 40)
    assert [finding.rule for finding in advice.findings] == ["request-queueing"]
    assert "the first token takes 29.5 s (TTFT) and each later one 40.5 ms" in advice.to_markdown(brief=True)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: json.dumps(SAVED, indent=2),
        lambda text: json.dumps({key: str(value) for key, value in SAVED.items()}),
        lambda text: "".join(f"INFO 05-01 10:00:00 [serve.py:9] {line}\r\n" for line in text.splitlines()),
        lambda text: text.replace(".", ","),
        lambda text: "".join(f"| {line.replace(':', ' |')} |\n" for line in text.splitlines()[5:] if ":" in line),
    ],
    ids=["json", "numbers as text", "log", "decimal comma", "markdown"],
)
def test_every_form_gives_the_same_figures(tmp_path, retype):
    (tmp_path / "result").write_text(retype(TEXT))
    assert advisor.analyze(tmp_path / "result").serving == advisor.analyze(SERVING / "vllm-overloaded.txt").serving


@pytest.mark.parametrize(
    ("changes", "overloaded"),
    [
        ({}, True),
        ({"max_concurrency": 64}, False),  # the client holds the rest back
        # 20 requests are sent in 2 s, and the last one decodes for 8 s.
        (
            {"completed": 20, "num_prompts": 20, "request_rate": 10, "duration": 10.2, "total_output_tokens": 4020},
            False,
        ),
    ],
)
def test_a_low_rate_alone_is_no_overload(tmp_path, changes, overloaded):
    advice = advisor.analyze(saved(tmp_path / "result.json", **changes))
    assert (advice.serving.load.overloaded, "are offered" in advice.to_markdown()) == (overloaded, overloaded)


def test_prefills_that_interrupt_decoding_are_not_a_queue():
    advice = advisor.analyze(SERVING / "sglang-stalled.txt")
    assert (advice.serving.load.bottleneck, advice.serving.load.max_concurrency) == ("decode", 16)
    assert [(f.rule, "--chunked-prefill-size" in f.fix) for f in advice.findings] == [("prefill-stalls", True)]


def test_a_sweep_holds_several_runs(tmp_path):
    first, second = (advisor.analyze(SERVING / "sglang-sweep.jsonl", run=run) for run in (1, 2))
    assert (first.serving.token_ns, second.serving.token_ns, first.findings) == (12e6, 14e6, [])
    assert "2 separate runs" in " ".join(first.warnings)
    (tmp_path / "log").write_text(TEXT + TEXT.replace("12.0", "15.0"))
    assert [advisor.analyze(tmp_path / "log", run=run).serving.load.offered_rate for run in (1, 2)] == [12, 15]
    page = advisor.analyze(tmp_path / "log").to_markdown()
    assert (page.startswith("# Run 1 of 2 · "), "| 2 | 15 | 5 | 1,005 | 29.5 s | 40.5 ms | 38.2 s |" in page) == (
        True,
        True,
    )


def sweep(path, *runs):
    """Each is a framework, the requests a second offered and served, and the requests lost."""
    base = {key: value for key, value in SAVED.items() if key not in ("output_throughput", "failed")}
    records = [
        base
        | {"framework": name, "request_rate": offered, "duration": 600 / served, "num_prompts": 600 + lost}
        | {"mean_ttft_ms": 150 if offered <= served else 30_000}
        for name, offered, served, lost in runs
    ]
    path.write_text(json.dumps(records))
    return advisor.analyze(path).to_markdown()


def test_a_sweep_leads_with_where_it_saturates(tmp_path):
    page = sweep(tmp_path / "runs.json", ("a", 1, 1, 0), ("a", 5, 5, 0), ("a", 9, 5.1, 0), ("b", 9, 4, 200))
    assert page.startswith("# Run 2 of 4 · Throughput levels off at about 5 requests a second")
    assert "did not complete, and are in no figure: 25% in run 4 (`b`)" in page
    assert "not its capacity" not in page


def test_a_sweep_that_still_rises_shows_no_capacity(tmp_path):
    page = sweep(tmp_path / "runs.json", ("a", 1, 1, 0), ("a", 5, 5, 0))
    assert page.startswith("# Run 2 of 2 · Decoding")
    assert "not its capacity" in page


def test_the_floor_is_the_weights_over_the_bandwidth():
    advice = advisor.analyze(SERVING / "sglang-sweep.jsonl", gpu="H200", model_size="24GB", run=1)
    assert (advice.serving.floor_ns, "takes 2.4 times that" in advice.to_markdown()) == (5e6, True)
    too_large = advisor.analyze(SERVING / "sglang-sweep.jsonl", gpu="H200", model_size="140GB")
    assert "what one GPU reads" in too_large.to_markdown()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace(" 600 ", " 0 "), "no request"),
        (TEXT[: TEXT.index("Total generated")], "total generated tokens"),
        (TEXT[: TEXT.index("Mean TTFT")], "time to first token"),
        (TEXT.replace("120600", "12060"), "throughput is not"),
    ],
    ids=["all failed", "cut early", "cut late", "mistyped"],
)
def test_a_result_that_cannot_be_right_is_refused(tmp_path, text, message):
    (tmp_path / "result").write_text(text)
    with pytest.raises(advisor.AdvisorError, match=message):
        advisor.analyze(tmp_path / "result")


ANYTHING = (
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3) | st.just([]) | st.just(10**400)
)


@given(st.dictionaries(st.sampled_from(sorted(SAVED)), ANYTHING, max_size=3))
def test_any_values_give_a_report_or_a_refusal(tmp_path_factory, changes):
    path = saved(tmp_path_factory.mktemp("fuzz") / "result.json", **changes)
    try:
        advice = advisor.analyze(path)
    except advisor.AdvisorError:
        return
    assert "## Serving" in advice.to_markdown()
    assert advisor.diff(advice, advice).to_markdown().startswith("# No change beyond the noise")


def test_an_overloaded_server_is_compared_by_throughput(tmp_path):
    result = advisor.diff(SERVING / "vllm-overloaded.txt", saved(tmp_path / "after.json", duration=96.0))
    assert (result.verdict, result.saving) == ("faster", pytest.approx(0.2))
    assert "| Tokens/s | 1,005 | 1,256 |" in result.to_markdown()


def test_one_that_keeps_up_is_compared_by_latency(tmp_path, cli):
    before = saved(tmp_path / "before.json", **KEEPS_UP)
    after = saved(tmp_path / "after.json", **KEEPS_UP, mean_tpot_ms=50, mean_itl_ms=50)
    assert advisor.diff(before, after).saving == pytest.approx(1 - (150 + 200 * 50) / (150 + 200 * 40), abs=1e-4)
    assert cli("diff", before, after, "--fail-above", "10%")[0] == 1


def test_a_result_without_its_settings_is_not_taken_for_a_burst(tmp_path):
    """Both ran for 120 s, as the rate set that. Throughput would hide that tokens got slower."""
    unstated = KEEPS_UP | {"request_rate": None}
    after = saved(tmp_path / "after.json", **unstated, mean_tpot_ms=50, mean_itl_ms=50)
    assert advisor.diff(saved(tmp_path / "before.json", **unstated), after).verdict == "slower"
    burst = advisor.analyze(saved(tmp_path / "burst.json", request_rate="inf", mean_ttft_ms=56_000))
    assert (burst.serving.load.saturated, burst.findings[0].title) == (True, "Measure at the rate that you expect")


def test_another_load_or_a_profile_cannot_be_compared(tmp_path):
    others = [saved(tmp_path / "after.json", request_rate=4), MEASURED / "token-decode/before.table.txt"]
    assert [advisor.diff(SERVING / "vllm-overloaded.txt", other).verdict for other in others] == ["incomparable"] * 2


def test_without_streaming_the_first_token_is_the_whole_request(tmp_path):
    silent = {f"{of}_itl_ms": 0 for of in ("mean", "median", "p99")} | {"mean_tpot_ms": 1.8, "median_tpot_ms": -0.0}
    advice = advisor.analyze(saved(tmp_path / "result.json", **silent))
    load = advice.serving.load
    assert (load.bottleneck, load.queue_ns, load.request_ns, advice.serving.token_ns) == (None, 0, 30.2e9, None)
    assert (advice.findings, "| Whole request | 29.5 s | 30.2 s |" in advice.to_markdown()) == ([], True)


@pytest.mark.parametrize("key", ["mean_e2el_ms", "mean_e2e_latency_ms"])
def test_a_stated_latency_is_the_requests(tmp_path, key):
    assert advisor.analyze(saved(tmp_path / "result.json", **{key: 39_000})).serving.load.request_ns == 39e9


def test_the_offered_rate_is_no_capacity(tmp_path):
    report = advisor.analyze(saved(tmp_path / "result.json", request_rate=5.2, mean_ttft_ms=4000)).to_markdown()
    assert ("Requests queue" in report, "not its capacity" in report, "sustains" in report) == (True, True, False)


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        (KEEPS_UP, ["prefill-stalls"]),
        ({}, ["request-queueing"]),  # smaller chunks would lengthen the queue
        (KEEPS_UP | {"accept_length": 2.9}, []),  # a step yields one token or several
    ],
)
def test_uneven_gaps_are_stalls_only_without_another_cause(tmp_path, changes, found):
    uneven = {"mean_itl_ms": 40, "median_itl_ms": 20, "p99_itl_ms": 400}
    advice = advisor.analyze(saved(tmp_path / "result.json", **uneven, **changes))
    assert [finding.rule for finding in advice.findings] == found


def test_one_request_is_no_load_test(tmp_path):
    one = {"completed": 1, "num_prompts": 1, "duration": 8.15, "total_output_tokens": 201, "request_rate": "inf"}
    report = advisor.analyze(saved(tmp_path / "result.json", **KEEPS_UP | one)).to_markdown()
    assert ("single stream" in report, "p99" in report, "typical" in report) == (True, False, False)
