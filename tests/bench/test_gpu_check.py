"""The archive's runner, on jobs that need no GPU."""

import sys
import zipfile

import pytest

from bench.gpu import check


def part(*programs):
    return lambda _: (check.Job([sys.executable, "-c", text], 1) for text in programs)


@pytest.fixture
def run(monkeypatch, tmp_path):
    def with_parts(parts, *arguments):
        monkeypatch.setattr(check, "PARTS", {"devices": part("print('usable')"), **parts})
        status = check.main([*arguments, "--report", str(tmp_path / "report.md")])
        return status, (tmp_path / "report.md").read_text()

    return with_parts


def test_parts_add_their_summaries_to_one_report(run):
    parts = {"a": part("print('noise'); print('7 passed')"), "b": part("print('9 passed')")}
    assert run(parts, "a")[0] == 0
    status, report = run(parts, "b")
    assert status == 0
    assert "7 passed" in report and "9 passed" in report and "noise" not in report


@pytest.mark.parametrize(
    ("program", "said"),
    [("raise SystemExit('broken')", "broken"), ("import time; time.sleep(60)", "time ran out")],
)
def test_one_failed_job_fails_its_part_and_later_parts_still_run(run, program, said):
    status, report = run({"a": part("pass", program), "b": part("pass")}, "--seconds", "1")
    assert status == 1
    assert "a on cuda: FAILED" in report and said in report and "b on cuda: passed" in report


def test_nothing_follows_a_refused_device(run):
    status, report = run({"devices": part("raise SystemExit(1)"), "a": part("pass")})
    assert status == 1
    assert "## a" not in report


def test_each_case_goes_to_one_process(monkeypatch, tmp_path):
    monkeypatch.setattr(check, "CASES", tmp_path / "cases")
    (check.CASES / "loose" / "one").mkdir(parents=True)
    (check.CASES / "loose" / "one" / "case.json").touch()
    with zipfile.ZipFile(check.CASES / "packed.zip", "w") as file:
        for name in ("one", "two"):
            file.writestr(f"{name}/case.json", "")
    jobs = list(check.recorded_cases(check.Setting("cuda", False, 2, tmp_path)))
    dealt = [sorted(path.name for path in job.command[2].iterdir()) for job in jobs]
    assert dealt == [["loose.one", "packed.two"], ["packed.one"]]
