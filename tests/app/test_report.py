"""The report page in a real browser, against the real server and from disk."""

import json
import os
import shutil
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import gar
from gar import Event, Player
from gar.app.examples import example_prediction
from gar.app.reviewed import ReviewedFolder
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.video.read import open_source
from gar.video.write import write_video
from tests.app.folders import FPS, results_folder, served
from tests.app.matches import dvw_text

MARKUP = "=</script><img src=x onerror=document.title='ran'>\""
VIDEO_NAME = "<b>match, é.mp4"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
PHONE = {"width": 390, "height": 780}
SMALL_PHONE = {"width": 375, "height": 553}

RELEASED_CORRECTIONS = '[[1,"right_set"],[2,""],[3.8,"left_set"]]'
"""What release 0.1 stored after relabelling, removing and adding an event. Never change it."""

# Each rally has a pass at 3 s, a set at 5 s and a spike at 7 s. Only the second set is doubtful.
MATCH = example_prediction(rallies=3).model_copy(update={"input": f"/films/{VIDEO_NAME}"})

LONG_MATCH = example_prediction(rallies=8)


def predicting(*labels, **fields):
    """Five seconds with an event of each label a second apart, in which one player is seen."""
    player = Player(id=14, box=(0.25, 0.25, 0.75, 0.75), influence=0.0, hidden=False)
    events = [
        Event(time=time, start=time, end=time, label=label, confidence=0.9, players=[player])
        for time, label in enumerate(labels, start=1)
    ]
    facts = {"events": events, "rallies": [], "duration": 5.0, **fields}
    return MATCH.model_copy(update={"probabilities": dict.fromkeys(labels, 0.0), **facts})


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if firefox := os.environ.get("GAR_FIREFOX"):
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
            return
        installed = [path for path in map(shutil.which, BROWSERS) if path]
        if not installed:
            pytest.skip("Chromium is not on the PATH")
        yield playwright.chromium.launch(executable_path=installed[0], args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def open_page(browser, out):
    """Opens a prediction's page. A script error, or a request for anything else, fails the test."""
    errors = []
    urls = []
    addresses = []
    with ExitStack() as servers:
        context = browser.new_context()

        def open_with(prediction=MATCH, from_disk=False):
            if not addresses:
                folder = results_folder(out, prediction)
                on_disk = (out / "report.html").as_uri()
                addresses.append(on_disk if from_disk else servers.enter_context(served(folder)))
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: urls.append(request.url))
            page.goto(addresses[0])
            page.wait_for_function("document.querySelector('video').readyState >= 2")
            return page

        yield open_with
        context.close()
    assert errors == []
    assert [
        url for url in urls if not url.startswith(("file:", "data:", "blob:", *addresses))
    ] == []


def rows(page):
    return page.locator("#list .event")


def time_of(page):
    return page.evaluate("document.querySelector('video').currentTime")


def go_to(page, time):
    page.evaluate("time => { document.querySelector('video').currentTime = time }", time)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def stored(out):
    return [(event.time, event.label) for event in ReviewedFolder(out).match().events]


def stored_rallies(out):
    return ReviewedFolder(out).match().rallies


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def chosen(page):
    return page.locator("#list .chosen")


def notices(page):
    return page.locator("#notices")


def wait_for_saves(page):
    page.locator("#status", has_text="saved").wait_for()  # or "Not saved"


@contextmanager
def slow_saves(page, fail=False):
    """Hold every save until the block ends. Then let them through, or else ``fail`` them."""
    held = []
    is_holding = True

    def answer(route):
        if is_holding:
            held.append(route)
        elif fail:
            route.abort()
        else:
            route.continue_()

    page.route("**/api/edits", answer)
    yield
    is_holding = False
    for route in held:
        answer(route)
    wait_for_saves(page)
    fail = False  # The route stays, so that interception is never off between two blocks.


def test_keys_move_without_changing_and_every_change_can_be_undone(open_page, out):
    page = open_page()
    rows(page).first.click()
    press(page, "ArrowDown")
    assert time_of(page) == 5
    assert not (out / "corrections.json").exists()

    press(page, "3", "s", "ArrowRight", "t")
    expect(rows(page).nth(1)).to_have_text("0:05.2left_passTeam Acorrected")
    wait_for_saves(page)
    assert stored(out)[1] == (5 + 1 / FPS, "left_pass")

    press(page, "Delete")
    expect(rows(page)).to_have_count(8)
    press(page, *"zzzz")
    expect(rows(page).nth(1)).to_have_text("0:05.0right_setTeam B95%")
    wait_for_saves(page)
    assert ReviewedFolder(out).corrections.events == {}
    press(page, "Shift+Z")
    expect(rows(page).nth(1)).to_contain_text("right_pass")


def test_the_mouse_can_do_the_same_and_the_list_stays_under_it(open_page, out):
    page = open_page()
    place = rows(page).nth(4).bounding_box()
    rows(page).nth(4).click()
    page.locator("#selection").get_by_role("button", name="spike").click()
    page.get_by_role("textbox", name="Time").fill("14.5")
    press(page, "Tab")
    expect(rows(page).nth(4)).to_contain_text("0:14.5left_spike")
    assert rows(page).nth(4).bounding_box() == place

    go_to(page, 2)
    rows(page).nth(4).click()
    assert time_of(page) == 14.5
    page.reload()
    expect(rows(page).nth(4)).to_contain_text("0:14.5left_spike")


def test_an_added_event_is_always_seen(open_page):
    page = open_page()
    rows(page).first.click()
    press(page, "a")
    expect(page.locator("#notices")).to_contain_text("has an event already")

    press(page, "ArrowRight", "a")
    expect(page.locator("#list .chosen")).to_contain_text("added")
    go_to(page, 3.4)
    press(page, "a")
    expect(rows(page)).to_have_count(11)
    wait_for_saves(page)
    boxes = [marker.bounding_box() for marker in page.locator(".marker").all()[:3]]
    assert all(boxes[n]["x"] + boxes[n]["width"] <= boxes[n + 1]["x"] + 0.1 for n in (0, 1))


def test_two_tabs_do_not_overwrite_each_other(open_page, out):
    first, second = open_page(), open_page()
    second.evaluate("window.onfocus = null")
    for page in (first, second):
        rows(page).first.click()
    press(first, "1")
    expect(rows(first).first).to_contain_text("right_set")
    wait_for_saves(first)

    press(second, "2")
    expect(second.locator("#notices")).to_contain_text("changed in another tab")
    expect(rows(second).first).to_contain_text("right_set")
    rows(second).nth(1).click()
    press(second, "Delete")
    expect(rows(second)).to_have_count(8)
    wait_for_saves(second)
    assert stored(out)[:2] == [(3, "right_set"), (7, "right_spike")]


def test_teams_and_winners_give_the_score_and_names_stay_text(open_page):
    page = open_page(MATCH.model_copy(update={"warnings": [MARKUP]}))
    page.get_by_role("button", name="Teams").click()
    page.get_by_label("Second team", exact=True).fill(MARKUP)
    press(page, "Tab")
    page.get_by_role("button", name="Events").click()
    headings = page.locator("#list .heading")
    expect(headings.last).to_have_text(f"Rally 3Won by {MARKUP}Set 1, 1–2")

    headings.nth(1).click()
    page.get_by_label("Winner", exact=True).select_option("right")
    expect(headings.last).to_contain_text("0–3?")
    expect(headings.nth(1)).to_contain_text("check")

    page.reload()
    expect(page.locator("#score")).to_contain_text(MARKUP)
    assert page.title() == VIDEO_NAME
    assert page.locator("img, b").count() == 0


def test_a_figure_leads_to_its_clips_and_the_list_becomes_a_reel(open_page, out):
    page = open_page()
    page.get_by_role("button", name="Figures").click()
    page.get_by_label("Kills, Team B").click()
    expect(rows(page)).to_contain_text(["0:07.0right_spike", "0:27.0right_spike"])

    page.get_by_role("button", name="Make a reel").click()
    notices(page).get_by_role("link", name="highlights-list-1.mp4").wait_for()
    assert open_source(out / "highlights-list-1.mp4").info().duration == pytest.approx(7, abs=0.3)


def test_from_disk_the_page_filters_and_skips_breaks_but_changes_nothing(open_page):
    page = open_page(from_disk=True)
    press(page, "d")
    expect(page.locator("#list .chosen")).to_contain_text("0:15.0left_set")
    press(page, "Delete")
    expect(page.locator("#editor")).to_be_hidden()
    expect(rows(page)).to_have_count(9)

    page.get_by_label("Show activity").select_option("spike")
    page.get_by_label("Show team").select_option("1")
    expect(rows(page)).to_have_count(2)
    go_to(page, 8.4)
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#list .playing")).to_contain_text("Rally 3")
    assert time_of(page) >= 25


def test_on_a_phone_the_video_stays_in_sight_and_every_control_has_a_name(open_page):
    page = open_page()
    page.set_viewport_size(PHONE)
    rows(page).last.click()

    expect(page.locator("video")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Confirm")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    unnamed = "c => !(c.ariaLabel || c.labels.length || c.matches('button:not([hidden], :empty)'))"
    controls = "[...document.querySelectorAll('button:not([hidden]), input, select')]"
    assert page.evaluate(f"{controls}.filter({unnamed}).map(c => c.outerHTML)") == []


def test_the_players_are_drawn_at_their_event_and_not_elsewhere(open_page):
    page = open_page(predicting("walking", "queueing"), from_disk=True)
    pixel = "document.querySelector('#drawing').getContext('2d').getImageData(320, 360, 1, 1)"
    rows(page).first.click()
    page.wait_for_function(f"{pixel}.data[1] > 200")
    go_to(page, 1.5)
    page.wait_for_function(f"{pixel}.data[3] === 0")


def test_labels_of_no_sport_have_no_teams_and_near_is_no_side(open_page):
    page = open_page(predicting("near_miss", MARKUP, view=None), from_disk=True)
    expect(page.get_by_role("button", name="Teams")).to_be_hidden()
    page.get_by_role("button", name="Figures").click()
    expect(page.locator("#figures th")).to_have_text(["count", "near miss", MARKUP])


def test_the_saved_table_works_beside_the_video_on_another_machine(open_page, out, tmp_path):
    page = open_page(predicting("left_set", MARKUP), from_disk=True)
    page.get_by_role("button", name="Files and keys").click()
    table = tmp_path / "colleague/labels.csv"
    with page.expect_download() as download:
        page.get_by_role("button", name="Save labels as CSV").click()
    download.value.save_as(table)
    shutil.copy(out / "video.mp4", table.with_name(VIDEO_NAME))

    dataset = open_dataset(table, DataSettings(), ActorSettings())
    assert dataset.errors == []
    assert [clip.label for clip in dataset.clips] == ["left_set", MARKUP.replace(" ", "_")]
    assert "/films" not in table.read_text()
    assert ",\"'=<" in table.read_text()


def test_corrections_that_the_released_page_stored_are_carried_over(open_page, out, tmp_path):
    page = open_page(predicting("left_set", "right_set", "left_pass"), from_disk=True)
    entry = [f"gar:{MATCH.input}:5", RELEASED_CORRECTIONS]
    page.evaluate("([key, value]) => localStorage.setItem(key, value)", entry)
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save them").click()
    download.value.save_as(tmp_path / "saved.json")
    assert json.loads((tmp_path / "saved.json").read_text())["version"] == 1

    gar.apply_corrections(out, tmp_path / "saved.json")
    assert stored(out) == [(1, "right_set"), (3, "left_pass"), (3.8, "left_set")]


def test_keys_straight_after_adding_change_what_was_added(open_page, out):
    page = open_page()
    rows(page).nth(1).click()
    with slow_saves(page):
        go_to(page, 6)
        press(page, "a", "3")
        go_to(page, 9)
        press(page, "r", "w")

    assert stored(out)[1:3] == [(5, "right_set"), (6, "right_pass")]
    assert [rally.winner for rally in stored_rallies(out)] == ["right", "left", "left", "right"]


def test_a_click_that_brings_a_window_forward_does_what_its_button_said(open_page, out):
    first, second = open_page(), open_page()
    for page in (first, second):
        rows(page).first.click()
    with slow_saves(first):
        press(first, "s")

    with slow_saves(second):
        second.get_by_role("button", name="To left").hover()
        second.evaluate("dispatchEvent(new Event('focus'))")
        expect(rows(second).first).to_contain_text("left_pass")
        second.mouse.down()
        second.mouse.up()
    assert stored(out)[0] == (3, "left_pass")


def test_a_time_is_typed_as_it_is_shown(open_page, out):
    page = open_page(LONG_MATCH)
    rows(page).first.click()
    field = page.get_by_role("textbox", name="Time")
    with slow_saves(page):
        for text in ("1:75", "1:04"):
            field.select_text()
            page.keyboard.type(f"{text}\n")

    assert (64, "right_pass") in stored(out)
    expect(field).to_have_value("1:04.00")
    expect(notices(page)).to_contain_text('"1:75" for right_pass at 0:03.0')


def test_a_click_straight_after_typing_a_time_counts_too(open_page, out):
    page = open_page()
    rows(page).first.click()
    field = page.get_by_role("textbox", name="Time")
    with slow_saves(page):
        field.fill("3.4")
        click(page, "set")
        field.fill("3.6")
        rows(page).nth(2).click()
        expect(chosen(page)).to_contain_text("right_spike")
    assert stored(out)[0] == (3.6, "right_set")

    with slow_saves(page):
        press(page, "c")
        field.fill("7.")
    page.keyboard.type("5\n")
    expect(chosen(page)).to_contain_text("0:07.5right_spike")


def test_no_key_changes_what_is_out_of_sight(open_page, out):
    page = open_page(LONG_MATCH)
    rows(page).first.click()
    with slow_saves(page):
        click(page, "Figures")
        press(page, "Backspace")
        click(page, "Events")
        go_to(page, 62)
        press(page, "2", "ArrowDown", "c")

    assert stored(out) == [(event.time, event.label) for event in LONG_MATCH.events]
    expect(chosen(page)).to_contain_text("1:03.0right_pass")
    expect(notices(page).locator("p")).to_have_count(2)


def test_an_undo_that_failed_is_tried_again_and_says_what_it_undid(open_page, out):
    page = open_page()
    rows(page).first.click()
    with slow_saves(page):
        press(page, "1", "ArrowDown", "2")
    with slow_saves(page, fail=True):
        press(page, "z")
    expect(rows(page).nth(1)).to_contain_text("right_spike")
    expect(notices(page)).not_to_contain_text("Undid")

    with slow_saves(page):
        press(page, "z")
    assert stored(out)[:2] == [(3, "right_set"), (5, "right_set")]
    expect(notices(page)).to_contain_text("Undid changing right_set at 0:05.0 to right_spike")


def test_a_refusal_names_its_event_outlasts_the_next_change_and_moves_nothing(open_page, out):
    page = open_page()
    place = page.locator("#list").bounding_box()
    rows(page).first.click()
    with slow_saves(page):
        go_to(page, 5)
        press(page, "t")
    rows(page).last.click()
    with slow_saves(page):
        press(page, "1")

    expect(notices(page)).to_contain_text("Not saved: changing right_pass at 0:03.0")
    expect(rows(page).first).to_contain_text("0:03.0right_pass")
    assert stored(out)[-1] == (27, "right_set")
    assert page.locator("#list").bounding_box() == place


def test_d_keeps_to_a_sides_list_and_goes_on_after_each_decision(open_page):
    page = open_page(LONG_MATCH)  # The events at 0:15, 0:37 and 1:03 are doubtful.
    page.get_by_label("Show side").select_option("left")
    with slow_saves(page):
        press(page, "d", "d")
        expect(chosen(page)).to_contain_text("0:37.0left_spike")
        press(page, "d")
        expect(chosen(page)).to_contain_text("0:15.0left_set")
        page.get_by_label("Show side").select_option("")
        press(page, "d", "d", "c", "d")
        expect(chosen(page)).to_contain_text("1:03.0right_pass")

    page.get_by_label("Show side").select_option("left")
    page.get_by_label("Show activity").select_option("spike")
    expect(rows(page)).to_contain_text(["left_spike"] * 4)
    expect(rows(page)).to_have_count(4)


def test_a_reel_of_kills_leaves_out_those_that_were_corrected_away(open_page, out):
    page = open_page(LONG_MATCH)
    click(page, "Figures")
    page.get_by_label("Kills, Team B").click()
    rows(page).first.click()
    with slow_saves(page):
        press(page, "3", "ArrowDown", "ArrowDown", "3")
        click(page, "Make a reel")

    expect(rows(page)).to_have_text(["0:47.0right_spikeTeam B95%", "1:07.0right_spikeTeam B95%"])
    notices(page).get_by_role("link", name="highlights-list-1.mp4").wait_for()
    assert open_source(out / "highlights-list-1.mp4").info().duration == pytest.approx(7, abs=0.3)


def test_a_missed_rally_is_added_by_keyboard_and_grows_with_its_touches(open_page, out):
    page = open_page(MATCH.model_copy(update={"duration": 60.0}))
    page.get_by_label("Speed").click()
    page.keyboard.press("Enter")  # the menu closes, and keeps the focus
    go_to(page, 40)
    with slow_saves(page):
        press(page, "r", "Shift+ArrowRight", "v", "s")
        for activity in "3123":
            press(page, *["Shift+ArrowRight"] * 3, "a", activity)
        press(page, "w")

    rally = stored_rallies(out)[-1]
    assert (rally.start, rally.end, rally.winner) == (40, 54.5, "left")
    assert (rally.serve.time, rally.serve.side) == (41, "left")
    added = [(44, "right_pass"), (47, "right_set"), (50, "right_spike"), (53, "right_pass")]
    assert stored(out)[9:] == added

    with slow_saves(page):
        press(page, "z", "z", "z")
        go_to(page, 57)
        press(page, "v")
    assert [(each.start, each.end) for each in stored_rallies(out)[3:]] == [(40, 51.5), (56, 60)]


def test_a_score_past_the_matchs_end_is_refused(open_page, out):
    page = open_page()
    click(page, "Teams")
    with slow_saves(page):
        page.get_by_label("Best of").select_option("3")
        for team in ("First", "Second"):
            page.get_by_label(f"{team} team's sets").fill("2")
        press(page, "Tab")

    teams = ReviewedFolder(out).corrections.teams
    assert (teams.best_of, teams.sets_before) == (3, (0, 0))
    expect(notices(page)).to_contain_text("best of 3")
    expect(page.get_by_label("First team's sets")).to_have_value("0")


def test_a_reload_keeps_a_typed_name_the_unsaved_changes_the_place_and_the_filter(open_page, out):
    page = open_page()
    page.get_by_label("Show activity").select_option("spike")
    rows(page).nth(1).click()
    with slow_saves(page):
        press(page, "c", "s")
        click(page, "Teams")
        page.get_by_label("First team", exact=True).fill("Lions")
        page.reload()

    assert ReviewedFolder(out).corrections.teams.names[0] == "Lions"
    expect(page.get_by_label("First team", exact=True)).to_have_value("Lions")
    click(page, "Events")
    expect(rows(page)).to_have_count(3)
    expect(chosen(page)).to_contain_text("0:17.0right_spike")
    assert time_of(page) == 17


def test_a_reload_shows_a_change_that_was_saved_while_the_page_was_on_its_way(open_page):
    page = open_page()
    earlier = page.request.get(page.url)
    rows(page).first.click()
    with slow_saves(page):
        press(page, "s")

    page.route(page.url, lambda route: route.fulfill(response=earlier))
    page.reload()
    expect(rows(page).first).to_contain_text("left_pass")


def test_a_touch_just_before_a_rally_does_not_lengthen_the_one_before(open_page, out):
    page = open_page()
    go_to(page, 9.8)
    with slow_saves(page):
        press(page, "a")
    assert len(stored(out)) == 10
    assert stored_rallies(out)[0].end == 8.5


def test_the_exports_and_the_reels_have_links_after_a_reload(open_page, out):
    page = open_page()
    ReviewedFolder(out).cut_reel([(0, 1)])
    page.reload()
    rows(page).first.click()
    with slow_saves(page):
        press(page, "s")
        click(page, "Files and keys")

    for name in ("rallies.csv", "events.dvw", "highlights-list-1.mp4"):
        expect(page.get_by_role("link", name=name)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="events.csv").click()
    assert "left_pass" in download.value.path().read_text().splitlines()[1]


def test_a_small_phone_has_a_usable_list_and_buttons_for_a_finger(open_page, out):
    page = open_page()
    page.set_viewport_size(SMALL_PHONE)
    rows(page).last.click()
    with slow_saves(page):
        for name in ("pass", "To left", "Confirm"):
            expect(page.get_by_role("button", name=name, exact=True)).to_be_in_viewport(ratio=1)
            click(page, name)
    assert stored(out)[-1] == (27, "left_pass")
    assert page.locator("#list").bounding_box()["height"] >= 200
    expect(page.locator("video")).to_be_in_viewport(ratio=1)

    sizes = "all => all.map(each => Math.min(each.offsetWidth, each.offsetHeight))"
    controls = page.locator("button:visible, select:visible")
    assert min(controls.evaluate_all(sizes)) >= 44
    page.get_by_label("Filter").check()
    page.get_by_label("Show activity").select_option("spike")
    assert min(controls.evaluate_all(sizes)) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") <= SMALL_PHONE["width"]


def test_right_steps_one_frame_every_time(open_page, out):
    page = open_page(predicting("walking"))
    fps = 30
    greys = [0, 120, 240] * 50
    frames = ((n / fps, np.full((36, 64, 3), grey, np.uint8)) for n, grey in enumerate(greys))
    write_video(out / "video.mp4", frames, fps)
    page.reload()
    page.wait_for_function("document.querySelector('video').readyState >= 2")

    shows = """grey => {
      const pen = new OffscreenCanvas(1, 1).getContext("2d");
      pen.drawImage(document.querySelector("video"), 0, 0);
      return Math.abs(pen.getImageData(0, 0, 1, 1).data[0] - grey) < 30;
    }"""
    for grey in greys[1:10]:
        press(page, "ArrowRight")
        page.wait_for_function(shows, arg=grey)


def test_a_time_past_an_hour_shows_its_hours(open_page, out):
    page = open_page(predicting("walking"))
    late = Event(time=8934.2, start=8934, end=8935, label="walking", confidence=0.9)
    predicting("walking", events=[late], duration=9000.0).save(out / "timeline.json")
    page.reload()
    expect(rows(page)).to_contain_text(["2:28:54.2walking"])


def test_an_unsure_set_leads_to_its_doubt_and_takes_its_final_score(open_page, out):
    unseen = {"winner": None, "serve": None}
    rallies = [each.model_copy(update=unseen) for each in LONG_MATCH.rallies]
    page = open_page(LONG_MATCH.model_copy(update={"rallies": rallies}))
    click(page, "Figures")
    expect(page.locator("#sets strong")).to_contain_text("?")
    click(page, "Rally 7")
    expect(page.locator("#list .chosen")).to_contain_text("Rally 7")
    expect(page.locator("#list .chosen")).to_be_in_viewport()
    expect(notices(page)).to_contain_text("winner")

    click(page, "Teams")
    with slow_saves(page):
        for typed in ("3 0", "0:8"):
            page.get_by_label("final scores").fill(typed)
            page.keyboard.press("Enter")
        page.get_by_label("Rules").select_option("beach")

    expect(notices(page)).to_contain_text('"3 0"')
    match = ReviewedFolder(out).match()
    assert (match.sets[0].points, match.teams.beach, match.teams.best_of) == ((0, 8), True, 3)


def test_a_scouts_players_and_grades_are_shown_and_filter_the_list(open_page, out, tmp_path):
    page = open_page()
    plays = [("*04SQ-", 1), ("a02RQ+", 3), ("a03EH+", 5), ("a04AH#", 7), ("ap00:01", 9)]
    text = dvw_text(*plays).replace("[3SCOUT]", "[3PLAYERS-V]\n1;4;1;;;;;;;<b>Kay;Ada\n[3SCOUT]")
    (tmp_path / "match.dvw").write_text(text)
    gar.apply_corrections(out, tmp_path / "match.dvw")
    page.reload()

    expect(page.locator("#list .serve")).to_contain_text("serve4 -")
    page.get_by_label("Show player").select_option(label="4 Ada <b>Kay (Owls)")
    expect(rows(page)).to_have_text(["0:07.0right_spike4 Ada <b>Kay #checked"])
    page.get_by_label("Show player").select_option(label="All players")
    page.get_by_label("Show grade").select_option("+")
    expect(rows(page)).to_have_count(2)
    click(page, "Figures")
    page.get_by_label("4 Ada <b>Kay, Kills").click()
    expect(rows(page)).to_have_count(1)

    page.locator("#list .heading").click()
    with slow_saves(page):
        page.get_by_label("Swap ends").check()
    expect(rows(page)).to_contain_text(["left_spike4 Ada"])
    expect(page.locator("#list .heading")).to_contain_text("Won by Owls")
    with slow_saves(page):
        click(page, "Undo")
    expect(rows(page)).to_contain_text(["right_spike4 Ada"])
