"""Keeps tests/mutation/checks in step with the source, between its slow runs."""

from mutation import table


def test_every_edit_applies_exactly_once():
    checks = table.read()
    assert len({check.name for check in checks}) == len(checks) > 0
    assert not [check.name for check in checks if check.new is None or not check.applies()]


def test_every_check_names_tests_that_exist():
    for check in table.read():
        assert check.tests, check.name
        for test, _ in check.tests:
            file, _, function = test.partition("::")
            assert f"\ndef {function}(" in (table.ROOT / file).read_text(), check.name
