"""Kept versions, and the commands that move between them."""

import shutil
import subprocess
import sys

import pytest
from traffic import load, statuses

from handmade import FEATURES, PATIENT, WEIGHTS, write_model
from server import serve, wait_for
from sevscore import Scorer
from sevscore.artifact import drafts, versions
from sevscore.errors import InputError
from sevscore.scoring import model as models
from sevscore.serving.registry import Registry
from sevscore.store.entries import Entry
from sevscore.store.store import open_store

APPROVE = ["--by", "Ward lead", "--reason", "A pilot"]
STOP = {"concerns": [{"level": "stop", "message": "The score is no better than chance."}]}


@pytest.fixture
def ward(tmp_path):
    return write_model(tmp_path / "models/ward")


@pytest.fixture
def candidate(tmp_path):
    def write(scale, **fields):
        return write_model(tmp_path / f"times-{scale}", weights=[weight * scale for weight in WEIGHTS], **fields)

    return write


def version(folder):
    return Scorer.load(folder).version


def test_rollbacks_go_back_step_by_step_and_every_version_stays(cli, ward, candidate):
    first, second, third = version(ward), version(candidate(2)), version(candidate(3))
    for scale in 2, 3:
        assert cli("promote", ward, candidate(scale))[0] == 0
    for expected in second, first:
        assert (cli("rollback", ward)[0], version(ward)) == (0, expected)
    status, _, message = cli("rollback", ward)
    assert (status, version(ward)) == (2, first)
    assert "--to" in message
    assert versions.kept_versions(ward) == sorted([second, third])

    assert (cli("rollback", ward, "--to", third)[0], version(ward)) == (0, third)
    listed = [line.split()[:2] for line in cli("versions", ward)[1].splitlines()]
    assert listed == [[third, "live"], [first, "earlier"], [second, "kept"]]
    assert (cli("rollback", ward)[0], version(ward)) == (0, first)


def test_training_keeps_the_model_that_it_replaces_with_its_report_and_card(cli, tmp_path):
    cohort, out = tmp_path / "cohort.csv", tmp_path / "ward"
    cli("simulate", "--rows", 1500, "--out", cohort)
    train = ["train", cohort, "--outcome", "outcome", "--order", "home,hospital,died", "--out", out, "--replace"]
    assert cli(*train, "--encoder", "points")[0] == 0
    files = {file.name: file.read_bytes() for file in out.iterdir()}
    assert "points-card.html" in files
    assert cli(*train, "--encoder", "linear")[0] == 0
    assert cli("rollback", out)[0] == 0
    assert {file.name: file.read_bytes() for file in out.iterdir() if file.is_file()} == files


def test_a_shadow_with_a_stop_is_promoted_only_once_approved_and_keeps_its_approval(cli, ward, candidate):
    first, stopped = version(ward), candidate(2, metrics=STOP)
    assert cli("shadow", ward, stopped)[0] == 0
    assert Registry(ward, None).get(None).shadow.version == version(stopped)
    for command in ["promote", ward], ["promote", ward, stopped], ["rollback", ward, "--to", version(stopped)]:
        status, _, message = cli(*command)
        assert (status, version(ward)) == (2, first)
        assert "sevscore approve" in message

    assert cli("approve", versions.folder_of(ward, version(stopped)), *APPROVE)[0] == 0
    assert cli("promote", ward)[0] == 0
    assert (Scorer.load(ward).approval.by, versions.read_index(ward).shadow) == ("Ward lead", None)
    assert cli("rollback", ward)[0] == 0
    assert not (ward / "approval.json").exists()
    assert cli("shadow", ward, stopped)[0] == cli("promote", ward)[0] == 0

    (ward / "approval.json").unlink()
    assert cli("rollback", ward)[0] == 0
    assert cli("rollback", ward, "--to", version(stopped))[0] == 2


def test_neither_kept_versions_nor_shadows_are_served(cli, ward, candidate):
    cli("promote", ward, candidate(2))
    cli("shadow", ward, candidate(3))
    for root in ward, ward.parent:
        assert [model.id for model in Registry(root, None).models.values()] == [Scorer.load(ward).id]
    for name in "model.json", "model.onnx":
        (ward / name).unlink()
    assert not Registry(ward, None).models


def test_a_damaged_live_version_is_rolled_back_but_nothing_returns_to_a_damaged_one(cli, ward, candidate):
    first, second = version(ward), version(candidate(2))
    cli("promote", ward, candidate(2))
    cli("promote", ward, candidate(3))
    (ward / "model.onnx").write_bytes(b"half")
    assert (cli("rollback", ward)[0], version(ward)) == (0, second)
    shutil.copytree(candidate(4), ward / ".versions" / first, dirs_exist_ok=True)
    status, _, message = cli("rollback", ward)
    assert (status, version(ward)) == (2, second)
    assert "holds another version" in message


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["rollback"], "no earlier version"),
        (["rollback", "--to", "../.."], "has no version"),
        (["promote"], "has no shadow"),
        (["shadow"], "either"),
        (["shadow", "absent"], "no usable model"),
    ],
)
def test_a_bad_call_changes_nothing(cli, ward, words, said):
    before = sorted(ward.parent.rglob("*"))
    status, _, message = cli(words[0], ward, *words[1:])
    assert (status, sorted(ward.parent.rglob("*"))) == (2, before)
    assert said in message


def test_a_version_that_would_refuse_or_misread_the_callers_is_not_promoted_unasked(cli, ward, tmp_path):
    fewer = write_model(tmp_path / "fewer", features=FEATURES[:2], weights=WEIGHTS[:2])
    in_months = [FEATURES[0].model_copy(update={"unit": "months"}), *FEATURES[1:]]
    months = write_model(tmp_path / "months", features=in_months)
    for command, other, said in [
        ("promote", fewer, "does not take lactate, diabetes, pain"),
        ("promote", months, "age is in months instead of years"),
        ("shadow", months, "age is in months instead of years"),
    ]:
        status, _, message = cli(command, ward, other)
        assert status == 2
        assert said in message
    assert cli("promote", ward, fewer, "--callers-ready")[0] == 0
    status, _, message = cli("rollback", ward)
    assert status == 0
    assert "also needs diabetes" in message


def test_of_two_changes_at_once_the_later_is_refused_and_no_version_is_lost(ward, candidate):
    first = version(ward)
    with pytest.raises(InputError, match="meanwhile"), drafts.draft_of(ward):
        versions.promote(ward, candidate(2))
    assert (version(ward), versions.kept_versions(ward)) == (version(candidate(2)), [first])


def test_a_swap_between_reading_a_model_and_its_approval_withdraws_nothing(cli, ward, candidate, monkeypatch):
    stopped = candidate(2, metrics=STOP)
    cli("approve", stopped, *APPROVE)
    cli("promote", ward, stopped)
    registry, first = Registry(ward, None), versions.read_index(ward).earlier[0]
    (ward / "model.json").touch()
    read_approval = models.read_approval

    def read_after_rollback(folder, version):
        versions.roll_back(ward, first)
        return read_approval(folder, version)

    with monkeypatch.context() as patch:
        patch.setattr(models, "read_approval", read_after_rollback)
        registry.refresh()
    assert registry.get(None).version == version(stopped)
    registry.refresh()
    assert registry.get(None).version == first


def test_promotion_and_rollback_lose_no_request(cli, ward, candidate):
    scores = {version(ward): 0.75, version(candidate(2)): 1.5}
    with serve(ward) as server, load(server.port) as answers:
        wait_for(lambda: answers)
        for command in ["promote", ward, candidate(2)], ["rollback", ward]:
            assert cli(*command)[0] == 0
            live = version(ward)
            wait_for(lambda live=live: answers[-1][1]["model"]["version"] == live)
    assert statuses(answers) == {200}
    assert {(answer["model"]["version"], answer["score"]) for _, answer in answers} == scores.items()


def test_the_commands_need_no_training_library(ward, candidate, tmp_path):
    answer = Scorer.load(ward).score(PATIENT)
    with open_store(audit := str(tmp_path / "audit.db"), create=True) as store:
        store.add([Entry("a", None, "/score", "ward", version(ward), None, PATIENT, answer)])
    hide = "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnx', 'sklearn', 'scipy', 'sevscore_training']))"
    calls = [["shadow", str(ward), str(candidate(2))], *([name, str(ward)] for name in ("promote", "rollback"))]
    calls.append(["replay", audit, str(ward), "--explain"])
    code = f"{hide}; from sevscore.cli import run; sys.exit(any(map(run, {calls!r})))"
    subprocess.run([sys.executable, "-c", code], check=True)
