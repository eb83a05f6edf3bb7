"""The HTML page, in Chromium."""

import itertools
import json
import math
import re

import numpy as np
import polars as pl
import pytest

import roofbench as rb
from roofbench._report.summary_tables import summary_lines, summary_tables

MODEL = rb.RooflineModel("mine", {"fp64": 1e12}, {"l2": 8e11, "dram": 1e11})
LONG_NAME = "void at::native::reduce_kernel<512, 1, " + "at::native::ReduceOp<float, " * 6 + ">>>>>>>(int)"


class Page:
    def __init__(self, browser, path):
        from selenium.webdriver import ActionChains
        from selenium.webdriver.support.wait import WebDriverWait

        self.browser, self.address = browser, path.as_uri()
        self.mouse = lambda: ActionChains(browser, duration=0)
        self.wait = lambda condition: WebDriverWait(browser, 60, 0.02).until(lambda _: condition())
        for kind in ("browser", "performance"):
            browser.get_log(kind)
        browser.get(self.address)
        self.wait(self.labels)

    def find(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.textContent)"
        return self.browser.execute_script(script, selector)

    def labels(self):
        return self.texts(".annotation-text")

    def view(self):
        """Left, right, bottom and top, as logarithms."""
        return self.browser.execute_script(
            "return [...picture.layout.xaxis.range, ...picture.layout.yaxis.range]"
        )

    def pixels(self, intensity, rate):
        """From the centre of the axes."""
        (left, right, bottom, top), box = self.view(), self.find(".nsewdrag")[0].rect
        return (
            ((math.log10(intensity) - left) / (right - left) - 0.5) * box["width"],
            (0.5 - (math.log10(rate) - bottom) / (top - bottom)) * box["height"],
        )

    def point_at(self, intensity, rate):
        offset = map(round, self.pixels(intensity, rate))
        return self.mouse().move_to_element_with_offset(self.find(".nsewdrag")[0], *offset)

    def hover(self, intensity, rate):
        self.point_at(intensity, rate).perform()
        self.wait(self.find("#hover")[0].is_displayed)
        return self.texts("#hover b"), dict(
            zip(self.texts("#hover dt"), self.texts("#hover dd"), strict=True)
        )

    def zoom(self, corner, opposite):
        (x0, y0), (x1, y1) = self.pixels(*corner), self.pixels(*opposite)
        self.point_at(*corner).click_and_hold().move_by_offset(
            round(x1 - x0), round(y1 - y0)
        ).release().perform()

    def label(self, words):
        """Its centre, from that of the axes, and its angle in degrees."""
        return self.browser.execute_script(
            """
            const label = [...document.querySelectorAll(".annotation-text")]
                .find((one) => one.textContent === arguments[0]);
            const [[x, y], [x0, y0]] = [label, document.querySelector(".nsewdrag")]
                .map((one) => one.getBoundingClientRect())
                .map((box) => [box.x + box.width / 2, box.y + box.height / 2]);
            const turn = label.getScreenCTM();
            return [x - x0, y - y0, Math.atan2(turn.b, turn.a) * 180 / Math.PI];
            """,
            words,
        )

    def check_quiet(self):
        """No error, which a blocked request is too, and no request but for the file itself."""
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        requests = [
            one["params"]["request"]["url"] for one in events if one["method"] == "Network.requestWillBeSent"
        ]
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [self.address]
        assert self.browser.get_log("browser") == []


@pytest.fixture
def show(browser, tmp_path):
    pages = []

    def write_and_open(*arguments, **options):
        rb.plot(*arguments, **options, output=tmp_path / "page.html")
        pages.append(Page(browser, tmp_path / "page.html"))
        return pages[-1]

    yield write_and_open
    for page in pages:
        page.check_quiet()


def kernels(*names):
    flops = [2e9 * 10**index for index in range(len(names))]
    return pl.DataFrame({"name": names, "flops": flops, "bytes": 1e9, "seconds": 0.1})


def test_hover_gives_the_full_name_and_the_figures_and_tables_follow(show):
    result = rb.classify_table(kernels(LONG_NAME, "gemm"), MODEL)
    page = show(MODEL, result)
    assert {"at::native::reduce_kernel", "gemm", "FP64  1 TFLOP/s", "L2  800 GB/s"} <= set(page.labels())
    assert page.hover(2, 2e10) == (
        [LONG_NAME],
        {
            "Achieved": "20 GFLOP/s",
            "Intensity at DRAM": "2 FLOP/byte",
            "Precision": "FP64",
            "Bound": "memory",
            "Attainable": "200 GFLOP/s",
            "Efficiency": "10%",
        },
    )
    tables = summary_tables(result)
    assert set(summary_lines(result)) <= set(page.texts("p"))
    assert page.texts("caption") == [table.title for table in tables]
    assert page.texts("td") == [cell for table in tables for row in table.rows for cell in row]


def test_roofs_and_their_labels_follow_the_zoom(show):
    page = show(MODEL, {"far left": (0.2, 1e10), "near": (8, 5e11)})
    home = page.view()

    def check_label_lies_along_its_slope():
        (x0, y0), (x1, y1) = page.pixels(1, 1e11), page.pixels(10, 1e12)
        x, y, angle = page.label("DRAM  100 GB/s")
        assert angle == pytest.approx(math.degrees(math.atan2(y1 - y0, x1 - x0)), abs=0.5)
        assert abs((x - x0) * (y1 - y0) - (y - y0) * (x1 - x0)) / math.hypot(x1 - x0, y1 - y0) < 16

    check_label_lies_along_its_slope()
    page.zoom((4, 1.5e12), (100, 3e11))
    page.wait(lambda: "far left" not in page.labels())
    assert page.view() == pytest.approx(np.log10([4, 100, 3e11, 1.5e12]), abs=0.02)
    assert sorted(page.labels()) == ["10", "DRAM  100 GB/s", "FP64  1 TFLOP/s", "near"]
    check_label_lies_along_its_slope()

    page.browser.execute_script("Plotly.relayout(picture, {'xaxis.range': [-6, 9], 'yaxis.range': [3, 14]})")
    page.wait(lambda: "far left" in page.labels())
    flat, _, dram = page.browser.execute_script("return picture.data.filter((one) => one.meta === 'roof')")
    assert (flat["x"][0], flat["x"][1] >= 1e9, flat["y"]) == (
        pytest.approx(1.25),
        True,
        pytest.approx([1e12] * 2),
    )
    assert (dram["x"][0] <= 1e-6, dram["x"][1]) == (True, pytest.approx(10))
    assert np.divide(dram["y"], dram["x"]) == pytest.approx(1e11)
    check_label_lies_along_its_slope()

    page.find("[data-title='Reset axes']")[0].click()
    page.wait(lambda: page.view() == pytest.approx(home))


CROWD = {f"kernel {index}": (3 + index / 10, 1e11 + 3e9 * index) for index in range(24)}


@pytest.fixture
def resize(browser):
    before = browser.get_window_size()
    yield browser.set_window_size
    browser.set_window_size(**before)


@pytest.mark.parametrize("window", [(800, 800), (1366, 768), (1920, 1200)])
def test_the_first_view_has_the_figures_labels_and_none_overlap(show, resize, window):
    resize(*window)
    page = show(MODEL, CROWD)
    assert {text.get_text() for text in rb.plot(MODEL, CROWD).axes[0].texts} <= set(page.labels())
    # A text's box has a blank margin above and below the letters.
    boxes = page.browser.execute_script(
        """
        return [...document.querySelectorAll(".annotation-text")]
            .filter((one) => one.getScreenCTM().b === 0)
            .map((one) => one.getBoundingClientRect())
            .map((box) => [box.left, box.right, box.top + box.height / 8, box.bottom - box.height / 8]);
        """
    )
    assert len(boxes) > 12
    for one, other in itertools.combinations(boxes, 2):
        assert any(one[side + 1] <= other[side] or other[side + 1] <= one[side] for side in (0, 2))


def test_zooming_in_makes_room_for_names_and_a_resized_roof_keeps_its_label(show, resize):
    page = show(MODEL, CROWD)
    left_out = CROWD.keys() - set(page.labels())
    view = {"xaxis.range": [0.3, 0.9], "yaxis.range": [10.9, 11.5]}
    page.browser.execute_script("Plotly.relayout(picture, arguments[0])", view)
    page.wait(lambda: left_out & set(page.labels()))

    def label_is_parallel_to_its_roof():
        (x0, y0), (x1, y1) = page.pixels(1, 1e11), page.pixels(10, 1e12)
        return abs(page.label("DRAM  100 GB/s")[2] - math.degrees(math.atan2(y1 - y0, x1 - x0))) < 0.5

    assert label_is_parallel_to_its_roof()
    resize(700, 1000)
    page.wait(lambda: page.browser.execute_script("return picture.querySelector('svg').clientWidth < 700"))
    page.wait(label_is_parallel_to_its_roof)


def test_the_density_layer_tells_its_counts(show):
    page = show(MODEL, (np.repeat([3.0, 3.3], [5000, 7]), np.repeat([5e10, 6e10], [5000, 7])))
    page.zoom((2, 1e11), (5, 3e10))
    page.wait(lambda: page.view()[0] > 0)
    assert len(page.find(".hm image")) == 1
    assert page.hover(3, 5e10) == (
        [],
        {"Samples": "5,000", "Achieved": "48.6 to 50.7 GFLOP/s", "Intensity": "2.95 to 3.08 FLOP/byte"},
    )


@pytest.mark.parametrize(
    "text", ["</script><!--<img src=x>", "<b>a</b><br>&amp; $x^2$ %{y}", "<a href='x'>é ${title}"]
)
def test_users_text_stays_text(show, text):
    model = rb.RooflineModel(text, {text: 1e12}, {"dram": 1e11})
    result = rb.classify_table(kernels(text), model)
    page = show(model, {text: result})
    assert (page.browser.title, page.texts("h1"), page.texts("h2")) == (text, [text], [text])
    assert {text, f"{text}  1 TFLOP/s"} <= set(page.labels())
    assert page.texts(".legendtext") == [text]
    names, facts = page.hover(2, 2e10)
    assert (names, facts["Precision"]) == ([text], text)
    assert (page.find("img, a[href]"), len(page.find("script"))) == ([], 3)


def test_the_widest_spread_of_samples_stays_under_8_mb(tmp_path):
    exponents = np.random.default_rng(0).uniform((-7, 1), (9, 22), (2_000_000, 2))
    rb.plot(MODEL, tuple(10**exponents.T), output=(path := tmp_path / "page.html"))
    scene = json.loads(re.search(r'id="scene">(.*?)</script>', path.read_text())[1])
    assert np.sum(scene["density"]["counts"]) == 2_000_000
    assert path.stat().st_size < 8e6
