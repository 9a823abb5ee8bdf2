import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from gar import Event, Player, Prediction, Rally, Serve
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.features.settings import ActorSettings
from gar.review.report import provide_video, write_report
from gar.video.opening import open_source
from tests.support import encode, numbered

MARKUP = "=</script><img src=x onerror=document.title='ran'>"
VIDEO_NAME = "<b>match, é.avi"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def make_prediction(video, labels):
    """Four seconds, with an event of each label a second apart. Of five players, #4 is hidden.

    Player #5 touches the ball in the third event.
    """
    players = []
    for number in range(1, 6):
        box = (number / 10, 0.2, number / 10 + 0.1, 0.7)
        players.append(Player(id=number, box=box, influence=0.6 / number, hidden=number == 4))

    events = []
    for time, label in enumerate(labels, start=1):
        span = {"start": time - 0.4, "end": time + 0.4}
        event = Event(time=time, **span, label=label, confidence=0.8, players=players)
        events.append(event.model_copy(update={"player": 5 if time == 3 else None}))

    return Prediction(
        input=str(video),
        label=None,
        probabilities=dict.fromkeys(labels, 0.0),
        events=events,
        warnings=[MARKUP],
        duration=4,
        width=96,
        height=64,
    )


@pytest.fixture(scope="module")
def browser():
    installed = [path for path in map(shutil.which, BROWSERS) if path]
    if not installed:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed[0], args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens the report of a model with given labels. A script error or a web request fails it."""
    errors = []
    urls = []
    page = browser.new_page(offline=True)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))

    def open_with(labels, **fields):
        video = encode(tmp_path / VIDEO_NAME, map(numbered, range(100)), codec="mpeg4")
        prediction = make_prediction(video, labels).model_copy(update=fields)
        report = tmp_path / "out/report.html"
        provide_video(tmp_path / "out/video.mp4", open_source(video), prediction)
        write_report(report, prediction, "video.mp4")
        page.goto(report.as_uri())
        page.wait_for_function("document.querySelector('video').readyState >= 2")
        return page

    yield open_with
    page.close()
    assert errors == []
    assert [url for url in urls if not url.startswith(("file:", "data:", "blob:"))] == []


@pytest.fixture
def page(open_report):
    return open_report(["left_set", "right_set", MARKUP])


@pytest.fixture
def end_page(open_report):
    rallies = [
        Rally(start=0.2, end=2.4, serve=Serve(time=0.4, side="near"), winner="far"),
        Rally(start=2.6, end=3.6),
    ]
    return open_report(["far_set", "near_set", "near_spike"], view="end", rallies=rallies)


@pytest.fixture
def released_key(tmp_path):
    """The key under which release 0.1 stored the corrections of the report in ``page``."""
    return f"gar:{tmp_path / VIDEO_NAME}:4"


# What release 0.1 stored after the steps of make_corrections. Never change it.
RELEASED_CORRECTIONS = '[[1,"right_set"],[2,""],[3.8,"left_set"]]'


def make_corrections(page):
    """Relabel the first event, remove the second, and add one near the end."""
    page.locator("#events select").nth(0).select_option("right_set")
    page.locator("#events select").nth(1).select_option("")
    page.evaluate("document.querySelector('video').currentTime = 3.8")
    page.locator("#add").click()


def reload_with_storage(page, key, value):
    page.evaluate("([key, value]) => localStorage.setItem(key, value)", [key, value])
    page.reload()


def listed_labels(page):
    return [menu.input_value() for menu in page.locator("#events select").all()]


def test_clicking_an_event_shows_its_moment_and_its_players(page):
    page.locator("#timeline button.right").click()

    assert page.evaluate("document.querySelector('video').currentTime") == 2
    expect(page.locator("#influential tr").first.locator("td")).to_have_text(["#1", "60%"])
    expect(page.locator("#hidden")).to_have_text("Hidden players: #4")
    expect(page.locator("#boxes div")).to_have_count(5)
    expect(page.locator("#boxes .influential")).to_have_text(["#1", "#2", "#3"])


def test_boxes_go_when_the_video_leaves_the_event(page):
    expect(page.locator("#boxes div")).to_have_count(5)
    page.evaluate("document.querySelector('video').currentTime = 1.3")
    expect(page.locator("#boxes div")).to_have_count(0)


def test_names_stay_text(page):
    assert page.title() == VIDEO_NAME
    assert page.locator("img, b").count() == 0
    expect(page.locator("#warnings")).to_have_text(MARKUP)


def test_corrections_outlive_a_reload_and_save_as_a_dataset(page, tmp_path):
    make_corrections(page)
    page.reload()
    expect(page.locator("#counts tr").nth(2).locator("th, td")).to_have_text(["right", "1", "0"])

    table = tmp_path / "downloads/labels.csv"
    with page.expect_download() as download:
        page.locator("#save").click()
    download.value.save_as(table)

    dataset = open_dataset(table, DataSettings(), ActorSettings())
    assert dataset.errors == []
    assert [(clip.time, clip.label) for clip in dataset.clips] == [
        (1, "right_set"),
        (3, MARKUP.replace(" ", "_")),
        (3.8, "left_set"),
    ]
    assert ",\"'=<" in table.read_text(encoding="utf-8")


def test_corrections_stored_by_the_released_page_open(page, released_key):
    reload_with_storage(page, released_key, RELEASED_CORRECTIONS)

    assert listed_labels(page) == ["right_set", "", MARKUP, "left_set"]
    expect(page.locator("#summary")).to_have_text("3 events in 0:04.0, 3 corrected")


def test_corrections_are_stored_as_the_released_page_stored_them(page, released_key):
    make_corrections(page)
    assert page.evaluate("({ ...localStorage })") == {released_key: RELEASED_CORRECTIONS}


@pytest.mark.parametrize("stored", ['[[1,"walking"],[1.5,"walking"]]', "not JSON"])
def test_corrections_of_another_model_or_damaged_ones_are_ignored(page, released_key, stored):
    reload_with_storage(page, released_key, stored)

    assert listed_labels(page) == ["left_set", "right_set", MARKUP]
    expect(page.locator("#summary")).to_contain_text("0 corrected")


def warns_before_closing(page):
    """A page asks the browser for a warning by cancelling the ``beforeunload`` event."""
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def test_corrections_that_cannot_be_stored_give_a_warning_until_they_are_saved(page):
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    assert not warns_before_closing(page)

    make_corrections(page)
    assert warns_before_closing(page)

    with page.expect_download():
        page.locator("#save").click()
    assert not warns_before_closing(page)


def test_each_side_has_its_own_lane(page):
    left = page.locator("#timeline button.left").bounding_box()
    right = page.locator("#timeline button.right").bounding_box()
    assert right["y"] >= left["y"] + left["height"]


def test_labels_without_sides_get_one_lane_and_no_column_of_sides(open_report):
    page = open_report(["walking", "queueing"])

    expect(page.locator("#counts th")).to_have_text(["walking", "queueing"])
    expect(page.locator("#counts td")).to_have_text(["1", "1"])
    timeline = page.locator("#timeline").bounding_box()
    marker = page.locator("#timeline button").first.bounding_box()
    assert timeline["height"] < 2 * marker["height"]


def test_near_is_a_side_only_in_the_end_view(open_report):
    page = open_report(["near_miss", "goal"])
    expect(page.locator("#counts th")).to_have_text(["near miss", "goal"])


def test_the_end_view_is_named_and_has_the_far_lane_above_the_near_one(end_page):
    expect(end_page.locator("#view")).to_have_text("End-line view")
    far = end_page.locator("#timeline button.far").bounding_box()
    near = end_page.locator("#timeline button.near").first.bounding_box()
    assert near["y"] >= far["y"] + far["height"]

    choices = end_page.locator("#events select").first.locator("option")
    expect(choices).to_have_text(["far_set", "near_set", "near_spike", "(no event)"])
    expect(end_page.locator("#counts tr").nth(2).locator("th, td")).to_have_text(["near", "1", "1"])


def test_a_rally_is_a_bar_above_its_events_with_its_serve_in_the_server_s_lane(end_page):
    bars = end_page.locator("#timeline .rally")
    expect(bars).to_have_text(
        ["Rally 1: near serves, far wins", "Rally 2: serve not seen, winner not seen"]
    )
    timeline = end_page.locator("#timeline").bounding_box()
    bar = bars.first.bounding_box()
    serve = end_page.locator("#timeline .serve").bounding_box()
    far = end_page.locator("#timeline button.far").bounding_box()
    near = end_page.locator("#timeline button.near").first.bounding_box()

    assert bar["y"] + bar["height"] <= far["y"]
    assert bar["width"] == pytest.approx(timeline["width"] * 2.2 / 4, abs=1)
    assert serve["x"] - timeline["x"] == pytest.approx(timeline["width"] * 0.4 / 4, abs=1)
    assert serve["y"] == near["y"]


def test_the_list_of_rallies_leads_to_each_one(end_page):
    first_row = end_page.locator("#rallies tr").first.locator("td")
    expect(first_row).to_have_text(["1", "0:00.2 to 0:02.4", "near at 0:00.4", "far"])

    end_page.get_by_label("Go to rally 2").click()
    assert end_page.evaluate("document.querySelector('video').currentTime") == pytest.approx(2.6)


def test_without_a_view_or_rallies_the_page_shows_neither(page):
    expect(page.locator("#view")).to_be_hidden()
    expect(page.locator("#rally-list")).to_be_hidden()


def test_the_player_who_touched_the_ball_is_named_and_marked(end_page):
    expect(end_page.locator("#touched, .touched")).to_have_count(0)

    end_page.locator("#timeline button.near").last.click()

    expect(end_page.locator("#touched")).to_have_text("Player #5 touched the ball.")
    expect(end_page.locator("#boxes .touched")).to_have_text("#5")


def test_corrections_that_the_released_page_stored_for_an_end_line_video_open(
    end_page, released_key
):
    reload_with_storage(end_page, released_key, RELEASED_CORRECTIONS)
    assert listed_labels(end_page) == ["right_set", "", "near_spike", "left_set"]


def test_a_video_that_browsers_play_is_copied_and_not_converted(tmp_path):
    video = encode(tmp_path / "match.mp4", map(numbered, range(10)))
    provided = tmp_path / "out/video.mp4"

    provide_video(provided, open_source(video), make_prediction(video, []))

    assert provided.read_bytes() == video.read_bytes()
    assert not provided.samefile(video)


def test_an_interrupted_prediction_does_not_wait_for_a_conversion(tmp_path):
    video = encode(tmp_path / "match.avi", map(numbered, range(10)), codec="mpeg4")
    interrupted = make_prediction(video, []).model_copy(update={"complete": False})
    provided = tmp_path / "out/video.mp4"

    provide_video(provided, open_source(video), interrupted)

    assert not provided.exists()
