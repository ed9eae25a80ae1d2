"""The HTML of report, explain and diff, in a real browser."""

import contextlib
import json

import pytest
from playwright.sync_api import expect
from support.kineto import write_gpu_trace
from support.programs import run
from support.training import write_run

HOSTILE = '</script><img src=x onerror="window.ran=1"><!-- {{script}} &amp; \u2028'


@pytest.fixture
def page_of(browser, tmp_path):
    """Opens a command's page. At the end, it must have had no error and asked for nothing."""
    trouble = []
    with contextlib.ExitStack() as contexts:

        def open_page(*arguments, **settings):
            path = tmp_path / "page.html"
            path.write_text(run(*arguments, "--format", "html").stdout)
            page = contexts.enter_context(browser.new_context(**settings)).new_page()
            page.on("pageerror", lambda error: trouble.append(error))
            page.on("console", lambda message: trouble.append(message.text))
            page.on("request", lambda r: r.url != path.as_uri() and trouble.append(r.url))
            page.goto(path.as_uri())
            return page

        yield open_page
    assert trouble == []


@pytest.fixture
def trace(tmp_path):
    return write_run(tmp_path / "t.json", stalls=[9, 19])


def first_cells(page, section):
    return page.locator(f"#{section} tbody td:first-child").all_inner_texts()


@pytest.mark.parametrize("command", ["explain", "report"])
def test_a_step_is_explained_on_a_click_or_a_key(command, page_of, trace):
    page = page_of(command, trace)
    details = page.locator(".step-details")
    page.locator('[data-step="4"]').click()
    expect(details).to_contain_text("Step 4:")
    expect(details).to_contain_text("Not slow")
    page.keyboard.press("n")
    expect(details).to_contain_text("Step 9:")
    expect(details).to_contain_text("appeared only here")
    page.keyboard.press("ArrowRight")
    expect(details).to_contain_text("Step 10:")
    page.locator('[data-step="19"]').click()
    expect(details).to_contain_text("checkpoint")
    expect(page.locator("#steps")).to_contain_text("input wait")
    expect(page.locator("#memory")).to_contain_text("rss bytes: peak 250 MiB")


def test_the_flame_graph_zooms_by_mouse_and_keyboard(page_of, trace):
    page = page_of("report", trace)
    frames = page.locator(".frame")
    assert frames.filter(has_text="ProfilerStep").count() == 1
    frames.filter(has_text="mlp").click()
    zoomed = ["all threads", "ProfilerStep", "mlp", "aten::addmm", "aten::gelu"]
    assert frames.all_inner_texts() == zoomed
    for key in ["ArrowDown", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    assert frames.all_inner_texts() == [*zoomed[:3], "aten::gelu"]
    page.keyboard.press("Escape")
    expect(frames.filter(has_text="attention")).to_have_count(1)


def test_tables_sort_and_search_by_keyboard(page_of, trace):
    page = page_of("report", trace)
    page.get_by_label("Search Spans").focus()
    page.keyboard.type("ATEN")
    assert sorted(first_cells(page, "spans")[:2]) == ["aten::bmm", "aten::mm"]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    by_name = ["aten::addmm", "aten::bmm", "aten::gelu", "aten::mm"]
    assert first_cells(page, "spans") == by_name
    page.keyboard.press("Enter")
    assert first_cells(page, "spans") == by_name[::-1]


def test_light_and_dark_follow_the_system_and_the_button(page_of, trace):
    page = page_of("explain", trace, color_scheme="dark", viewport={"width": 400, "height": 700})
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 28)")
    page.get_by_role("button", name="Light").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_names_stay_text(page_of, tmp_path):
    path = write_run(tmp_path / "<b>.json", stalls=[5, 15, 25], save=HOSTILE)
    plain = write_run(tmp_path / "plain.json")
    for arguments in [("explain", path), ("diff", "--base", plain, "--new", path)]:
        page = page_of(*arguments)
        assert HOSTILE in page.locator("main").text_content()
        assert "<b>.json" in page.title()
        assert page.locator("img").count() == 0
        assert page.evaluate("window.ran") is None


def test_diff_shows_its_verdict_runs_and_changes(page_of, tmp_path):
    base = [write_run(tmp_path / f"a{i}.json", seed=i) for i in range(3)]
    new = [write_run(tmp_path / f"b{i}.json", seed=i, attention=2) for i in range(3)]
    page = page_of("diff", "--base", *base, "--new", *new)
    expect(page.locator("h1")).to_have_text("Slower")
    expect(page.locator("#runs circle")).to_have_count(6 * 30)
    assert first_cells(page, "changes") == ["attention", "aten::bmm"]


def test_a_page_is_drawn_for_devices_for_no_steps_and_for_no_spans(page_of, tmp_path):
    path = tmp_path / "t.json"
    write_gpu_trace(path)
    assert first_cells(page_of("report", path), "kernels")
    path.write_text(json.dumps([{"ph": "X", "name": "parse", "ts": 0, "dur": 5}]))
    expect(page_of("explain", path).locator("h1")).to_contain_text("no steps")
    path.write_text(json.dumps([{"ph": "i", "name": "mark", "ts": 0}]))
    expect(page_of("explain", path).locator("h1")).to_contain_text("no spans")


def test_a_long_run_keeps_its_slow_step_and_says_what_is_left_out(page_of, tmp_path):
    events = [
        {"ph": "X", "name": "turn", "ts": 100 * i, "dur": 90 if i == 31_337 else 20}
        for i in range(50_000)
    ]
    (tmp_path / "t.json").write_text(json.dumps(events))
    page = page_of("explain", tmp_path / "t.json")
    expect(page.locator(".step-details")).to_contain_text("Step 31337:")
    expect(page.locator('[data-step="31337"]')).to_have_count(1)
    expect(page.locator("#left-out")).to_contain_text("40000 of the 50000 steps")


def test_a_page_says_that_it_leaves_layers_out(tmp_path):
    events = [
        {"ph": "X", "name": f"gradients/layer{i}/Mul_grad/Mul:Mul", "ts": i, "dur": 1}
        for i in range(1001)
    ]
    (tmp_path / "t.json").write_text(json.dumps(events))
    assert (
        "1000 of the 1001 layers" in run("report", tmp_path / "t.json", "--format", "html").stdout
    )
