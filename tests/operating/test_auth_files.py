import stat

import pytest

from sembus import InvalidInput
from sembus._auth.files import agent_file, auth_folder, load_roster, save_roster
from sembus._auth.roster import Roster


@pytest.fixture
def roster(tmp_path):
    roster = Roster("sembus").changed(["ann", "bob"], [], [])
    save_roster(tmp_path, roster)
    return roster


def test_only_their_owner_can_read_the_files(tmp_path, roster):
    files = [path for path in auth_folder(tmp_path).rglob("*") if path.is_file()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_a_revoked_agent_loses_its_file_and_the_others_keep_theirs_untouched(tmp_path, roster):
    before = agent_file(tmp_path, "ann").stat().st_ino
    save_roster(tmp_path, roster.changed([], [], ["bob"]))
    assert not agent_file(tmp_path, "bob").exists()
    assert agent_file(tmp_path, "ann").stat().st_ino == before


def test_a_damaged_roster_is_an_error_and_no_unsecured_bus(tmp_path, roster):
    assert load_roster(tmp_path) == roster
    (auth_folder(tmp_path) / "roster.json").write_text("{")
    with pytest.raises(InvalidInput, match=r"cannot read .*roster\.json"):
        load_roster(tmp_path)
