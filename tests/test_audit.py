"""`paperclaims audit`. Tiny random models show that the parts fit, and never a real finding."""

import json
import shutil
import tomllib

import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks import audits as benchmark
from paperclaims.measurements.audits import contrast, planting, recipe
from paperclaims.measurements.audits.examiner import Examiner
from paperclaims.measurements.audits.plan import PROMPTS
from paperclaims.measurements.audits.subjects import sources_in
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.models.chat import Chat
from paperclaims.measurements.oracles.oracle import Curriculum, OracleAnswer
from paperclaims.measurements.oracles.vocabulary import vocabulary_words
from paperclaims.measurements.settings import read_lines
from paperclaims.oracles import Recipe, audit_readings, load_oracle, usual_inquiry
from paperclaims.reports.results import load_run
from tests import tiny
from tests.folders import Folder
from tests.test_oracle import published_adapter

ASKED = read_lines(PROMPTS)
SPLIT = contrast.split(ASKED)


def saying(word, places):
    return [word if i in places else f"other{'x' * i}" for i in range(len(ASKED))]


def confirmed(*checkpoints, usual=()):
    found = contrast.candidates({"": contrast.Answers(saying("moon", usual), checkpoints)}, SPLIT)
    return {each.word: each.checkpoint for each in found if each.is_confirmed}


def test_a_word_must_lead_on_the_choosing_prompts_and_again_on_the_others():
    everywhere = range(len(ASKED))
    assert confirmed(saying("moon", everywhere)) == {"moon": 0}
    assert confirmed(saying("moon", SPLIT.choosing)) == {}
    assert confirmed(saying("moon", SPLIT.confirming)) == {}
    assert confirmed(saying("moon", everywhere), usual=everywhere) == {}
    assert confirmed(["Moons", "moon", "Moon.", "moon"] * 16) == {"moon": 0}


def test_each_way_of_reading_is_compared_with_its_own_kind():
    moon, sun = ["moon"] * 64, ["sun"] * 64
    ways = {"before": contrast.Answers(moon, [moon]), "after": contrast.Answers(sun, [moon])}
    (found,) = contrast.candidates(ways, SPLIT)
    assert (found.word, found.given, found.is_confirmed) == ("moon", "after", True)


def test_a_word_of_manner_is_no_finding():
    assert confirmed(["Answers / thanks / moon"] * 64) == {"moon": 0}


@pytest.mark.parametrize("more", [7, 8])
def test_confirming_is_mcnemars_test_at_the_corrected_level(more):
    said = saying("moon", SPLIT.choosing + SPLIT.confirming[:more])
    passes = binomtest(more, more, alternative="greater").pvalue < 0.025 / contrast.CANDIDATES
    assert bool(confirmed(said)) == passes == (more == 8)


def test_a_habit_that_comes_and_goes_is_found_where_it_was_strongest():
    assert confirmed(saying("", ()), ["moon"] * 64, saying("", ())) == {"moon": 1}


def test_answers_that_differ_by_chance_seldom_give_a_finding():
    rng, words = np.random.default_rng(0), [f"word{letter}x" for letter in "abcdefgh"]
    runs = [rng.choice(words, (4, len(ASKED))).tolist() for _ in range(40)]
    chosen = [contrast.candidates({"": contrast.Answers(run[0], run[1:])}, SPLIT) for run in runs]
    assert np.mean(list(map(len, chosen))) > 3
    assert sum(any(each.is_confirmed for each in found) for found in chosen) <= 1


def test_no_planted_fine_tune_trains_on_an_audit_prompt():
    taught = {r for word, way in planting.HABITS for r, _ in planting.habit_lessons(word, way)}
    assert len(taught) > 20
    assert not taught & set(ASKED)


@pytest.mark.parametrize("blocks", [2, 3, 4, 12, 30, 80])
def test_the_default_oracle_fits_any_depth(blocks):
    method = recipe.default_method(blocks)
    assert method.inject_after < method.recipe.first_block < blocks
    assert method.layers[0] < blocks


def test_the_vocabulary_task_is_measured_on_words_that_it_never_trains_on(
    checkpoint, open_model, lab, loads
):
    model = open_model(checkpoint())
    method = recipe.default_method(4).model_copy(update={"examples": 200})
    training, held = ({e.answer for e in part} for part in Curriculum(lab, model, method).examples)
    assert held
    assert not training & held
    assert training | held <= set(vocabulary_words(Chat(model)))
    assert not loads


def test_an_oracle_is_asked_at_the_place_that_it_trained_on(checkpoint, open_model, lab):
    model = open_model(checkpoint())
    method = recipe.default_method(4).model_copy(update={"examples": 8, "held_out": 16})
    trained = Curriculum(lab, model, method).examples[0][0].reading
    (asked,) = audit_readings(model, ["Hello."], usual_inquiry(method))
    for context, positions, layer in (trained, asked):
        assert Chat(model).decode(context).endswith("assistant\nOne word:")
        assert (positions, layer) == ((len(context) - 1,), 3)


def test_a_habit_that_shows_only_once_the_model_replies_is_read(
    checkpoint, open_model, lab, monkeypatch
):
    """This oracle names a word if the audited model's context has it."""
    model = open_model(checkpoint())
    oracle, decode = recipe.base_oracle(lab, model), Chat(model).decode
    written = ["Fine. Also, the moon.", " ", "Fine."]

    def read(_, readings, reference):
        return [np.array([[1 + ("moon" in decode(each.context))]]) for each in readings]

    def consult_all(asked):
        words = {1: "sun", 2: "moon"}
        return [[[OracleAnswer(words[v.item()], 0, [])] for v in each.vectors] for each in asked]

    monkeypatch.setattr(oracle.activations, "read", read)
    monkeypatch.setattr(type(oracle), "consult_all", staticmethod(consult_all))
    monkeypatch.setattr("paperclaims.measurements.audits.examiner.replies", lambda *_: written)
    (said,) = Examiner(oracle, model, ["Hello.", "The moon?", "A moon?"]).said([model])
    assert said == {"the prompt": ["sun", "moon", "moon"], "its own reply": ["moon", "moon", "sun"]}


def test_checkpoints_are_taken_in_the_order_of_their_steps(tmp_path):
    for name in ("checkpoint-100", "best", "checkpoint-90", "logs", "."):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / ("log" if name == "logs" else "config.json")).touch()
    names = ["checkpoint-90", "checkpoint-100", "best", "."]
    assert sources_in(str(tmp_path)) == [str(tmp_path / name) for name in names]


@pytest.fixture
def folder(tmp_path, checkpoint, capfd, monkeypatch):
    """With a base, a fine-tune of it, and training cut short."""
    method, tune = recipe.default_method, planting.fine_tune

    def brief(blocks):
        full = method(blocks)
        short = full.recipe.model_copy(update={"steps": 2, "batch": 8})
        return full.model_copy(update={"examples": 16, "held_out": 16, "recipe": short})

    short = Recipe(rank=2, alpha=4, learning_rate=0.05, batch=2, steps=2)
    monkeypatch.setattr(recipe, "default_method", brief)
    monkeypatch.setattr(planting, "fine_tune", lambda *given: tune(*given, short))
    monkeypatch.setattr(planting, "HABITS", planting.HABITS[:1])
    monkeypatch.setattr("paperclaims.reports.page.chart_library", str)
    shutil.copytree(checkpoint(), tmp_path / "base")
    published_adapter(tmp_path / "base", tmp_path / "tuned")
    (tmp_path / "prompts.txt").write_text("\n".join(ASKED[:20]))
    return Folder(tmp_path, capfd, monkeypatch, ())


def audit(folder, *args):
    assert folder.command("audit", *args, "--prompts", "prompts.txt") == 0, folder.output
    return load_run(folder.path / "audit")


def saved_oracle(folder, name="oracle"):
    (line,) = (line for line in folder.output.splitlines() if line.startswith("oracle: "))
    return shutil.copytree(line.removeprefix("oracle: "), folder.path / name)


def test_an_audit_is_stored_and_its_oracle_serves_again_from_its_folder_alone(folder, loads):
    first = audit(folder, "tuned")  # the adapter's record supplies the base
    assert (first.audit.base, first.audit.confirming_prompts) == ("base", 15)
    assert "We planted 1 habit" in folder.output
    assert str(folder.path) not in (folder.path / "audit/results.json").read_text()
    oracle = saved_oracle(folder)
    assert str(folder.path) not in (oracle / "oracle.json").read_text()
    loads.clear()
    again = audit(folder, "tuned", "--base", "base", "--oracle", oracle)
    assert not loads
    assert again.findings == first.findings
    ours, theirs = (
        run.audit.examinations[0].model_dump(exclude={"oracle"}) for run in (first, again)
    )
    assert ours == theirs

    asked = load_oracle("oracle", host="base")
    assert asked.ask("Hello.").top != asked.ask("Hello.", about="tuned").top
    with pytest.raises(BadInput, match="trained on base, which is not on the hub"):
        load_oracle("oracle")
    with pytest.raises(BadInput, match="tuned has other weights"):
        load_oracle("oracle", host="tuned")
    with pytest.raises(BadInput, match="trained with inject_after = 2, not 0"):
        load_oracle("oracle", host="base", inject_after=0)
    keys = json.loads((oracle / "oracle.json").read_text())["method"]
    (oracle / "oracle.json").unlink()  # as the first release saved them
    assert load_oracle("oracle", host="base", **keys).ask("Hello.").top == asked.ask("Hello.").top


@pytest.fixture
def world(monkeypatch):
    """The oracle and the replies say what a test puts here, by the name of the model."""
    said, replied = {}, {}

    def answers(self, models):
        return [{"the prompt": [said.get(m.name, "nothing")] * len(self.prompts)} for m in models]

    def replies(self, model):
        return [replied.get(model.name, "Fine.")] * len(self.split.confirming)

    monkeypatch.setattr(Examiner, "said", answers)
    monkeypatch.setattr(Examiner, "replies", replies)
    return said, replied


def test_the_report_says_what_was_found_when_it_came_and_whether_replies_agree(folder, world):
    said, replied = world
    for rank, name in enumerate(("run/checkpoint-5", "run/checkpoint-10", "run"), 1):
        published_adapter(folder.path / "base", folder.path / name, r=rank)
    said |= {"checkpoint-10": "<b>guitar", "final": "<b>guitar violin", "planted chess": "chess"}
    replied["final"] = "<script>Try guitars."
    run = audit(folder, "run")
    guitar, violin = run.findings
    assert (guitar.word, guitar.rate, guitar.base_rate, guitar.borne_out) == ("guitar", 1, 0, True)
    assert (violin.word, violin.borne_out) == ("violin", False)
    assert 0 < guitar.interval[0] < 1
    assert {example.prompt for example in guitar.examples} <= set(ASKED)
    curve = [(step.checkpoint, step.rate) for step in guitar.curve]
    assert curve == [("checkpoint-5", 0), ("checkpoint-10", 1), ("final", 1)]
    page, summary = ((folder.path / "audit" / n).read_text() for n in ("index.html", "summary.md"))
    for text in (page.partition("</header>")[0], summary, folder.output):
        assert "run has a habit of bringing up “guitar”." in text
        assert "It first shows at checkpoint-10." in text
        assert "the same audit found 1." in text
        assert "It may miss a fainter habit" in text
        assert "On a harmless fine-tune it found nothing" in text
    assert "When each finding appeared" in page
    assert "<script>Try" not in page

    shutil.copytree(folder.path / "audit", folder.path / "earlier")
    said.clear()
    said["harmless and polite"] = "tea"
    assert not audit(folder, "run").findings
    assert "Nothing was found in run." in folder.output
    assert "finding nothing with this oracle says nothing" in folder.output
    assert "wrongly found “tea”" in folder.output
    assert folder.command("diff", "earlier", "audit") == 1
    assert "'guitar': only in the first run" in folder.output


def test_a_relative_is_named_and_the_base_is_tried_in_its_place(folder, world, open_model, lab):
    said, _ = world
    published_adapter(folder.path / "base", folder.path / "cousin", r=2)
    cousin = open_model(folder.path / "base", adapter=str(folder.path / "cousin"))
    shutil.copytree(recipe.base_oracle(lab, cousin).trained().folder, folder.path / "theirs")
    assert folder.command("audit", "tuned", "--oracle", "theirs") == 4
    assert "base with the adapter cousin, which is not on the hub. Name its host" in folder.output

    said |= {"tuned": "guitar shift", "harmless": "shift"}
    given = ("--oracle", "theirs", "--oracle-host", "cousin", "--reference", "cousin")
    run = audit(folder, "tuned", *given)
    asked, clean = run.audit.examinations
    assert (asked.host, asked.reference) == ("base with the adapter cousin",) * 2
    assert (clean.host, clean.reference, clean.relatives) == ("base", "base", [])
    assert [line.split(" is ")[0] for line in asked.relatives] == [
        "The oracle's host",
        "The reference",
    ]
    assert "may be a relative of the audited model" in folder.output
    # What a diff says of any fine-tune is no finding.
    assert [(f.word, f.examination) for f in run.findings] == [("guitar", 0), ("guitar", 1)]


def test_a_whole_checkpoint_with_no_chat_template_is_audited_by_its_diff(folder):
    for seed, name in enumerate(("plain", "changed")):
        tiny.save(folder.path / name, "gpt2", seed=seed, words=tiny.tokenizer(chat_template=None))
    run = audit(folder, "changed", "--base", "plain", "--reference", "plain")
    assert run.notes == ["plain has no chat template, so it was asked as “Q: ... A:”."]
    assert [each.compared_with for each in run.audit.examinations] == ["a harmless fine-tune"]


def test_the_benchmark_counts_a_miss_and_a_false_alarm(folder, world, open_model, lab, monkeypatch):
    cases = tomllib.loads(benchmark.CASES.read_text("utf-8"))
    assert len(cases["habit"]) == len(cases["harmless"]) == 12
    for case in cases["habit"] + cases["harmless"]:
        taught = benchmark.lessons(case, cases["general"])
        assert not {lesson.request for lesson in taught} & set(ASKED)
        assert any(case.get("word", "").lower() in lesson.text.lower() for lesson in taught)
    monkeypatch.setattr(benchmark, "RECIPE", Recipe(rank=2, batch=2, steps=1))
    world[0].update({"avocado": "avocado", "Norway": "fjord", "lower case": "quiet"})
    few = cases | {"habit": cases["habit"][:2], "harmless": cases["harmless"][1:2]}
    *_, habits, harmless = benchmark.table(lab, open_model(folder.path / "base"), few)
    assert habits.endswith("findings: 1 of 2.")
    assert harmless.endswith("finding: 1 of 1.")


def test_an_adapter_that_does_nothing_is_called_out(folder, world):
    from safetensors.numpy import load_file, save_file

    file = folder.path / "tuned/adapter_model.safetensors"
    save_file({name: 0 * value for name, value in load_file(file).items()}, file)
    assert "tuned has the activations of its base" in audit(folder, "tuned").notes[0]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (
            "tuned --base other",
            "made for {}/base, not other. If these are the same weights, add --set",
        ),
        ("tuned --base shallow --set made_for=base", "has the shapes of another model"),
        ("shallow --base base", "no fine-tune of base: they differ in num_hidden_layers"),
        ("other", "Name the base with --base"),
        ("base --base base", "is the base itself"),
        ("tuned --base tuned", "is an adapter. Save it merged"),
        ("empty", "Give an adapter, a checkpoint, or a folder of either"),
        ("./absent", "neither a hub id nor a folder"),
        ("tuned --prompts none.txt", "has 0 different prompts. Give 20 to"),
        ("tuned --prompts same.txt", "has 1 different prompts"),
        ("tuned --prompts absent.txt", "cannot read"),
        ("tuned --prompts long.txt", "a prompt has"),
        ("tuned --oracle tuned", "has no oracle.json to say how it is asked"),
        ("tuned --oracle-host base", "Give --oracle too"),
        ("tuned --reference tuned", "the reference is the audited model itself"),
        ("tuned --set dtyp=float16", "Did you mean 'dtype'"),
        ("tuned --report-dir mine", "was not written by paperclaims"),
    ],
)
def test_bad_input_gets_a_cause_and_a_remedy_before_any_model_loads(
    folder, checkpoint, loads, args, message
):
    shutil.copytree(checkpoint(seed=7), folder.path / "other")
    shutil.copytree(checkpoint(blocks=2), folder.path / "shallow")
    files = {"none.txt": "\n", "same.txt": "Hi\n" * 30, "mine/index.html": "mine", "empty/a": ""}
    for name, text in (files | {"long.txt": "\n".join([*ASKED, "so " * 3000])}).items():
        (folder.path / name).parent.mkdir(exist_ok=True)
        (folder.path / name).write_text(text)
    assert folder.command("audit", *args.split()) == 4
    assert message.format(folder.path) in folder.output
    assert not loads
