import pytest

from tests.audit.labelled_files import write_csv
from tests.audit.report_pages import Page


@pytest.fixture
def report(kora, tmp_path):
    def run(model, data, *options):
        if isinstance(model, str):
            (tmp_path / "hand.kora").write_text(model, encoding="utf-8")
            model = tmp_path / "hand.kora"
        if isinstance(data, dict):
            data = write_csv(tmp_path / "given.csv", data)
        status, out, err = kora("report", model, data, "--out", tmp_path / "report.html", *options)
        assert (status, out) == (0, ""), err
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return run
