from modeling_prism.files.messages import format_table


def test_columns_line_up_and_cells_stay_text(monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    monkeypatch.setenv("FORCE_COLOR", "1")
    rows = [["", "count"], ["東京", 1], ["e\u0301", 22], ["[red]:cat:", ""], ["\x1b[2J\n", 333]]
    assert format_table(rows, indent=1).split("\n") == [
        "             count",
        " 東京            1",
        " e\u0301              22",
        " [red]:cat:",
        " \\x1b[2J\\n     333",
    ]
    assert format_table([]) == ""
