"""What a run's owner reads in the morning."""

from markdown_it import MarkdownIt

from lane_support import ONCE, WRITE, lane
from support import ask, run

SUMMARY = "Uses <script>x</script> and *stars*, as @ines asked in #12. See `a_b()`."
NOISY = 'echo "KeyError: currency"; seq 5000; echo the end; false'


def test_the_report_has_each_lanes_summary_files_and_error(mega):
    mega(
        lane("good", "true") + lane("bad", NOISY),
        f"{WRITE}; lanemem lane pass --summary '{SUMMARY}'",
        *ONCE,
        code=1,
    )
    good, bad = ask("report")["lanes"]
    assert (good["summary"], good["files"], good["failure"]) == (SUMMARY, ["good-1"], None)
    assert (
        bad["files"] == ["bad-1"]
        and "\nKeyError: currency\n" in bad["failure"]
        and "\nthe end" in bad["failure"]
    )
    text = run("report").stdout
    assert SUMMARY in text and "Changed: good-1" in text and text.count("\n    the end") == 1

    markdown = run("report", "--markdown").stdout
    page = MarkdownIt().render(markdown)
    assert (
        "&lt;script&gt;x&lt;/script&gt; and *stars*, as <code>@ines</code> asked in <code>#12</code>" in page
    )
    assert "<code>a_b()</code>" in page and "<h2>Not included</h2>" in page and "the end\n" in page
    assert "lanemem lane" not in markdown and "either" in run("report", "--markdown", "--json", code=2).stderr
