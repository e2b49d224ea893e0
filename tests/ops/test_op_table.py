from scripts.make_op_table import PAGE, current_page


def test_the_op_table_is_current():
    assert PAGE.read_text(encoding="utf-8") == current_page(), "run scripts/make_op_table.py"
